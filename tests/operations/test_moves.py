"""Lakes and source folders that are copied, moved, unmounted or cleaned out."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import pytest

from depthstore.ingest.pipeline import ingest
from depthstore.lake import Lake
from depthstore.lake.catalog import write_catalog
from depthstore.lake.gc import delete_garbage, find_garbage
from tests.operations.lakes import (
    OFFLINE,
    TICK_BOOKS,
    contents,
    differences,
    through_catalog,
    write_minutes,
    write_ticks,
)
from tests.operations.processes import run, succeed

COUNT = "select count(*) from books"


@pytest.mark.parametrize("moved", [False, True])
def test_a_copied_or_moved_lake_reads_its_past_and_takes_new_files(moved, ingested, ticks, tmp_path):
    old, before = contents(ingested.address), datetime.now(UTC)
    write_ticks(ticks, seed=1)
    ingest(ingested, [ticks])
    new = contents(ingested.address)
    # As `cp -r` does, this gives each file a new time.
    copy = shutil.copytree(ingested.address, tmp_path / "it's a [copy] 100%", copy_function=shutil.copyfile)
    if moved:
        shutil.rmtree(ingested.address)
    assert contents(copy, before) == old != new == contents(copy)
    write_minutes(tmp_path / "minutes")
    succeed("ingest", tmp_path / "minutes", "--lake", copy)
    assert through_catalog(copy, COUNT) == [(TICK_BOOKS + 2 * 1440,)]
    assert moved or contents(ingested.address) == new


def test_the_catalog_of_a_copy_refuses_to_read_the_original(ingested, tmp_path):
    copy = shutil.copytree(ingested.address, tmp_path / "copy")
    with pytest.raises(duckdb.Error, match="depthstore catalog"):
        through_catalog(copy, COUNT)
    with duckdb.connect(config=OFFLINE) as both:
        both.execute(f"attach '{ingested.address}/catalog.duckdb' as original (read_only)")
        assert both.execute("select count(*) from original.books").fetchall() == [(TICK_BOOKS,)]
        both.execute(f"attach '{copy}/catalog.duckdb' as copied (read_only)")
        with pytest.raises(duckdb.Error, match="depthstore catalog"):
            both.execute("select count(*) from copied.books").fetchall()
    write_catalog(Lake(copy))
    shutil.rmtree(ingested.address)
    (tmp_path / "link").symlink_to(copy)
    assert through_catalog(tmp_path / "link", COUNT) == [(TICK_BOOKS,)]


def test_the_catalog_is_written_only_when_it_is_out_of_date(ingested, tmp_path):
    file = Path(ingested.address, "catalog.duckdb")
    first = file.stat()
    write_catalog(ingested)
    assert file.stat().st_ino == first.st_ino
    older = file.read_bytes()
    write_minutes(tmp_path / "minutes")
    ingest(ingested, [tmp_path / "minutes"])
    for replacement in (older, older, b"damaged"):
        file.write_bytes(replacement)
        write_catalog(ingested)
        assert through_catalog(ingested.address, COUNT) == [(TICK_BOOKS + 2 * 1440,)]
        assert through_catalog(ingested.address, "select count(*) > 0 from book_updates") == [(True,)]


@pytest.mark.parametrize("fate", ["unmounted", "removed", "one file left", "emptied files"])
def test_a_source_folder_that_goes_away_takes_nothing_with_it(fate, ingested, ticks):
    expected, files = contents(ingested.address), sorted(path for path in ticks.rglob("*") if path.is_file())
    for file in files[1:] if fate == "one file left" else files:
        file.write_bytes(b"") if fate == "emptied files" else file.unlink()
    if fate == "removed":
        shutil.rmtree(ticks)
    done = run("build", "--select=books,trades", "--lake", ingested.address)
    assert done.code == (fate == "emptied files"), done.output
    delete_garbage(ingested, find_garbage(ingested, 0))
    assert not differences(contents(ingested.address), expected)
