import shutil
from datetime import date
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from depthstore.errors import DepthstoreError
from depthstore.ingest.pipeline import forget, ingest
from depthstore.lake.damage import find_damage, record
from depthstore.orchestration.build import build
from tests.deriving import judge
from tests.operations.damage import unrepaired
from tests.quality.days import add, bybit_file, day, minute_trades, take

NEXT = date(2025, 1, 31)


@pytest.fixture
def filled(lake, tmp_path):
    trades = add(lake, "trades", "A", minute_trades())
    opening = (0, "snapshot", 10, {99: 1}, {101: 1})
    first = bybit_file(trades.with_name("first.jsonl"), "A", opening, (86_400_100, "delta", 11, {99: 2}, {}))
    second = bybit_file(
        trades.with_name("second.jsonl"), "A", (900, "snapshot", 12, {99: 3}, {101: 1}), on=NEXT
    )
    take(lake, trades, first, second)
    calendar = trades.with_name("calendar.csv")
    calendar.write_text("time,country,name\n2025-01-30T13:30:00Z,US,GDP\n")
    assert not ingest(lake, [calendar]).failed
    return lake.latest()


def contents(lake):
    lake = lake.latest()
    return {name: lake.scan(name).collect().rows() for name in lake.table_names() if name != "sources"}


def file_of(lake, table, position=0):
    return Path(lake.address, list(lake.latest().files(table).values())[position].path)


def flip(path):
    """The last bit of the first column."""
    data, chunk = bytearray(path.read_bytes()), pq.read_metadata(path).row_group(0).column(0)
    data[3 + chunk.total_compressed_size] ^= 1
    path.write_bytes(data)


def all_paths(lake):
    lake = lake.latest()
    return [stored.path for name in lake.table_names() for stored in lake.files(name).values()]


def test_every_table_is_made_again(filled):
    judge(filled)
    before = contents(filled)
    for name in before:
        file_of(filled, name, -1).unlink()
        assert [(each.table, each.problem) for each in find_damage(filled.latest())] == [(name, "is missing")]
        assert unrepaired(filled) == []
        judge(filled)
        assert not find_damage(filled.latest())
    assert contents(filled) == before


def test_all_files_cut_short_at_once(filled):
    before = contents(filled)
    for path in all_paths(filled):
        Path(filled.address, path).write_bytes(b"PAR1")
    assert unrepaired(filled) == []
    assert contents(filled) == before


def test_a_flipped_bit_takes_a_full_reading_to_find(filled):
    before, path = contents(filled), file_of(filled, "trades")
    assert not find_damage(filled, all_paths(filled))
    flip(path)
    assert not find_damage(filled.latest())
    found = find_damage(filled, all_paths(filled))
    assert [each.describe(filled).split()[0] for each in found] == [str(path)]
    record(filled, found)
    assert unrepaired(filled) == []
    assert contents(filled) == before
    assert not filled.latest().damaged


def test_a_changed_column_name_in_the_footer_is_found(filled):
    path = file_of(filled, "trades")
    path.write_bytes(path.read_bytes().replace(b"price", b"prize"))
    assert [each.table for each in find_damage(filled, all_paths(filled))] == ["trades"]


@pytest.mark.parametrize(
    ("table", "source"),
    [
        ("book_updates", "second.jsonl"),
        ("trades", "trades.parquet"),
        ("calendar_sources", "calendar.csv"),
    ],
)
def test_with_its_source_gone_nothing_more_is_lost(filled, tmp_path, table, source):
    before, paths = contents(filled), all_paths(filled)
    file_of(filled, table, -1).unlink()
    moved = shutil.move(tmp_path / "files" / source, tmp_path / source)
    (problem,) = build(filled, select=[table]).problems
    assert "unrecoverable" in problem
    assert source in problem
    assert all_paths(filled) == paths
    shutil.move(moved, tmp_path / "files" / source)
    assert unrepaired(filled) == []
    assert contents(filled) == before


def test_forgetting_the_source_ends_the_matter(filled, tmp_path):
    source = tmp_path / "files" / "trades.parquet"
    file_of(filled, "trades").unlink()
    source.unlink()
    forget(filled, [source])
    assert unrepaired(filled) == []
    assert day("A") not in filled.latest().files("trades")


def test_a_lost_registry_stops_the_build_and_removes_nothing(filled):
    paths = all_paths(filled)
    file_of(filled, "sources").unlink()
    shutil.rmtree(Path(filled.address, "sources", "_spares"))
    with pytest.raises(DepthstoreError, match="unrecoverable"):
        build(filled)
    assert all_paths(filled) == paths
