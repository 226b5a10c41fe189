"""Writers and readers at the same time, each in a process of its own."""

import signal
import time
from collections import defaultdict
from datetime import date

import pytest

from depthstore.feature_store.read.sql import connect
from depthstore.ingest.pipeline import ingest, register_changes
from depthstore.lake import Lake
from tests.operations.lakes import SEEDS, contents, differences, make_lake, through_catalog, write_minutes
from tests.operations.processes import Command, Kill, run

DAYS = "select date, count(*), bit_xor(hash(ts, bid_price_1, ask_size_20)) from books group by all"


@pytest.mark.parametrize("seed", SEEDS)
def test_writers_on_one_month_end_as_one_writer_does(seed, tmp_path):
    # The folders share days, with other prices, so the writers replace each other's partitions.
    folders = [tmp_path / "one", tmp_path / "other", tmp_path / "one"]
    write_minutes(folders[0], days=4, seed=2 * seed)
    write_minutes(folders[1], days=5, seed=2 * seed + 1)
    for writer in [Command("ingest", folder, "--lake", tmp_path / "lake") for folder in folders]:
        assert writer.wait().code == 0, writer.output
    ingest(clean := Lake.create(tmp_path / "clean"), folders)
    assert not differences(contents(tmp_path / "lake"), contents(clean.address))
    assert sorted(through_catalog(tmp_path / "lake", DAYS)) == sorted(read(clean.address))


@pytest.mark.parametrize("seed", SEEDS)
def test_readers_see_whole_days_during_a_backfill(seed, tmp_path):
    (tmp_path / "ticks").mkdir()
    write_minutes(tmp_path / "minutes", days=3, seed=seed)
    address = make_lake(tmp_path / "lake", tmp_path).address
    assert run("ingest", tmp_path / "minutes", "--lake", address).code == 0
    old = set(read(address))
    write_minutes(tmp_path / "minutes", days=6, seed=seed + 1)
    backfill, seen = Command("build", "--select=books", "--lake", address), defaultdict(set)
    while backfill.process.is_alive():
        seen["api"].update(read(address))
        seen["catalog"].update(through_catalog(address, DAYS))
        time.sleep(0.02)
    assert backfill.wait().code == 0, backfill.output
    new = set(read(address))
    assert len(new) == 6 and not old & new
    assert set(through_catalog(address, DAYS)) == new
    assert seen["api"] & new, "the reader did not overlap the backfill"
    assert old <= seen["api"] <= old | new and old <= seen["catalog"] <= old | new


def test_the_workers_of_a_killed_build_end_with_it(tmp_path):
    (tmp_path / "ticks").mkdir()
    write_minutes(tmp_path / "minutes", start=date(2025, 1, 28), days=8)
    address = make_lake(tmp_path / "lake", tmp_path, workers=2).address
    # Workers start for months of several days that are registered and not yet written.
    register_changes(Lake(address))
    # This returns only when no process holds the command's output any more.
    assert (
        run("build", "--select=books", "--lake", address, kill=Kill("pool", 2, 0.5)).code == -signal.SIGKILL
    )


def read(address):
    return connect(Lake(address), DAYS).execute(DAYS).fetchall()
