import pickle
import subprocess
import sys
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from depthstore import DepthstoreError, FeatureStore
from depthstore.lake import Lake
from depthstore.times import midnight
from tests import streams
from tests.feature_store.lakes import (
    DATES,
    DAYS,
    SYMBOL,
    VENUE,
    at,
    build_views,
    declare,
    give_verdicts,
    minute_file,
    one_line_view,
    requests,
    take,
)
from tests.quality.days import add, minute_books


def mids(lake, *times, **options):
    return (
        FeatureStore(lake.address)
        .get_features(requests(*times), ["book_state:mid"], **options)["mid"]
        .to_list()
    )


def random_requests(count):
    offsets = np.random.default_rng(0).integers(-3_600, 4 * 86_400 + 3_600, count)
    return requests(*(at("01-30T00:00") + timedelta(seconds=int(each)) for each in offsets))


def test_a_snapshot_is_seen_after_its_stamp_and_across_day_and_month_ends(built_once):
    times = "01-30T00:00", "01-30T00:05", "01-30T00:05:00.001", "01-31T00:00", "02-01T00:00"
    assert mids(built_once, *times) == [None, 300_004, 300_005, 301_439, 311_439]


def test_rows_keep_their_order_duplicates_and_columns_in_every_kind_of_frame(built_once):
    asked = requests("02-01T00:02", "01-30T00:02", "02-01T00:02").with_columns(mid=pl.Series(["a", "b", "c"]))
    store, expected = (
        FeatureStore(built_once.address),
        asked.with_columns(book_state__mid=pl.Series([10_001.0, 300_001, 10_001])),
    )
    for frame in (asked, asked.lazy(), asked.to_arrow(), asked.to_pandas()):
        assert_frame_equal(store.get_features(frame, ["book_state:mid"]), expected)
    assert store.get_features(asked.clear(), ["book_state@1:rel_spread"]).schema["rel_spread"] == pl.Float64


def test_pandas_offsets_that_polars_lacks_and_mixed_columns(built_once):
    store, times = FeatureStore(built_once.address), pd.to_datetime(["2025-01-30T05:35:00.001+05:30"] * 2)
    asked = pd.DataFrame({"venue": VENUE, "symbol": SYMBOL, "ts": times})
    assert store.get_features(asked, "book_state:mid")["mid"].to_list() == [300_005] * 2
    assert asked["ts"].dtype == times.dtype
    with pytest.raises(DepthstoreError, match=r"mixed types: .*note"):
        store.get_features(asked.assign(note=[1, "a"]), "book_state:mid")


def test_other_zones_and_nanoseconds_never_move_a_request_later(built_once):
    times = pd.to_datetime(["2025-01-30T00:05:00.000999999Z", "2025-01-30T00:05:00.001000000Z"]).tz_convert(
        "Asia/Tokyo"
    )
    asked = pd.DataFrame({"venue": pd.Categorical([VENUE] * 2), "symbol": SYMBOL}, pd.Index(times, name="ts"))
    assert FeatureStore(built_once.address).get_features(asked, "book_state:mid")["mid"].to_list() == [
        300_004,
        300_005,
    ]


def test_maximum_age_is_twice_the_cadence_and_can_be_overridden(built_once):
    late = "02-03T00:01:00.001", "02-03T00:01:00.002", "02-09T00:00"
    assert mids(built_once, *late) == [21_439, None, None]
    assert mids(built_once, *late, max_age="7d") == [21_439] * 3
    rows = FeatureStore(built_once.address).get_features(
        requests(*late[:2]), ["book_state:mid"], with_age=True
    )
    assert rows["mid__age"].to_list() == [timedelta(minutes=2), None]


def test_a_feeds_first_row_is_good_for_five_seconds(built_once):
    times = "01-30T00:00:05.001", "01-30T00:00:05.002", "01-30T00:01:59"
    assert mids(built_once, *times) == [300_000, None, 300_001]


