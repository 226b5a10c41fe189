"""Nothing is served before it has passed, or after it has gone stale."""

import shutil
import signal
from datetime import date

import duckdb
import polars as pl
import pytest
from typer.testing import CliRunner

from depthstore import DepthstoreError, FeatureStore
from depthstore.cli import make_app
from depthstore.lake import Lake
from depthstore.market import verdicts
from depthstore.market.thresholds import QualitySettings
from tests.feature_store.lakes import declare, one_line_view
from tests.operations.lakes import through_catalog
from tests.operations.processes import Kill, run
from tests.quality.days import VENUE, add, changed, minute_books, minute_trades, with_settings

DATES = [date(2025, 1, number) for number in (10, 15, 20)]


def command(lake, *arguments):
    done = CliRunner().invoke(make_app(), [*map(str, arguments), "--lake", lake.address])
    assert done.exit_code == 0, done.exception
    return done.output


@pytest.fixture(scope="module")
def built_once(tmp_path_factory):
    lake = Lake.create(tmp_path_factory.mktemp("serving") / "lake")
    files = [add(lake, f"{symbol}{on}", symbol, minute_trades(on)) for on in DATES for symbol in "AB"]
    files += [add(lake, f"books{on}", "A", minute_books(on, depth=20)) for on in DATES]
    calendar = files[0].with_name("calendar.csv")
    calendar.write_text("time,country,name\n2025-01-15T13:30:00Z,US,GDP\n")
    command(with_settings(lake, "[build]\nworkers = 1"), "ingest", *files, calendar, "--venue", VENUE)
    command(lake, "build", "--select", "trade_flow,book_state,forward_5m,event_summaries")
    return lake


@pytest.fixture
def built(built_once, tmp_path):
    return Lake(shutil.copytree(built_once.address, tmp_path / "lake"))


@pytest.fixture(scope="module")
def corrected(built_once, tmp_path_factory):
    """Better files for the 15th have been ingested, and nothing has been built since."""
    lake = Lake(shutil.copytree(built_once.address, tmp_path_factory.mktemp("corrected") / "lake"))
    old = [f"{built_once.address}/../files/{name}{DATES[1]}.parquet" for name in ("A", "books")]
    trades = add(lake, "trades", "A", minute_trades(DATES[1]).with_columns(size=1000.0))
    # Its first book happened before midnight, and was received after it.
    books = minute_books(DATES[1], depth=20).with_columns(
        local_timestamp="timestamp", timestamp=pl.col("timestamp") - 500
    )
    command(lake, "forget", *old)
    command(lake, "ingest", trades, add(lake, "books", "A", books), "--venue", VENUE)
    return lake


def both_ways(lake, query):
    rows = FeatureStore(lake.address).sql(query).rows()
    assert through_catalog(lake.address, query) == rows
    return rows


@pytest.mark.parametrize(
    "query",
    [
        "select sum(volume) from features.trade_flow",
        "select count(*) from features.trade_flow_v1",
        "select count(*) from features.trade_flow where volume > 1e9",
        "select volume from features.trade_flow where symbol = 'A' and date = '2025-01-15'",
        "select volume from features.trade_flow where symbol = 'A' and date = '2025-01-16'",
        "select volume from features.trade_flow where ts = '2025-01-15 12:00:00.123456+00'",
        "select volume from features.trade_flow where available_at between '2025-01-14' and '2025-01-15 00:01:00+00'",
        "select volume from features.trade_flow where date = '2025-01-10' or symbol = 'A'",
        "select volume from trades t join features.trade_flow using (venue, symbol, date) where t.date = '2025-01-15'",
        "select mid from features.book_state where ts < '2025-01-15 00:00:00+00'",
        "select count(*) from labels.forward_5m where date = '2025-01-15'",
        "select count(*) from features.event_summaries where symbol = 'A'",
    ],
)
def test_a_query_that_touches_a_stale_day_raises(corrected, query):
    with pytest.raises(DepthstoreError, match=r"bybit-linear A 2025-01.* is stale.*depthstore build"):
        FeatureStore(corrected.address).sql(query)
    with pytest.raises(duckdb.Error, match="is stale"):
        through_catalog(corrected.address, query)


