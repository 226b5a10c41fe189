import json
import os
import shutil
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

from depthstore import FeatureStore
from depthstore.errors import DepthstoreError
from depthstore.feature_store.read.sql import connect
from depthstore.ingest.pipeline import forget, ingest
from depthstore.lake import Lake, Provenance
from depthstore.lake.gc import Reason, delete_garbage, find_garbage
from depthstore.market import schemas
from depthstore.times import DAY, to_micros
from tests.operations.lakes import TICK_BOOKS, TICKS, built_market, contents, through_catalog, write_ticks
from tests.operations.processes import Kill, run, succeed


def parquet_files(lake):
    root = Path(lake.address)
    return {
        str(path.relative_to(root)) for path in root.rglob("*-*.parquet") if "_delta_log" not in path.parts
    }


def correct(lake, ticks, seed):
    """Gives a time just before the correction."""
    before = datetime.now(UTC)
    write_ticks(ticks, seed)
    ingest(lake, [ticks])
    return before


def age(*paths):
    for path in paths:
        os.utime(path, (time.time() - 400 * 86_400,) * 2)


def test_gc_lists_first_and_deletes_only_when_told(ingested, ticks):
    old = parquet_files(ingested)
    before = correct(ingested, ticks, 1)
    everything, expected = parquet_files(ingested), contents(ingested.address)
    command = ("gc", "--keep=0s", "--lake", ingested.address)
    assert "Nothing to delete" in succeed("gc", "--yes", "--lake", ingested.address)
    for typed in ("", "n\n"):
        refused = run(*command, typed=typed)
        assert refused.code == 1 and "Nothing was deleted" in refused.output
        assert parquet_files(ingested) == everything
    listed = {
        line.split()[-1] for line in succeed(*command, typed="y\n").splitlines() if " replaced " in line
    }
    assert listed == everything - parquet_files(ingested) == {path for path in old if "sources/" not in path}
    assert contents(ingested.address) == expected
    assert through_catalog(ingested.address, "select count(ts) from books") == [(TICK_BOOKS,)]
    with pytest.raises(DepthstoreError, match="`depthstore gc` has deleted"):
        connect(Lake(ingested.address, before), "from books")


def test_retention_counts_from_when_a_file_was_replaced_not_written(ingested, ticks):
    correct(ingested, ticks, 1)
    second = contents(ingested.address)
    between = correct(ingested, ticks, 2)
    age(*(Path(ingested.address, path) for path in parquet_files(ingested)))
    assert not find_garbage(ingested, DAY)
    garbage = find_garbage(ingested, to_micros(datetime.now(UTC)) - to_micros(between) + 1_000)
    assert len(garbage) == len(second)
    delete_garbage(ingested, garbage)
    assert contents(ingested.address, between) == second


def test_a_staged_file_is_spared_until_its_writer_must_be_dead(ingested):
    day = next(iter(ingested.files("trades")))
    rows = schemas.TRADES.schema.empty_table()
    live, dead = (ingested.stage(schemas.TRADES, day, Provenance("test@1", {}), rows) for _ in range(2))
    root = Path(ingested.address)
    draft, users_own = root / f"catalog.duckdb.{'0' * 32}.tmp", root / "trades" / "my-export.parquet"
    draft.touch()
    users_own.touch()
    age(root / dead.path, draft, users_own)
    garbage = find_garbage(ingested, 0)
    assert {(each.path, each.reason) for each in garbage} == {
        (dead.path, Reason.UNCOMMITTED),
        (draft.name, Reason.UNCOMMITTED),
    }
    delete_garbage(ingested, garbage)
    with pytest.raises(DepthstoreError, match="deleted before its commit"):
        ingested.commit(schemas.TRADES, [dead])
    ingested.commit(schemas.TRADES, [live])


def test_scratch_of_the_dead_goes_and_of_the_living_stays(ingested):
    Path(ingested.address, "catalog.duckdb").unlink()
    assert run("catalog", "--lake", ingested.address, kill=Kill("scratch", 1)).code < 0
    with ingested.storage.scratch() as living:
        garbage = find_garbage(ingested, DAY)
        assert [each.reason for each in garbage] == [Reason.SCRATCH]
        delete_garbage(ingested, garbage)
        assert {path.stem for path in ingested.storage.workspace.glob("scratch-*")} == {Path(living).name}
    assert not list(ingested.storage.workspace.glob("scratch-*"))


def test_a_table_whose_log_is_lost_keeps_its_files(ingested):
    age(*(Path(ingested.address, path) for path in parquet_files(ingested)))
    Path(ingested.address, "books", "_delta_log").rename(Path(ingested.address).parent / "elsewhere")
    assert not find_garbage(ingested, 0)


def test_a_saved_training_set_outlives_a_correction_and_gc(tmp_path, tmp_path_factory):
    address = shutil.copytree(built_market(tmp_path_factory)[1], tmp_path / "lake")
    store = FeatureStore(address)
    saved = store.training_set(["book_state", "book_flow"], ["forward_1s"], every="1s", instruments=[TICKS])
    saved.save("model")
    storage = Lake(address).storage
    storage.put("depthstore.toml", storage.get("depthstore.toml").partition(b"[[ingest")[0])
    forget(Lake(address), [built_market(tmp_path_factory)[0]])
    succeed("build", "--select=book_state,book_flow,forward_1s", "--lake", address)
    command = ("gc", "--keep=0s", "--yes", "--lake", address)
    assert "features/book_state_v1" in succeed(*command)
    assert len(saved) and store.load_training_set("model").frame.equals(saved.frame)
    assert "Nothing to delete" in succeed(*command)


def test_gc_spares_the_files_of_a_set_that_has_only_a_recipe(ingested, ticks):
    """As version 0.1.0 saved them."""
    needed = next(iter(ingested.files("books").values())).path
    recipe = {"as_of": correct(ingested, ticks, 1).isoformat(), "features": [], "labels": [], "grid": None}
    recipe |= {"max_age": None, "keep_unlabelled": False, "digest": "", "files": [needed]}
    ingested.storage.put("training_sets/old.json", json.dumps(recipe).encode())
    command = ("gc", "--keep=0s", "--yes", "--lake", ingested.address)
    assert "Deleted" in succeed(*command) and needed in parquet_files(ingested)
    FeatureStore(ingested.address).delete_training_set("old")
    assert needed in succeed(*command)