def test_a_row_of_the_day_before_is_served_whatever_else_is_asked(lake):
    """The view's one row is from when books were minutes apart. By midnight they are a second apart."""
    seconds = np.r_[86_100 - 600 * np.arange(8)[::-1], 86_370 + np.arange(20)]
    books = minute_books(DATES[0], rows=28).with_columns(timestamp=midnight(DATES[0]) + 1_000_000 * seconds)
    source = "@feature_view(version=1, inputs=['books'])\ndef mine(books):\n"
    source += "    return books.filter(pl.col('ts').dt.minute() == 55).select('available_at', x=MID)\n"
    build_views(declare(take(lake, add(lake, "books", SYMBOL, books)), source), "mine")
    store, late = FeatureStore(lake.address), "01-31T00:02"
    alone = store.get_features(requests(late), ["mine"])["x"][0]
    assert alone is not None and alone == store.get_features(requests("01-30T23:56", late), ["mine"])["x"][1]


def test_bars_are_built_from_snapshots_that_came_in_a_folder(lake):
    folder = add(lake, "books", SYMBOL, minute_books(DATES[0])).parent
    build_views(take(lake, folder), "bars_1m")
    assert FeatureStore(lake.address).get_features(requests("01-30T12:00"), ["bars_1m:close"])["close"][0] > 0


def test_instruments_do_not_mix(built):
    take(built, minute_file(built, DAYS[0].date, 0.5, "OTHER"))
    build_views(built, "book_state")
    asked = pl.concat([requests("01-30T00:02", "01-31T12:00", symbol="OTHER"), requests("01-30T00:02")])[
        [0, 2, 1]
    ]
    assert FeatureStore(built.address).get_features(asked, ["book_state"])["mid"].to_list() == [
        300_001.5,
        300_001,
        None,
    ]


def test_a_gap_is_null_from_its_start_and_not_before(lake, tmp_path):
    book, noon = ([(99, 1)], [(101, 1)]), streams.NOON
    kinds = [("snapshot", 5, 0), ("delta", 6, 100), ("delta", 8, 1_500), ("snapshot", 20, 3_000)]
    take(
        lake,
        streams.write(
            tmp_path / "a.jsonl", [streams.bybit(kind, u, noon + ms, *book) for kind, u, ms in kinds]
        ),
    )
    build_views(lake, "book_state")
    times = (
        at("01-31T12:00") + timedelta(milliseconds=ms) for ms in (101, 102, 1_501, 3_000, 3_001, 8_001, 8_002)
    )
    assert mids(lake, *times) == [100, None, None, None, 100, 100, None]


def test_a_held_back_day_has_no_rows_and_is_not_in_its_neighbours_lookback(built):
    give_verdicts(built, hold=[DAYS[1]])
    store = FeatureStore(built.address)
    served = store.sql("select distinct date from features.book_state where date <= ?", [DAYS[1].date])
    assert served["date"].to_list() == [DAYS[0].date]
    with pytest.raises(DepthstoreError, match="2025-02-01 is stale"):
        store.sql("from features.book_state")
    assert mids(built, "01-31T00:00", "01-31T12:00", max_age="9d") == [None, None]
    with pytest.raises(DepthstoreError, match="2025-02-01 is stale"):
        mids(built, "02-01T00:01")
    assert build_views(built, "book_state") == {"book_state@1": DAYS[1:3]}
    assert DAYS[1] not in built.latest().files("features.book_state_v1")
    assert DAYS[1].date not in store.sql("from features.book_state")["date"]
    rows = store.get_features(requests("02-01T00:00", "02-01T00:00:01", "02-01T00:01:01"), ["book_state"])
    assert rows.select("mid", pl.col("weighted_mid_change").round(6)).rows() == [
        (None, None),
        (10_000, None),
        (10_001, 1),
    ]
    give_verdicts(built, release=[DAYS[1]])
    assert build_views(built, "book_state") == {"book_state@1": DAYS[1:3]}


