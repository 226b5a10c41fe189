"""`features.<view>(requests)` in a plain DuckDB client gives what `get_features` does."""

import shutil
import subprocess
import sys
from datetime import date

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from depthstore import DepthstoreError, FeatureStore
from depthstore.ingest.frames import ingest_series
from depthstore.lake import Lake
from depthstore.lake.catalog import write_catalog
from depthstore.operations.discovery import graph_of
from depthstore.times import DAY, HOUR, MINUTE, SECOND, midnight
from tests.deriving import derive, give_verdicts
from tests.feature_store.lakes import build_views, declare
from tests.ingest.test_series import force_order
from tests.operations.lakes import OFFLINE, through_catalog
from tests.quality.days import add, day, minute_books, minute_trades, take
from tests.streams import MIDNIGHT, diff, load, random_bybit, rest, write

DATES = [date(2025, 1, 29), date(2025, 1, 30), date(2025, 1, 31), date(2025, 2, 1)]
POLLED, STREAMED = "A'B", "ABCUSDT"
VIEWS = ["book_state", "bars_1m", "trade_flow", "release_clock", "last_trade", "patient", "beside"]
OWN_VIEWS = """
from depthstore import Input

@feature_view(version=1, inputs=["trades"])
def last_trade(trades):
    return trades.select("available_at", "side", t="price", age="size")

@feature_view(version=1, inputs=["books"], max_age="30h")
def patient(books):
    return books.select("available_at", best="bid_price_1")

@feature_view(version=1, inputs={"books": None, "other": Input("trades", symbol="A'B")}, handles_gaps=True)
def beside(books, other):
    return books.select("available_at", best="bid_price_1")
"""
SERIES = {
    "funding": "mark_price",
    "open_interest": "open_interest",
    "liquidations": "size",
    "quotes": "bid_price",
    "mood": "mood",
}
"""Each with a column that all its rows have."""
VIEW_OF_A_SERIES = """
@feature_view(version=1, inputs=["series.{name}"], handles_gaps=True)
def last_{name}({name}):
    return {name}.select("available_at", value="{column}")
"""
SERIES_VIEWS = ["funding", "open_interest", "liquidation_flow", *(f"last_{name}" for name in SERIES)]


def untidy_times(rng, on):
    """Runs of one pace, from a second to minutes, with holes between them."""
    steps = [
        rng.choice([1, 4, 60, 200]) * SECOND * rng.uniform(0.7, 1.3, rng.integers(2, 40)) for _ in range(60)
    ]
    steps = np.concatenate([np.append(each, rng.choice([1, 20]) * MINUTE) for each in steps])
    times = np.cumsum(steps).astype(np.int64)
    return midnight(on) + times[times < DAY - 2_000]