@pytest.mark.parametrize(
    "where",
    [
        "symbol = 'B'",
        "date = '2025-01-10'",
        "date not in ('2025-01-15', '2025-01-16')",
        "date = '2025-01-20' or symbol <> 'A'",
        "available_at < '2025-01-15 00:00:00+00'",
        "ts between '2025-01-20 01:00:00+00' and '2025-01-20 02:00:00+00' and volume > 0",
        "ts >= '2025-01-17 00:00:00+00' and symbol like 'A%'",
    ],
)
def test_queries_on_other_days_go_on_working(built_once, corrected, where):
    query = f"select count(*), sum(volume) from features.trade_flow where {where}"
    assert both_ways(corrected, query) == both_ways(built_once, query) != [(0, None)]


def test_a_stale_day_raises_until_its_own_view_is_built(corrected, tmp_path):
    lake = Lake(shutil.copytree(corrected.address, tmp_path / "lake"))
    query = "select sum(volume) from features.trade_flow where symbol = 'A' and date = '2025-01-15'"
    command(lake, "build", "--select", "held_back")
    with pytest.raises(duckdb.Error, match="is stale"):
        through_catalog(lake.address, query)
    command(lake, "build", "--select", "trade_flow")
    # The first minute is partial, and the second starts in a silence that no pace explains yet.
    assert both_ways(lake, query) == [(1437 * 1000,)]


def served(lake):
    store = FeatureStore(lake.address)
    asked = store.sql("select venue, symbol, available_at as ts from books order by all")
    command(lake, "catalog")
    rows = store.get_features(asked, ["book_state:mid", "trade_flow:volume"]).rows()
    return rows, both_ways(lake, "select count(*), sum(mid) from features.book_state")


@pytest.mark.parametrize(
    "setting",
    [
        "min_coverage = 0.5",
        "max_gap_seconds = 1",
        "max_still_seconds = 9000",
        "far_trade_bps = 0",
        "max_crossed_share = 0",
    ],
)
def test_a_bound_that_could_hold_no_day_back_takes_no_row_out_of_service(built, setting):
    before = served(built)
    assert served(lake := with_settings(built, f"[quality]\n{setting}")) == before
    assert "quality" in command(lake, "status")


def test_a_bound_that_would_hold_a_day_back_stops_it_at_once(lake):
    crossed = changed(minute_books(), [5], bid_price_1=2000.0)
    command(lake, "ingest", add(lake, "books", "A", crossed), "--venue", VENUE)
    command(lake, "build", "--select", "book_state")
    assert FeatureStore(lake.address).sql("from features.book_state").height == 1440
    with_settings(lake, "[quality]\nmax_crossed_share = 0")
    with pytest.raises(DepthstoreError, match="is stale"):
        FeatureStore(lake.address).sql("from features.book_state")


def test_a_release_that_adds_a_setting_leaves_everything_up_to_date(built, monkeypatch):
    class Later(QualitySettings):
        max_novelty: float = 1

    before = served(built), command(built, "status", "--show", "tables")
    monkeypatch.setattr(verdicts, "QualitySettings", Later)
    assert (served(built), command(built, "status", "--show", "tables")) == before


@pytest.mark.parametrize("commits", [1, 2, 3])
def test_a_leaky_view_is_never_committed_wherever_its_build_is_killed(built, commits):
    # It leaks on real days only, so it passes the probe.
    leak = one_line_view("pl.when(pl.col('source_id') == 'probe').then(MID).otherwise(MID.shift(-1))")
    lake = declare(built, leak, "[build]\nworkers = 1")
    killed = run("build", "--select=mine", "--lake", lake.address, kill=Kill("commit", commits))
    assert killed.code in (-signal.SIGKILL, 1)
    assert not lake.latest().files("features.mine_v1")
    again = run("build", "--select=mine", "--lake", lake.address)
    assert again.code == 1 and "mine@1 failed the leakage audit" in again.output
    assert not lake.latest().files("features.mine_v1")