@pytest.mark.parametrize(
    ("asked", "feature", "message"),
    [
        (requests(datetime(2025, 1, 30, 1)), "book_state", "naive"),
        (requests("01-30T01:00").cast({"ts": pl.String}), "book_state", "of type String"),
        (requests("01-30T01:00", None), "book_state", "Row 1 of requests has no ts"),
        (requests("01-30T01:00").drop("venue"), "book_state", "lack venue"),
        (
            requests("01-30T01:00", symbol="abcusdt"),
            "book_state",
            "never seen.*Nearest: bybit-linear ABCUSDT",
        ),
        (requests("01-30T01:00"), "book_state:midd", "no column 'midd'. It has: mid,"),
        (requests("01-30T01:00"), "mid", "no view 'mid'"),
        (requests("01-30T01:00"), "book_state@2", "no version 2"),
        (requests("01-30T01:00"), "forward_1m:return_1m", "is a label"),
        (requests("01-30T01:00"), "bars_1s", "from_minute_snapshots"),
    ],
)
def test_mistakes_are_errors_and_not_nulls(built_once, asked, feature, message):
    with pytest.raises(DepthstoreError, match=message):
        FeatureStore(built_once.address).get_features(asked, [feature])


def test_no_trades_and_no_update_stream_give_null(built_once):
    rows = FeatureStore(built_once.address).get_features(
        requests("01-30T01:00"), ["trade_flow:volume", "book_flow:ofi_1"]
    )
    assert rows.select("volume", "ofi_1").rows() == [(None, None)]


def test_sub_minute_views_are_built_from_minute_snapshots_when_asked_for(built):
    declare(built, one_line_view("MID"), 'from_minute_snapshots = ["bars_1s"]')
    build_views(built, "bars_1s")
    assert (
        FeatureStore(built.address).get_features(requests("01-30T00:05:30"), ["bars_1s"])["close"][0]
        == 300_005
    )


def test_new_days_are_errors_until_built_and_an_open_store_then_sees_them(built):
    store, asked = FeatureStore(built.address), requests("02-05T00:02")
    assert store.get_features(asked, ["book_state"])["mid"][0] is None
    take(built, minute_file(built, at("02-05T00:00").date()))
    with pytest.raises(DepthstoreError, match=r"not been through the quality checks.*depthstore build"):
        store.get_features(asked, ["book_state"])
    give_verdicts(built)
    with pytest.raises(DepthstoreError, match="2025-02-05 has not been built"):
        store.get_features(asked, ["book_state"])
    build_views(built, "book_state")
    assert pickle.loads(pickle.dumps(store)).get_features(asked, ["book_state"])["mid"][0] == 50_001
    assert store.get_features(asked, ["book_state"])["mid"][0] == 50_001


def test_only_the_days_asked_for_are_opened(built_once, monkeypatch):
    """A row over 5 s old also needs its source's pace, which can reach into the day before."""
    opened, parquet = set(), Lake.parquet
    monkeypatch.setattr(
        Lake, "parquet", lambda lake, stored: opened.add(stored.path) or parquet(lake, stored)
    )

    def days_opened(time):
        mids(built_once, time)
        return {(path.split("/")[0], path.split("/")[-2]) for path in opened if "date=" in path}

    assert days_opened("02-01T10:00:01") == {("features", "date=2025-02-01")}
    assert days_opened("02-01T10:00") == {
        ("features", "date=2025-02-01"),
        ("books", "date=2025-02-01"),
        ("books", "date=2025-01-31"),
    }


def test_batches_give_the_rows_of_one_read(built_once, tmp_path):
    store, asked = FeatureStore(built_once.address), random_requests(500)
    asked.write_parquet(tmp_path / "asked[1].parquet")
    for source in (asked, asked.lazy(), tmp_path / "asked[1].parquet", asked.to_arrow().to_reader(70)):
        batches = list(store.iter_features(source, ["book_state"], batch_rows=200))
        assert max(map(len, batches)) <= 200
        assert_frame_equal(pl.concat(batches), store.get_features(asked, ["book_state"]))


