"""The small inputs beside the real files that the first release got wrong, each with its right result."""

from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from depthstore import FeatureStore
from depthstore.ingest.pipeline import ingest
from depthstore.market.verdicts import Verdicts
from tests.deriving import derive, give_verdicts, judge
from tests.streams import load, query

BYBIT = {"venue": "bybit-linear"}


@pytest.fixture
def faults(real):
    return real.parent / "faults"


def built(lake, paths, views, **options):
    load(lake, *paths, **options)
    derive(give_verdicts(lake), "trade_gaps", *views)
    return FeatureStore(lake.address)


def column(lake, sql):
    return query(lake, sql).to_series().to_list()


def test_a_snapshot_with_no_time_is_no_earlier_than_the_diffs_that_it_includes(lake, faults):
    load(lake, faults / "streams/snapshot_without_a_time.jsonl")
    assert min(column(lake, "select available_at from books")) > datetime(2025, 3, 3, 12, 0, 2, tzinfo=UTC)


@pytest.mark.parametrize("name", ["before_a_snapshot", "of_a_dated_future"])
def test_the_next_funding_time_is_no_clock(lake, faults, name):
    load(lake, faults / f"streams/mark_price_{name}.jsonl")
    assert column(lake, "select distinct update_id from books order by all") == list(range(10, 16))
    assert query(lake, "from gaps").is_empty()


def test_an_rpi_topic_is_passed_over(lake, faults):
    load(lake, faults / "streams/bybit_with_an_rpi_topic.jsonl", **BYBIT)
    assert query(lake, "select source_depth, bid_size_1 from books").rows() == [(50, 5)]


def test_repeats_keep_a_quiet_book_fresh(lake, faults):
    store = built(lake, [faults / "streams/bybit_level_1_repeats.jsonl"], ["book_state"], **BYBIT)
    assert values(store, "book_state:mid", datetime(2025, 3, 1, 12, tzinfo=UTC), range(1, 23)) == [100] * 22


def values(store, feature, start, seconds):
    ((venue, symbol),) = store.sql(
        "select distinct venue, symbol from books union select venue, symbol from trades"
    ).rows()
    times = [start + timedelta(seconds=each) for each in seconds]
    requests = pl.DataFrame({"venue": venue, "symbol": symbol, "ts": times})
    return store.get_features(requests, [feature])[:, -1].to_list()


def test_krakens_books_are_cut_to_their_depth(lake, faults):
    load(lake, faults / "streams/tardis_kraken_window.csv.gz")
    best = column(lake, "select bid_price_1 from books order by sequence")
    assert 99_005 not in best[-3:] and best[-1] == 98_519 and query(lake, "from gaps").is_empty()


def test_a_touch_outside_a_partial_snapshot_proves_nothing(lake, faults):
    load(lake, faults / "streams/tardis_partial_snapshot.csv")
    assert column(lake, "select proven_levels from books order by sequence")[-1] == 0


def test_the_deeper_feed_wins(lake, real, faults):
    depths = "select distinct source_depth from books"
    load(lake, faults / "streams/tardis_bybit_50_levels.csv.gz")
    assert column(lake, depths) == [50]
    load(lake, real / "bybit-linear/xrpusdt-ob500.data.zip", **BYBIT)
    assert column(lake, depths) == [500]


def test_a_spread_has_negative_prices_and_no_relative_features(lake, faults):
    store = built(lake, [faults / "streams/tardis_negative_prices.csv"], ["book_state"])
    assert store.sql("select bid_price_1, ask_price_1 from books").rows() == [(-12.5, 3)]
    assert store.sql("select rel_spread from features.book_state").rows() == [(None,)]


def test_a_hole_in_trade_ids_is_null_and_on_record(lake, faults):
    store = built(lake, [faults / "trades/hole_in_ids"], ["trade_flow"])
    ((start, end),) = store.sql("select start_at, end_at from trade_gaps where cause = 'skipped_ids'").rows()
    assert timedelta(minutes=8) <= end - start < timedelta(minutes=11)
    before, *inside = values(store, "trade_flow:volume", start, [-60, *range(90, 480, 60)])
    assert before > 0 and set(inside) == {None}


def test_coinbases_own_table_gives_the_makers_side(lake, faults):
    load(lake, faults / "trades/makers_side", venue="coinbase", symbol="AAA-USD")
    assert query(lake, "select side, count(*) from trades group by all order by all").rows() == [
        ("buy", 30),
        ("sell", 10),
    ]


@pytest.mark.parametrize(("name", "check"), [("all_sells", "one_sided_trades"), ("tiny_sizes", "tiny_sizes")])
def test_faulty_trades_are_held_back(lake, faults, name, check):
    load(lake, faults / "trades" / name)
    judge(lake)
    assert list(Verdicts.of(lake.latest()).held_back().values()) == [(check,)]


def test_each_venue_has_its_true_unit_or_none(lake, faults):
    load(lake, faults / "trades/tardis_units.csv.gz")
    units = query(lake, "select distinct size_unit, venue = 'bitnomial' from trades order by all").rows()
    assert units == [("base", False), (None, True)]


def test_the_root_member_counts(lake, faults):
    load(lake, faults / "trades/two_members")
    assert query(lake, "from trades").height == 3


def test_changes_with_a_flag_are_refused_by_name(lake, faults):
    (error,) = ingest(lake, [faults / "tables/changes_with_a_flag.csv"], venue="kraken", symbol="A").failed
    assert "a table of changes to a book" in error.problem
