from datetime import date
from pathlib import Path

import duckdb
import pytest

from depthstore import FeatureStore
from depthstore.lake import Lake
from depthstore.lake.catalog import write_catalog
from tests.streams import NOON, bybit, load, write


@pytest.mark.parametrize(
    "folder", ["plain", "date=2001-01-01", "symbol=X/venue=y", "date=soon", "sequence=7"]
)
def test_folders_above_the_lake_change_no_column_and_filters_skip_files(tmp_path, folder):
    lake = Lake.create(tmp_path / folder / "lake")
    for name, venue, ms in (("a", "bybit-spot", NOON), ("b", "bybit-linear", NOON + 86_400_000)):
        load(lake, write(tmp_path / name, [bybit("snapshot", 5, ms, [(1, 1)], [(2, 1)])]), venue=venue)
    lake, store = lake.latest(), FeatureStore(lake.address)
    rows = [("bybit-linear", "ABCUSDT", date(2025, 2, 1), 0), ("bybit-spot", "ABCUSDT", date(2025, 1, 31), 0)]
    query = "select venue, symbol, date, sequence from books where {} order by venue"
    with duckdb.connect(write_catalog(lake), read_only=True) as client:
        assert store.sql(query.format(True)).rows() == client.sql(query.format(True)).fetchall() == rows
    # The first file of a view gives its schema, so only the other can be spared.
    first, second = lake.files("books").items()
    Path(lake.storage.uri(second[1].path)).write_bytes(b"not Parquet")
    with duckdb.connect(Path(lake.address) / "catalog.duckdb", read_only=True) as client:
        for only in (f"venue = '{first[0].venue}'", f"date between '{first[0].date}' and '{first[0].date}'"):
            assert store.sql(query.format(only)).height == len(client.sql(query.format(only)).fetchall()) == 1


def test_a_symbol_that_is_escaped_in_its_path_comes_back_whole(tmp_path):
    lake = Lake.create(tmp_path / "symbol=X" / "lake")
    rows = [f"deribit,{symbol},{NOON}000,{NOON}000,1,buy,1,1\n" for symbol in ("A/B:C", "D")]
    (tmp_path / "t.csv").write_text(
        "exchange,symbol,timestamp,local_timestamp,id,side,price,amount\n" + "".join(rows)
    )
    load(lake, tmp_path / "t.csv")
    assert FeatureStore(lake.address).sql("select symbol from trades order by 1").rows() == [
        ("A/B:C",),
        ("D",),
    ]
