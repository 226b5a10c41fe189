"""`received_at` is the recorder's own clock, whatever the exchange's says and whatever the latency is."""

from dataclasses import replace
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest

from depthstore.ingest.pipeline import rebuild
from depthstore.lake import Lake
from depthstore.lake.catalog import write_catalog
from depthstore.market.schemas import TRADES, market_tables
from tests.ingest.readers.samples import MS, NAMED, T, lines, written
from tests.streams import bybit, diff, load, query, rest, write

TARDIS = "exchange,symbol,timestamp,local_timestamp"
STREAM = ("books", "book_messages", "book_updates")
BYBIT = [bybit("snapshot", 1, MS, [(9, 1)], [(11, 1)]), bybit("delta", 2, MS + 100, [(9, 2)])]
BYBIT_TRADE = {
    "topic": "publicTrade.ABCUSDT",
    "ts": MS,
    "data": [{"T": MS, "i": "a", "S": "Buy", "p": "9", "v": "1"}],
}
BINANCE_TRADE = {
    "e": "trade",
    "E": MS + 200,
    "T": MS + 200,
    "s": "ABCUSDT",
    "t": 1,
    "p": "9",
    "q": "1",
    "m": True,
}
# Some of these recorders' clocks are behind the exchange's, so that available_at says nothing of them.
CASES = {
    "bybit recording": (
        [(MS - 7, BYBIT[0]), (MS + 107, BYBIT[1]), (MS + 3, BYBIT_TRADE)],
        {"venue": "bybit-linear"},
        dict.fromkeys(STREAM, (-7_000, 107_000)) | {"trades": (3_000,)},
    ),
    "bybit archive": (BYBIT, {"venue": "bybit-linear"}, dict.fromkeys(STREAM, (None, None))),
    "binance recording": (
        [
            rest(10, MS, [(9, 1)], [(11, 1)], True),
            diff(10, 12, MS + 100, [(9, 2)], pu=9),
            (MS + 150, BINANCE_TRADE),
        ],
        {},
        dict.fromkeys(STREAM, (5_000, 105_000)) | {"trades": (150_000,)},
    ),
    "tardis updates": (
        lines(
            f"{TARDIS},is_snapshot,side,price,amount",
            *(f"deribit,A,{T},{T - 4},true,{level}" for level in ("bid,9,1", "ask,11,1")),
            f"deribit,A,{T + 50},{T + 60},false,bid,9,2",
        ),
        {},
        dict.fromkeys(STREAM, (-4, 60)),
    ),
    "tardis trades": (
        lines(f"{TARDIS},id,side,price,amount", f"deribit,A,{T},{T - 9},1,buy,9,1"),
        {},
        {"trades": (-9,)},
    ),
    "long books": (
        lines("ts,recv_ts,side,level,price,size", f"{T},{T + 8},bid,1,9,1", f"{T},{T + 8},ask,1,11,1"),
        NAMED,
        {"books": (8,)},
    ),
    "a table with one clock": (lines("ts,trade_id,price,size", f"{T},1,9,1"), NAMED, {"trades": (None,)}),
}


def received(lake, table):
    sql = (
        f"select distinct available_at, sequence, epoch_us(received_at) - {T} as at from {table} order by all"
    )
    return tuple(query(lake, sql)["at"])


@pytest.mark.parametrize("case", CASES)
def test_it_is_kept_unchanged_when_a_day_is_rebuilt_from_the_lake(lake, tmp_path, case):
    content, options, expected = CASES[case]
    path = written(tmp_path, content) if isinstance(content, str) else write(tmp_path / "data.jsonl", content)
    load(lake, path, **options)
    assert {table: received(lake, table) for table in expected} == expected
    before = {table: lake.latest().files(table) for table in expected}
    path.unlink()
    Path(lake.address, "depthstore.toml").write_text("[ingest]\nlatency_ms = 30\n")
    rebuild(lake.latest())
    assert all(lake.latest().files(table) != before[table] for table in expected)
    assert {table: received(lake, table) for table in expected} == expected


def test_files_of_the_release_have_nulls_beside_newer_ones(lake, tmp_path, monkeypatch):
    def trades(day):
        at = T + day * 86_400_000_000
        return written(
            tmp_path,
            lines(f"{TARDIS},id,side,price,amount", f"deribit,A,{at},{at + 2},1,buy,9,1"),
            f"{day}.csv",
        )

    def as_released(table):
        schema = pa.schema(each for each in table.schema if each.name not in table.added)
        return replace(table, schema=schema, added=())

    def in_catalog():
        with duckdb.connect(write_catalog(lake), read_only=True) as client:
            return client.sql("select received_at is not null from trades order by ts").fetchall()

    writer, commit = Lake.writer, Lake.commit
    with monkeypatch.context() as patch:
        patch.setattr(Lake, "writer", lambda self, table, *rest: writer(self, as_released(table), *rest))
        patch.setattr(Lake, "commit", lambda self, table, *rest: commit(self, as_released(table), *rest))
        load(lake, old := trades(0))
    released = dict(lake.latest().files("trades"))
    assert "received_at" not in lake.latest().log("trades").table.schema.names
    assert (received(lake, "trades"), in_catalog()) == ((None,), [(False,)])

    old.unlink()
    load(lake, trades(1))
    assert released.items() <= lake.latest().files("trades").items()
    assert (received(lake, "trades"), in_catalog()) == ((None, 86_400_000_002), [(False,), (True,)])
    assert lake.latest().scan(TRADES).collect()["received_at"].is_null().to_list() == [True, False]

    Path(lake.address, "depthstore.toml").write_text("[ingest]\nlatency_ms = 30\n")
    rebuild(lake.latest())
    assert received(lake, "trades") == (None, 86_400_000_002)


def test_added_columns_come_last_so_that_a_released_table_can_gain_them():
    tables = [table for table in market_tables(20) if "received_at" in table.schema.names]
    assert {table.name for table in tables} == {*STREAM, "trades"}
    for table in tables:
        assert tuple(table.schema.names[table.schema.names.index("received_at") :]) == table.added
