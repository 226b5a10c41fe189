"""An `s3://` lake and a Celery cluster. `.ci/cluster` installs what this needs, and runs it."""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, date, datetime

import duckdb
import pytest

from depthstore import FeatureStore
from depthstore.ingest.pipeline import register_changes
from depthstore.lake import Day, Lake, Provenance
from depthstore.lake.sql import OFFLINE, register_storage
from depthstore.market.schemas import TRADES
from tests.operations import services
from tests.operations.lakes import (
    TICK_BOOKS,
    TICKS,
    contents,
    differences,
    make_lake,
    write_market,
    write_ticks,
)
from tests.operations.test_hostile_names import check_symbols
from tests.orchestration.server import DEPTHSTORE, running_ui, started, wait_for

LAKE = f"s3://{services.BUCKET}/cluster"


def depthstore(*arguments, lake=LAKE):
    done = subprocess.run([*DEPTHSTORE, *map(str, arguments), "--lake", lake], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With the S3 server running."""
    folder = tmp_path_factory.mktemp("cluster")
    (folder / "s3").mkdir()
    with (
        (folder / "s3.log").open("w") as log,
        services.seaweed(log, folder / "s3") as environment,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name, value in (environment | {"XDG_CACHE_HOME": str(folder / "cache")}).items():
            patch.setenv(name, value)
        services.make_bucket()
        yield folder


def test_a_backfill_outlives_a_killed_worker(folder, monkeypatch):
    sources = write_market(folder / "sources")
    local = make_lake(folder / "local", sources).address
    # Only the registry, which gives the lake its months. The backfill builds all the rest.
    register_changes(make_lake(LAKE, sources, workers=2))
    with ExitStack() as stack:
        reference = stack.enter_context(started(*DEPTHSTORE, "build", "--lake", local))
        log = stack.enter_context((folder / "services.log").open("w"))
        for service in (services.postgres, services.redis):
            for name, value in stack.enter_context(service(log)).items():
                monkeypatch.setenv(name, value)
        ui = stack.enter_context(running_ui(LAKE))
        backfill, workers = ui.backfill("2025-01", "2025-02"), {}
        for name in ("one", "two"):
            # A workspace each, so that as on two machines no file lock is shared.
            environment = os.environ | {"XDG_CACHE_HOME": str(folder / name)}
            output = stack.enter_context((folder / f"{name}.log").open("w"))
            command = (*DEPTHSTORE, "worker", "--slots=1", "--lake", LAKE)
            workers[name] = stack.enter_context(
                started(*command, env=environment, stdout=output, stderr=output)
            )

        def writing_features():
            logs = {name: (folder / f"{name}.log").read_text() for name in workers}
            return next(
                (name for name in logs if 'Started execution of step "book_state"' in logs[name]), None
            )

        os.killpg(workers[wait_for(writing_features, 200)].pid, signal.SIGKILL)
        wait_for(lambda: ui.backfill_status(backfill) != "REQUESTED", 400)
        runs = ui.runs()
        assert ui.backfill_status(backfill) == "COMPLETED_SUCCESS", runs
        failed = {run["runId"] for run in runs if run["status"] == "FAILURE"}
        redone = {run["tags"].get("dagster/parent_run_id") for run in runs if run["status"] == "SUCCESS"}
        assert len(failed) == 1 and failed <= redone, runs
        assert reference.wait() == 0
    assert len(contents(local)) > 50
    assert not differences(contents(LAKE), contents(local))


def test_every_command_works_on_that_lake(folder):
    assert "up to date" in depthstore("build")
    assert depthstore("sql", "select count(*) as n from books", "--format=csv").split()[1] == str(
        TICK_BOOKS + 2880
    )
    for command in (("status",), ("book", *TICKS, "--at=2025-02-01T00:00:10Z", "--depth=50")):
        assert depthstore(*command, "--format=csv") == depthstore(
            *command, "--format=csv", lake=folder / "local"
        )
    assert "Checked" in depthstore("check")
    assert depthstore("report").strip().endswith(f"{LAKE}/report.html")
    assert depthstore("catalog").strip() == f"{LAKE}/catalog.duckdb"
    saved = FeatureStore(LAKE).training_set(
        ["book_state:mid"], ["forward_1s"], every="1s", instruments=[TICKS]
    )
    saved.save("before")
    old, before = contents(LAKE), datetime.now(UTC)
    write_ticks(folder / "sources" / "ticks", seed=1)
    depthstore("ingest", folder / "sources" / "ticks")
    assert contents(LAKE, before) == old != contents(LAKE)
    depthstore("forget", folder / "sources" / "minutes" / "synthetic_calendar.csv")
    assert "Deleted" in depthstore("gc", "--keep=0s", "--yes")
    assert len(saved) and FeatureStore(LAKE).load_training_set("before").frame.equals(saved.frame)


def test_hostile_symbols_stay_text_in_keys(folder):
    lake = Lake.create(f"s3://{services.BUCKET}/names")
    query, expected = check_symbols(lake, folder)
    (folder / "downloaded.duckdb").write_bytes(lake.storage.get("catalog.duckdb"))
    with duckdb.connect(folder / "downloaded.duckdb", read_only=True, config=OFFLINE) as client:
        register_storage(client, lake)
        assert client.execute(query).fetchall() == expected


def test_writers_at_once_lose_no_commit(folder):
    address = Lake.create(f"s3://{services.BUCKET}/race").address

    def write(writer):
        for day in range(1, 9):
            lake, key = Lake(address), Day("venue", f"WRITER{writer}", date(2025, 1, day))
            staged = lake.stage(TRADES, key, Provenance("test@1", {}), TRADES.schema.empty_table())
            lake.commit(TRADES, [staged])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    assert len(Lake(address).files("trades")) == 32
