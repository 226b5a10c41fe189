"""Series from any table, through a mapping or from a frame."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest

from depthstore.errors import DepthstoreError, InputError
from depthstore.ingest.frames import ingest_series
from depthstore.ingest.pipeline import changed_files, forget
from depthstore.lake import Lake
from depthstore.orchestration.build import build
from tests.ingest.readers.samples import MS, NAMED, T, batches, lines, only, written
from tests.streams import load, query

NOON = datetime(2025, 1, 30, 12, tzinfo=UTC)


def mood(*minutes, value=1.0):
    return pl.DataFrame({"ts": [NOON + timedelta(minutes=each) for each in minutes], "mood": value})


def moods(lake):
    return query(lake, "select minute(ts), mood from series.mood order by date, sequence").rows()


def test_one_build_makes_a_series_that_the_settings_name(lake, tmp_path):
    text = lines(
        "Hour;Out;Score;Note;Post;Hot;Until", f"{MS};{MS + 60_000};0,5;a 'b';9007199254740993;true;{MS + 1}"
    )
    written(tmp_path / "news", text)
    Path(lake.address, "depthstore.toml").write_text(f"""
        [[ingest.sources]]
        path = "{tmp_path / "news"}"
        [[ingest.mappings]]
        files = "news/*.csv"
        kind = "series.news"
        venue = "kraken"
        symbol = "XBT"
        ts = "Hour"
        available_at = "Out"
        types = {{ note = "text", post = "integer", hot = "flag", until = "time" }}
    """)
    assert build(Lake(lake.address), select=["series.news"]).problems == []
    columns = "epoch_ms(ts), epoch_ms(available_at), score, note, post, hot, epoch_ms(until), received_at"
    assert query(lake, f"select {columns} from series.news").rows() == [
        (MS, MS + 60_001, 0.5, "a 'b'", 9007199254740993, True, MS + 1, None)
    ]


@pytest.mark.parametrize(
    ("settings", "ts", "available_at"),
    [({"delay": "2s"}, 0, 2), ({"bucket": "1m", "delay": "1s"}, 60, 61), ({"received_at": "seen"}, 0, 7)],
)
def test_a_mapping_says_when_a_row_was_known(tmp_path, settings, ts, available_at):
    path = written(tmp_path, lines("ts,seen,oi", f"{MS},{MS + 7000},5"))
    mapping = {"kind": "series.open_interest", "values": {"open_interest": "oi"}, **settings}
    (row,) = only(path, mapping=mapping, **NAMED)
    assert (row["ts"] - T, row["available_at"] - T, row["open_interest"]) == (
        ts * 10**6,
        available_at * 10**6,
        5,
    )


@pytest.mark.parametrize(
    ("text", "settings", "problem"),
    [
        ("ts,x\n{},1", {"delay": None}, "nothing says when these rows"),
        ("ts,recv_ts,x\n{},,1", {"delay": None}, "recv_ts must be a time"),
        ("ts,available_at,x\n{},,1", {}, "available_at must be a time"),
        ("ts,x\n{},up", {}, 'types = {x = "text"}'),
        ("ts,x\n{},9007199254740993", {}, 'types = {x = "integer"}'),
        ("ts,x\n{},1", {"types": {"y": "text"}}, "`types` names 'y'"),
        ("ts,sequence\n{},1", {}, "'sequence' cannot be the name"),
        ("ts,x\n{},1", {"values": {"x y": "x"}}, "'x y' cannot be the name"),
        ("ts,x\n{},1", {"values": ["z"]}, "no such column"),
        ("ts,x\n{},1", {"kind": "series.funding"}, "needs settled_rate or predicted_rate"),
        ("ts,x\n{},1", {"kind": "series.funding", "values": {"rate": "x"}}, "has no value 'rate'"),
        ("ts,open_interest\n{},-1", {"kind": "series.open_interest"}, "zero or more"),
    ],
)
def test_a_table_that_says_too_little_is_refused(tmp_path, text, settings, problem):
    mapping = {"files": "*.csv", "kind": "series.x", "delay": "0s"} | settings
    with pytest.raises(InputError) as refusal:
        batches(written(tmp_path, text.format(MS)), mapping=mapping, **NAMED)
    assert problem in str(refusal.value)


@pytest.mark.parametrize(
    ("header", "cells", "quote"),
    [
        ("bid_price,bid_size,ask_price,ask_size", "9,1,11,3", [9, 1, 11, 3]),
        ("best_bid,best_ask,best_bid_qty,best_ask_qty,spread", "9,11,1,3,2", [9, 1, 11, 3]),
        ("top_ask_price,top_ask_amount,top_bid_price,top_bid_amount", "11,3,9,1", [9, 1, 11, 3]),
        ("Bid,Ask", "9,11", [9, None, 11, None]),
        ("bestBid,bestAsk", "0,11", [None, None, 11, None]),
    ],
)
def test_a_table_of_best_quotes_needs_no_mapping(tmp_path, header, cells, quote):
    (batch,) = batches(written(tmp_path, lines(f"ts,{header}", f"{MS},{cells}")), **NAMED)
    assert batch.name == "series.quotes"
    assert batch.frame.select("ts", "bid_price", "bid_size", "ask_price", "ask_size").rows() == [(T, *quote)]


def test_trades_that_carry_the_best_quotes_stay_trades(lake, tmp_path):
    text = lines("ts,venue,symbol,side,price,size,best_bid,best_ask", f"{MS},kraken,XBT,buy,11,2,9,11")
    load(lake, written(tmp_path, text))
    assert query(lake, "select price, size from trades").rows() == [(11, 2)]


def test_real_quotes_need_only_their_venue_and_zone(real):
    rows = only(real / "quotes" / "best_quotes_12h.csv.gz", tz="UTC", venue="binance-spot")
    assert len(rows) == 2161
    assert list(rows[0].values())[2:] == [None, 113999.99, 13.77661, 114000.0, 82.67407]


def test_a_frame_replaces_earlier_ones_within_its_span_and_is_forgotten_by_its_source(lake):
    ingest_series(lake.address, "mood", mood(0, 1, 2, 3), delay="0s", **NAMED)
    ingest_series(lake.address, "mood", mood(0, value=2.0).to_pandas().set_index("ts"), delay="0s", **NAMED)
    ingest_series(lake.address, "series.mood", mood(3, 4, value=3).to_arrow(), delay="0s", **NAMED)
    other = ingest_series(lake.address, "mood", mood(30), source="other", delay="0s", **NAMED)
    assert moods(lake) == [(0, 2), (1, 1), (2, 1), (3, 3), (4, 3), (30, 1)]
    forget(lake, [other])
    assert moods(lake) == [(0, 2), (1, 1), (2, 1), (3, 3), (4, 3)]


def test_a_refused_frame_changes_nothing(lake):
    ingest_series(lake.address, "mood", mood(0), delay="0s", **NAMED)
    for name, frame, settings, problem in [
        ("mood", mood(1).rename({"mood": "tone"}), {}, "A series keeps its columns"),
        ("mood", mood(1).with_columns(pl.col("ts").dt.replace_time_zone(None)), {}, '`tz = "UTC"`'),
        ("mood", mood(1), {"lag": "1s"}, "lag"),
        ("../mood", mood(1), {}, "name must have"),
        ("mood", [1], {}, "frame must be"),
    ]:
        with pytest.raises(DepthstoreError, match=problem):
            ingest_series(lake.address, name, frame, delay="0s", **NAMED, **settings)
    assert moods(lake) == [(0, 1)]
    assert build(lake.latest(), select=["series.mood"]).problems == []
    assert changed_files(lake.latest()) == []