@pytest.fixture(scope="module")
def built_once(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("macro"), np.random.default_rng(4)
    lake, files = declare(Lake.create(folder / "lake"), OWN_VIEWS), []
    for number, on in enumerate(DATES):
        books, trades = untidy_times(rng, on)[:1440], untidy_times(rng, on)[:1440]
        ids = 100_000 * number + np.cumsum(rng.choice([1, 9], len(trades), p=[0.98, 0.02]))
        books = minute_books(on, rows=len(books)).with_columns(timestamp=books)
        trades = minute_trades(on)[: len(ids)].with_columns(timestamp=trades, id=ids, price=ids * 1.0)
        files += [add(lake, f"books{on}", POLLED, books), add(lake, f"trades{on}", POLLED, trades)]
    messages = random_bybit(1, 900, MIDNIGHT - 40_000)
    for each in messages:
        each["ts"] = each["cts"] = each["ts"] // 300 * 300
    files.append(write(folder / "stream.jsonl", [each for i, each in enumerate(messages) if i % 130 != 7]))
    files.append(folder / "calendar.csv")
    files[-1].write_text("time,country,name\n2025-01-29T13:30:00Z,US,CPI\n2025-02-01T13:30:00Z,US,GDP\n")
    lake = take(lake, *files)
    give_verdicts(lake, hold=[day(POLLED, DATES[1])])
    derive(lake, "trade_gaps")
    build_views(lake, *VIEWS)
    write_catalog(lake)
    return lake


@pytest.fixture(scope="module")
def with_series(tmp_path_factory):
    """A lake and its requests. One instrument has only series, and another a recording that lost frames."""
    folder, rng = tmp_path_factory.mktemp("series"), np.random.default_rng(6)
    views = (VIEW_OF_A_SERIES.format(name=name, column=column) for name, column in SERIES.items())
    lake = Lake.create(folder / "lake")
    for name, column in SERIES.items():
        # The later days have steps of hours, so that the pace rests on few of them.
        slow = midnight(DATES[1]) + np.cumsum(rng.exponential(1.5 * HOUR, 40) * rng.choice([0.1, 1, 4], 40))
        times = np.append(untidy_times(rng, DATES[0]), slow.astype(np.int64) // SECOND * SECOND)
        rows = pl.DataFrame(
            {"ts": pl.Series(times).cast(pl.Datetime("us", "UTC")), column: 1 + rng.random(len(times))}
        )
        more = {
            "funding": {
                "predicted_rate": 1e-4,
                "funding_at": pl.col("ts").dt.truncate("8h").dt.offset_by("8h"),
            },
            "liquidations": {"side": pl.lit("buy"), "price": 9.0},
            "quotes": {"ask_price": 3.0},
        }
        frames = {"rows": rows.with_columns(**more.get(name, {}))}
        if name == "funding":
            settled = rows.filter(rng.random(len(times)) < np.where(times < slow[0], 0.01, 0.5))
            frames["settled"] = settled.with_columns(
                pl.col("ts").dt.truncate("1s"),
                settled_rate=2e-4,
                interval_hours=pl.Series(
                    rng.choice([np.nan, np.nan, 1, 12], settled.height), nan_to_null=True
                ),
            )
        for source, frame in frames.items():
            ingest_series(lake.address, name, frame, source=source, venue="kraken", symbol=POLLED, delay="3s")
    recording = [
        rest(10, MIDNIGHT, [(9, 1)], [(11, 1)]),
        diff(10, 12, MIDNIGHT + 100, [(9, 2)], pu=9),
        (MIDNIGHT + 1_005, force_order(MIDNIGHT + 1_000)),
        diff(13, 14, MIDNIGHT + 2_000, [(9, 3)], pu=12),
        diff(20, 21, MIDNIGHT + 3_000, [(9, 4)], pu=19),
    ]
    load(lake, write(folder / "recording.jsonl", recording))
    lake = declare(lake, "".join(views))
    build_views(give_verdicts(lake), *SERIES_VIEWS)
    write_catalog(lake)
    return lake, requests_around(lake, *(f"series.{name}" for name in SERIES))


@pytest.fixture(scope="module")
def requests(built_once):
    return requests_around(built_once, "books", "trades")


def requests_around(lake, *tables):
    """At and around rows of these tables, and anywhere."""
    rng = np.random.default_rng(5)
    together = " union all ".join(
        f"select venue, symbol, epoch_us(available_at) as ts from {name}" for name in tables
    )
    rows = FeatureStore(lake.address).sql(f"{together} order by all")
    offsets = [-1, 0, 1, 5 * SECOND, 5 * SECOND + 1, 9 * SECOND, 2 * MINUTE, 7 * MINUTE, 3 * HOUR]
    near = rows.sample(6_000, seed=1, with_replacement=True).with_columns(
        pl.col("ts") + rng.choice(offsets, 6_000)
    )
    anywhere = near[:2_000].with_columns(ts=midnight(DATES[0]) + rng.integers(-HOUR, 6 * DAY, 2_000))
    return pl.concat([near, anywhere]).with_columns(
        pl.col("ts").cast(pl.Datetime("us", "UTC")), is_good=pl.lit("x")
    )


def through_client(lake, query, requests):
    with duckdb.connect(f"{lake.address}/catalog.duckdb", read_only=True, config=OFFLINE) as client:
        client.execute("set TimeZone = 'Asia/Tokyo'")
        client.register("requests", requests.to_arrow())
        return client.sql(query).pl().with_columns(pl.col(pl.Datetime).dt.convert_time_zone("UTC"))


@pytest.mark.parametrize("max_age", [None, "90s", "2d"])
@pytest.mark.parametrize("view", VIEWS)
def test_it_equals_get_features(built_once, requests, view, max_age):
    assert_equals_get_features(built_once, requests, view, max_age)


@pytest.mark.parametrize("view", SERIES_VIEWS)
def test_it_equals_get_features_for_views_of_series(with_series, view):
    assert_equals_get_features(*with_series, view)


def test_no_liquidation_is_served_across_lost_frames(with_series):
    lake, requests = with_series
    asked = requests[:2].with_columns(
        venue=pl.lit("binance-usdm"),
        symbol=pl.lit(STREAMED),
        ts=pl.Series([MIDNIGHT + 1_500, MIDNIGHT + 3_500]).cast(pl.Datetime("ms", "UTC")),
    )
    assert through_client(lake, "select value from features.last_liquidations(requests)", asked).rows() == [
        (3,),
        (None,),
    ]


def assert_equals_get_features(lake, requests, view, max_age=None):
    expected = FeatureStore(lake.address).get_features(requests, [view], max_age=max_age, with_age=True)
    ages = [name for name in expected.columns if name.endswith("__age")]
    expected = expected.drop(ages[1:]).rename({ages[0]: f"{view}__age"})
    limit = f", max_age := '{max_age}'" if max_age else ""
    query = f"select * replace (epoch_us({view}__age) as {view}__age) from features.{view}(requests{limit})"
    actual = through_client(lake, query, requests)
    assert_frame_equal(actual, expected.with_columns(pl.col(f"{view}__age").to_physical()), rel_tol=1e-12)
    assert 0 < expected[f"{view}__age"].null_count() < 0.97 * expected.height


def test_every_table_is_there_before_it_has_a_row(lake):
    write_catalog(lake)
    names = {table.name for each in graph_of(lake).order if "@" not in each.name for table in each.tables}
    query = " union all ".join(
        f"select count(*) from {name}" for name in sorted({*names, "leaky_views", "sources"})
    )
    assert len(names) > 30 and set(through_catalog(lake.address, query)) == {(0,)}
    code = f"import sys; from depthstore.cli import main; sys.argv[1:] = ['sql', {query!r}, '--lake', {lake.address!r}]"
    check = "import atexit; atexit.register(lambda: print({'polars', 'numba', 'scipy'} & set(sys.modules))); main()"
    assert subprocess.check_output([sys.executable, "-c", f"{code}; {check}"], text=True).endswith("set()\n")


def test_views_are_chained_and_our_own_sql_has_the_same_macros(built_once, requests):
    store = FeatureStore(built_once.address)
    query = """with with_books as (from features.book_state_v1(requests))
        select ts, mid, volume from features.trade_flow(with_books)"""
    expected = store.get_features(requests, ["book_state:mid", "trade_flow:volume"]).select(
        "ts", "mid", "volume"
    )
    assert_frame_equal(through_client(built_once, query, requests), expected)
    assert_frame_equal(store.sql(query, requests=requests), expected)
    ages = store.sql("from features.book_state(requests)", requests=requests)["book_state__age"]
    assert ages.equals(
        store.get_features(requests, ["book_state:mid"], with_age=True)["mid__age"], check_dtypes=True
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"symbol": pl.lit("ABCUSD")}, "never seen"),
        ({"ts": pl.col("ts").dt.replace_time_zone(None)}, "a zone"),
    ],
)
def test_mistakes_are_errors_and_not_nulls(built_once, requests, change, message):
    with pytest.raises(duckdb.Error, match=message):
        through_client(
            built_once, "select count(*) from features.book_state(requests)", requests.with_columns(**change)
        )


@pytest.mark.parametrize("on", [DATES[3], date(2025, 2, 9)], ids=["stale", "not built"])
def test_only_requests_that_need_an_unserved_day_raise(built_once, requests, tmp_path, on):
    lake = Lake(shutil.copytree(built_once.address, tmp_path / "lake"))
    write_catalog(give_verdicts(take(lake, add(lake, "new", POLLED, minute_books(on, depth=20)))))
    store, query = FeatureStore(lake.address), "select mid from features.book_state(requests)"
    earlier = requests.filter(pl.col("ts").dt.date() == DATES[0])
    assert_frame_equal(
        through_client(lake, query, earlier), store.get_features(earlier, ["book_state"]).select("mid")
    )
    asked = earlier.with_columns(pl.col("ts") + (on - DATES[0]))
    with pytest.raises(DepthstoreError):
        store.get_features(asked, ["book_state"])
    with pytest.raises(duckdb.Error, match=f"{on} is stale or not built"):
        through_client(lake, query, asked)
