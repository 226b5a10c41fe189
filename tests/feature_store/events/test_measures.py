from datetime import date

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from depthstore import FeatureStore
from depthstore.errors import DepthstoreError
from depthstore.feature_store.events.first_release import FirstReleaseReader
from depthstore.feature_store.events.reader import WindowReader
from depthstore.features.arrays import TIME
from depthstore.ingest.pipeline import ingest
from depthstore.lake import Day, Provenance
from depthstore.market.schemas import GAPS, TRADES, books_table
from depthstore.times import DAY, MINUTE, SECOND, day_of, instant, to_micros
from tests.deriving import derive, give_verdicts, left_to_do
from tests.feature_store.lakes import build_views
from tests.minute_lake import VENUE, WINDOW_VIEWS, put

SYMBOL = "SYNTHETICBTC"
RELEASE, MONTH_END = (to_micros(instant(at)) for at in ("2024-01-05 14:30", "2024-02-01"))


def books(ts, bid_size, ask_size=200.0, bid=99_995.0, ask=100_005.0):
    """All of a side's size is on its best level."""
    return pl.DataFrame(
        {"ts": ts, "bid_price_1": bid, "ask_price_1": ask, "bid_size_1": bid_size, "ask_size_1": ask_size}
    )


def store(lake, rows, table=None):
    arrival = pl.col("available_at" if "available_at" in rows else "ts")
    for (number,), part in rows.group_by((arrival // DAY).alias("day")):
        put(lake, table or books_table(20), Day(VENUE, SYMBOL, day_of(number * DAY)), part)


def market(lake, *times):
    build_views(lake, *WINDOW_VIEWS)
    return WindowReader(lake.latest(), VENUE, SYMBOL, np.array(times))


def numbered(centre):
    """A book a minute whose depth is 1,000 plus its minutes from the centre."""
    minutes = np.arange(-10, 11)
    return books(centre + minutes * MINUTE, 800.0 + minutes)


def test_the_articles_spread_and_imbalance(lake):
    bid_sizes = np.tile([800.0, 200.0], 4)
    store(lake, books(RELEASE - np.arange(8, 0, -1) * MINUTE, bid_sizes, 1000 - bid_sizes))
    found = market(lake, RELEASE).before().select("spread_5m", "abs_imbalance_5m", "depth_5m")
    assert found.row(0) == (0.0001, 0.6, 1000)


@pytest.mark.parametrize("at", [MONTH_END, MONTH_END - 2 * MINUTE, MONTH_END + 3 * MINUTE])
def test_the_snapshot_at_the_release_is_in_the_label_and_not_the_features(lake, at):
    store(lake, numbered(at))
    around = market(lake, at)
    assert around.before().select("books", "depth_1m", "depth_3m", "depth_5m").row(0) == (5, 999, 998, 997)
    assert around.after("1m").select("books", "post_depth").row(0) == (1, 1000)
    assert around.after("5m").select("books", "post_depth", pl.col("available_at").dt.epoch("us")).row(0) == (
        5,
        1002,
        at + 5 * MINUTE,
    )


def test_a_book_that_arrives_after_the_release_is_no_feature(lake):
    store(lake, numbered(RELEASE).with_columns(available_at=pl.col("ts") + 70 * SECOND))
    around = market(lake, RELEASE)
    assert around.before()["depth_1m"][0] == 998
    assert around.after("1m").select("post_depth", pl.col("available_at").dt.epoch("us")).row(0) == (
        1000,
        RELEASE + 70 * SECOND,
    )


def plain_mean(rows, clock, start, minutes, column):
    """The mean over the minutes of each minute's mean."""
    return np.mean(
        [
            np.mean([row[column] for row in rows if 0 <= row[clock] - start - minute * MINUTE < MINUTE])
            for minute in range(minutes)
        ]
    )


@pytest.mark.parametrize("at", [MONTH_END - 3 * MINUTE, MONTH_END + 40 * SECOND + 7])
def test_every_dense_book_counts_on_the_minute_and_off_it(lake, at):
    rng = np.random.default_rng(0)
    ts = MONTH_END - 900 * SECOND + np.cumsum(rng.integers(1, 2 * SECOND, 1_800))
    dense = books(ts, rng.uniform(1, 900, len(ts)), bid=rng.uniform(99_990, 100_000, len(ts)))
    dense = dense.with_columns(available_at=pl.col("ts") + 2 * SECOND)
    store(lake, dense)
    rows = dense.with_columns(
        depth=pl.col("bid_size_1") + 200, mid=(pl.col("bid_price_1") + 100_005) / 2
    ).to_dicts()
    mids = np.array([row["mid"] for row in rows if at - 5 * MINUTE <= row["available_at"] < at])
    minute_before = [row["mid"] for row in rows if row["available_at"] < at - MINUTE][-1]
    expected = {
        **{f"depth_{k}m": plain_mean(rows, "available_at", at - k * MINUTE, k, "depth") for k in (1, 3, 5)},
        "volatility_bps_5m": 1e4 * np.linalg.norm(mids[1:] / mids[:-1] - 1),
        "mid_change_bps_1m": 1e4 * (mids[-1] / minute_before - 1),
        "mid_change_bps_5m": 1e4 * (mids[-1] / mids[0] - 1),
        "books": 5,
    }
    around = market(lake, at)
    assert around.before().select(list(expected)).row(0, named=True) == pytest.approx(expected)
    for minutes in (1, 5):
        assert around.after(f"{minutes}m")["post_depth"][0] == pytest.approx(
            plain_mean(rows, "ts", at, minutes, "depth")
        )


def test_the_context_ends_where_the_summaries_begin(lake):
    minutes = np.arange(-26 * 60, 5)
    store(lake, books(RELEASE + minutes * MINUTE, 5_000.0 + minutes))
    # A summary that ends m minutes from the release has a depth of 5,200 + m - 3.
    assert market(lake, RELEASE).before().select("depth_1h", "depth_24h").row(0) == pytest.approx(
        (5_197 - (60 + 5) / 2, 5_197 - (1_440 + 5) / 2)
    )


def test_a_constant_spread_ties_at_every_scale(lake):
    store(lake, numbered(RELEASE).with_columns(bid_price_1=64_123.4, ask_price_1=64_123.5))
    around = market(lake, RELEASE)
    spreads = [
        *around.before().select("^spread_.m$").row(0),
        *(around.after(h)["post_spread"][0] for h in ("1m", "5m")),
    ]
    assert len(set(spreads)) == 1


def test_flow_ends_with_the_last_book_and_is_summarised_by_hand(lake):
    mids = np.array([100.0, 100.0, 100.0, 100.0, 101.0, 101.0, 100.0])
    store(lake, books(RELEASE - np.arange(7, 0, -1) * MINUTE, 1.0, bid=mids - 0.5, ask=mids + 0.5))
    trades = {
        "ts": RELEASE + np.array([-560, -460, -360, -260, -90, -30]) * SECOND,
        "side": ["sell", "sell", "buy", "buy", "sell", "buy"],
        "price": [90.0, 90.0, 100.0, 102.0, 101.0, 150.0],
        "size": [50.0, 50.0, 1.0, 2.0, 1.0, 50.0],
        "size_unit": "base",
    }
    store(lake, pl.DataFrame(trades), TRADES)
    as_first_released = FirstReleaseReader(give_verdicts(lake), VENUE, SYMBOL, np.array([RELEASE])).before()
    assert as_first_released["volume_5m"][0] == 2 + 1 + 50
    around = market(lake, RELEASE).before()
    expected = {
        "signed_volume_1m": -1,
        "signed_volume_5m": 2,
        "volume_imbalance_5m": 0.5,
        "count_imbalance_5m": 1 / 3,
        "trade_count_5m": 3,
        "volume_5m": 4,
        "vwap_bps_5m": 125,
        "return_bps_5m": np.log(1.01) * 1e4,
        "mid_change_bps_1m": -1e4 / 101,
        "mid_change_bps_5m": 0,
        "volatility_bps_5m": np.hypot(100, 1e4 / 101),
    }
    assert around.select(list(expected)).row(0, named=True) == pytest.approx(expected)


def test_flow_is_null_exactly_where_the_stores_is(lake):
    """A trade a second. Ids jump in minute 20, and run on through the silence of minutes 40 to 49."""
    seconds = np.r_[0:1_210, 1_240:2_400, 3_000:3_600]
    ids = np.arange(len(seconds)) + 4_800 * (seconds >= 1_240)
    trades = pl.DataFrame({"ts": RELEASE + seconds * SECOND, "trade_id": ids.astype(str)})
    constants = {"side": "buy", "price": 100.0, "size": 1.0, "size_unit": "base", "aggregated": False}
    store(lake, trades.with_columns(**{name: pl.lit(each) for name, each in constants.items()}), TRADES)
    times = RELEASE + np.arange(70) * MINUTE
    store(lake, books(RELEASE + np.arange(-10, 80) * MINUTE, 1.0))
    build_views(lake, "trade_flow")
    asked = pl.DataFrame({"venue": VENUE, "symbol": SYMBOL, "ts": pl.Series(times).cast(TIME)})
    served = FeatureStore(lake.address).get_features(asked, ["trade_flow:volume"])["volume"].rolling_sum(5)
    assert market(lake, *times + MINUTE).before()["volume_5m"].to_list() == served.to_list()
    assert served.is_null().arg_true().to_list() == [*range(6), *range(21, 26), *range(61, 70)]
    assert served[47] == 0


def test_a_window_that_lost_books_is_left_out(lake):
    store(lake, numbered(RELEASE))
    ((day, stored),) = (lake := lake.latest()).files("books").items()
    lost = [[RELEASE + each * SECOND] for each in (130, 131, 140)]
    made = Provenance("test", {"tables": "gaps"})
    rows = lake.parquet(stored).read()
    lake.commit(
        GAPS, [lake.stage(GAPS, day, made, pa.table([*lost, ["sequence_break"]], schema=GAPS.schema))]
    )
    lake.commit(books_table(20), [lake.stage(books_table(20), day, made, rows)])
    around = market(lake, RELEASE, RELEASE + 3 * MINUTE)
    assert around.before()["reason"].to_list() == [None, "gap"]
    assert around.after("1m")["reason"].to_list() == [None, None]
    assert around.after("5m")["reason"].to_list() == ["gap", None]


def test_windows_are_stored_or_counted_by_reason(lake, tmp_path):
    times = ["01-05T14:30", "01-06T14:30", "01-07T14:30", "01-08T14:30", "01-09T14:30", "01-31T23:58"]
    (tmp_path / "c.csv").write_text(
        "time,country,name,importance\n" + "".join(f"2024-{at}:00Z,US,Report,low\n" for at in times)
    )
    lake.storage.put("depthstore.toml", b"[events]\ncontrols = 0\n")
    ingest(lake, [tmp_path / "c.csv"])
    for rows in (
        numbered(RELEASE),
        numbered(RELEASE + DAY)[7:],
        numbered(RELEASE + 2 * DAY)[:13],
        numbered(RELEASE + 3 * DAY),
        numbered(RELEASE + 4 * DAY).with_columns(source_depth=5),
        numbered(MONTH_END - 2 * MINUTE),
    ):
        store(lake, rows)

    def hold_back(held):
        give_verdicts(lake, hold=[Day(VENUE, SYMBOL, held)])
        assert derive(lake, *WINDOW_VIEWS, "events")["event_measures"] == [(VENUE, SYMBOL, "2024-01")]
        assert not left_to_do(lake, "events")
        return (
            lake.latest()
            .scan("event_exclusions")
            .select(pl.col("window_id").str.slice(10, 4), "horizon", "reason")
            .collect()
            .rows()
        )

    assert hold_back(date(2024, 1, 8)) == [
        ("0106", "1m", "few_books_before"),
        ("0106", "5m", "few_books_before"),
        ("0107", "5m", "few_books_after"),
        ("0108", "1m", "held_back"),
        ("0108", "5m", "held_back"),
        ("0109", "1m", "few_books_before"),
        ("0109", "5m", "few_books_before"),
    ]
    assert hold_back(date(2024, 2, 1))[-2:] == [
        ("0109", "5m", "few_books_before"),
        ("0131", "5m", "held_back"),
    ]

    features = FeatureStore(lake.address)
    joined = "from features.event_summaries s join labels.event_outcomes o using (venue, symbol, window_id)"
    assert features.sql(f"select count(*), bool_and(o.available_at > s.available_at) {joined}").row(0) == (
        4,
        True,
    )
    requests = pl.DataFrame({"venue": VENUE, "symbol": SYMBOL, "ts": [instant("2024-01-05 14:30")]})
    stored = features.sql("select depth_5m from features.event_summaries order by ts limit 1")
    assert (
        features.get_features(requests, ["window_summaries:depth_5m"])["depth_5m"][0] == stored.item() == 997
    )
    for label in ("event_outcomes", "window_outcomes_1m"):
        with pytest.raises(DepthstoreError, match=label):
            features.get_features(requests, [f"{label}:post_depth"])