def test_sql_gives_the_same_join(built_once):
    store, asked = FeatureStore(built_once.address), random_requests(5_000)
    calls = "feature('book_state:mid', venue, symbol, ts, max_age := '30s') as mid"
    calls += ", feature_age('book_state:mid', venue, symbol, ts, max_age := '30s') as mid__age"
    expected = store.get_features(asked, ["book_state:mid"], max_age="30s", with_age=True)
    seconds = pl.col("mid__age").dt.total_microseconds() / 1e6
    assert_frame_equal(
        store.sql(f"select *, {calls} from asked", asked=asked), expected.with_columns(seconds)
    )
    assert (
        store.sql("select feature('bars_1m:close', ?, ?, '2025-01-30 00:05Z')", [VENUE, SYMBOL]).item()
        == 300_004
    )
    for call, message in (
        ("'forward_1m:return_1m', venue, symbol, ts", "is a label"),
        ("'book_state:mid', venue, symbol, ts::timestamp", "zone"),
    ):
        with pytest.raises(DepthstoreError, match=message):
            store.sql(f"select feature({call}) from asked", asked=asked)


@pytest.mark.parametrize("zone", ["UTC", "Asia/Tokyo", None])
def test_sql_rounds_nanoseconds_down(built_once, zone):
    store = FeatureStore(built_once.address)
    known = store.sql("select epoch_us(available_at) from books order by 1 limit 1 offset 5").item()
    ts = pl.Series([1000 * known - 1, 1000 * known]).cast(pl.Datetime("ns", "UTC"))
    asked = requests("01-30T00:00", "01-30T00:00").with_columns(ts=ts)
    expected = store.get_features(asked, ["book_state:mid"])["mid"].to_list()
    call = "select feature('book_state:mid', venue, symbol, {}) from asked"
    asked = asked.with_columns(ts=ts.dt.convert_time_zone(zone) if zone else ts.dt.replace_time_zone(None))
    if zone is None:
        with pytest.raises(DepthstoreError, match="write ts::timestamptz_ns"):
            store.sql(call.format("ts"), asked=asked)
    found = store.sql(call.format("ts" if zone else "ts::timestamptz_ns"), asked=asked)
    assert found.to_series().to_list() == expected == [300_004, 300_005]


def test_sql_calls_that_are_read_together_keep_their_own_names_keys_and_limits(built_once):
    store = FeatureStore(built_once.address)
    asked = random_requests(5_000).with_row_index("n")
    names = ["book_state:mid", "book_state:rel_spread", "bars_1m:close"]
    expected = store.get_features(asked, names)
    rows = store.sql(
        """select feature('book_state:rel_spread', venue, symbol, ts) as rel_spread,
        feature('book_state@1:mid', venue, symbol, ts) as mid,
        feature('bars_1m:close', venue, symbol, ts) as close,
        feature('book_state:mid', venue, symbol, if(n % 3 = 0, null, ts)) as holed,
        feature('book_state:mid', venue, symbol, ts, max_age := '0s') as fresh,
        feature(if(n % 2 = 0, 'book_state:mid', 'bars_1m:close'), venue, symbol, ts) as chosen,
        case when n % 2 = 0 then feature('book_state:mid', venue, symbol, ts)
            else feature('book_state:rel_spread', venue, symbol, ts) end as branch,
        feature(null, venue, symbol, ts) as nothing
        from asked order by n""",
        asked=asked,
    )
    even = pl.when(pl.col("n") % 2 == 0).then("mid")
    expected = expected.with_columns(
        holed=pl.when(pl.col("n") % 3 != 0).then("mid"),
        fresh=store.get_features(asked, names[:1], max_age="0s")["mid"],
        chosen=even.otherwise("close"),
        branch=even.otherwise("rel_spread"),
        nothing=pl.lit(None, pl.Float64),
    )
    assert expected["mid"].count() > expected["fresh"].count()
    assert_frame_equal(rows, expected[rows.columns])


def test_a_training_job_needs_neither_heavy_imports_nor_the_users_module(built):
    declare(built, one_line_view("MID"))
    build_views(built, "mine")
    (built.storage.workspace.parent / "views.py").unlink()
    script = f"""
import sys, depthstore
assert "polars" not in sys.modules
rows = depthstore.FeatureStore({built.address!r}).training_set(["mine"], ["forward_1m"], every="6h").frame
rows = rows.filter(rows["ts"].dt.hour() == 6)
print(rows["x"][0], {{"dagster", "great_expectations", "numba", "lightgbm"}} & set(sys.modules))
"""
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
        == "300359.0 set()\n"
    )
