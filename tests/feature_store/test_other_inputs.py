"""Views that read other instruments, other venues and series."""

import polars as pl
import pytest
from polars.testing import assert_series_equal

from depthstore import DepthstoreError, FeatureStore, Input, feature_view
from depthstore.lake import Day
from depthstore.operations.discovery import graph_of
from depthstore.times import MINUTE
from tests.deriving import give_verdicts, left_to_do
from tests.feature_store.lakes import (
    DATES,
    DAYS,
    SYMBOL,
    VENUE,
    build_views,
    minute_file,
    one_line_view,
    requests,
    take,
)
from tests.feature_store.lakes import declare as declare_plain
from tests.streams import MIDNIGHT, bybit, write

LEADER = "BTCUSDT"
JOIN = """
@feature_view(
    version=1,
    inputs={"own": Input("book_state", ["mid"]), "leader": Input("book_state", ["mid"], symbol="BTCUSDT")},
    lookback="10m",
    instruments=["* ABCUSDT"],
    handles_gaps=True,
)
def lead(own, leader, as_of):
    return as_of(own, "leader").select("available_at", "leader_mid")
"""
COUNT = """
@feature_view(version=1, inputs={"books": [], "other": Input("books", [], symbol="BTCUSDT")}, lookback="5m")
def busy(own, other):
    times = other["available_at"]
    since = own["available_at"].dt.offset_by("-5m")
    return own.select("available_at", n=times.search_sorted(own["available_at"]) - times.search_sorted(since))
"""


def declare(lake, source, settings=""):
    return declare_plain(lake, f"from depthstore import Input\n{source}", settings)


def leader_file(lake, on, shift=0.5):
    """Polled 20 s after the minute, with a hole from 10:00 to 10:30."""
    path = minute_file(lake, on, shift, LEADER)
    rows = pl.read_parquet(path).filter(~pl.int_range(1440).is_between(600, 629))
    rows.with_columns(pl.col("timestamp") + MINUTE // 3).write_parquet(path)
    return path


@pytest.fixture
def pair(lake):
    return take(lake, *(make(lake, on) for on in DATES[:3] for make in (minute_file, leader_file)))


def assert_joined_as_the_store_reads(lake):
    store = FeatureStore(lake.address)
    rows = store.sql("from features.lead order by available_at")
    read = store.get_features(requests(*rows["available_at"], symbol=LEADER), ["book_state:mid"])
    assert_series_equal(rows["leader_mid"], read["mid"], check_names=False)
    return rows


def test_the_join_goes_by_age_and_held_back_days(pair):
    give_verdicts(pair, hold=[Day(VENUE, LEADER, DATES[1])])
    assert build_views(declare(pair, JOIN), "lead") == {"lead@1": DAYS[:3]}
    mids = assert_joined_as_the_store_reads(pair)["leader_mid"]
    assert mids[599:603].to_list() == [300_598.5, 300_599.5, 300_599.5, None]
    assert mids[1440 : 2 * 1440 + 1].count() == 0 and mids[2 * 1440 + 1] == 10_000.5


def test_the_join_and_a_read_stop_at_a_gap_in_the_other_stream(lake, tmp_path):
    def stream(symbol, step, lost=()):
        kinds = {
            i: "snapshot" if i in (0, 12, 32) else "delta" for i in range(60_000 // step + 1) if i not in lost
        }
        messages = [
            bybit(kind, 9 + i, MIDNIGHT - 30_000 + i * step, [(99, i + 1)], [(101, 1)])
            for i, kind in kinds.items()
        ]
        for each in messages:
            each["topic"], each["data"]["s"] = f"orderbook.200.{symbol}", symbol
        return write(tmp_path / f"{symbol}.jsonl", messages)

    take(lake, stream(SYMBOL, 330), stream(LEADER, 1_000, lost=[10, 11, 29, 30]))
    build_views(declare(lake, JOIN), "lead")
    # Three seconds and, across midnight, four.
    assert assert_joined_as_the_store_reads(lake)["leader_mid"].null_count() == 21
    asked = requests("01-31T23:59:39.0005", "01-31T23:59:39.002")
    assert FeatureStore(lake.address).get_features(asked, ["lead"])["leader_mid"].to_list() == [100, None]


def test_a_window_in_which_the_other_feed_lost_data_is_null_and_not_zero(pair):
    give_verdicts(pair, hold=[Day(VENUE, LEADER, DATES[1])])
    build_views(declare(pair, COUNT), "busy")
    times = (
        "01-30T00:03",
        "01-30T09:00",
        "01-30T10:20",
        "01-30T10:33",
        "01-30T10:37",
        "01-31T12:00",
        "02-01T00:03",
    )
    counts = FeatureStore(pair.address).get_features(requests(*times), ["busy"])["n"]
    assert counts.to_list() == [None, 5, None, None, 5, None, None]


def test_a_correction_or_a_verdict_of_the_other_instrument_makes_it_stale(pair):
    build_views(lake := declare(pair, JOIN), "lead")
    take(lake, leader_file(lake, DATES[2], shift=7.5))
    give_verdicts(lake)
    store, asked = FeatureStore(lake.address), requests("02-01T12:00:30")
    with pytest.raises(DepthstoreError, match="stale"):
        store.get_features(asked, ["lead"])
    # The day before has the next day's books as evidence of its last seconds.
    assert build_views(lake, "lead") == {"lead@1": DAYS[1:3]}
    assert FeatureStore(lake.address).get_features(asked, ["lead"])["leader_mid"][0] == 10_726.5
    give_verdicts(lake, hold=[Day(VENUE, LEADER, DATES[0])])
    assert DAYS[0] in left_to_do(lake, "lead")["lead@1"]


def test_the_audit_cuts_the_other_instrument_too(pair):
    leaky = JOIN.replace(
        'as_of(own, "leader")', 'as_of(own, "leader", leader.with_columns(pl.col("mid").shift(-1)))'
    )
    assert "sees the future" in build_views(declare(pair, leaky), "lead", audit=True)["lead@1"]


def test_instruments_can_change_without_a_version_but_an_input_cannot(pair):
    build_views(declare(pair, JOIN), "lead")
    assert (
        FeatureStore(pair.address).get_features(requests("01-30T12:00", symbol=LEADER), ["lead"])[0, -1]
        is None
    )
    wider = JOIN.replace("* ABCUSDT", "bybit-linear *")
    assert {day.symbol for day in build_views(declare(pair, wider), "lead")["lead@1"]} == {LEADER}
    with pytest.raises(DepthstoreError, match="Raise its version"):
        build_views(declare(pair, wider.replace(LEADER, SYMBOL)), "lead")


@pytest.mark.parametrize(("right", "wrong"), [(LEADER, "BTCUSD"), ("* ABCUSDT", "bybit ABCUSDT")])
def test_a_misspelt_instrument_is_an_error(pair, right, wrong):
    with pytest.raises(DepthstoreError, match=f"{wrong}, which the lake does not have.*bybit-linear BTCUSDT"):
        build_views(declare(pair, JOIN.replace(right, wrong)), "lead")


def test_a_view_of_the_user_keeps_a_name_that_a_built_in_one_has_since_taken(own):
    build_views(declare(own, one_line_view("MID", name="zscore")), "zscore")
    assert FeatureStore(own.address).get_features(requests("01-30T00:05:30"), ["zscore"])["x"][0] == 300_005


def test_a_view_on_request_is_built_when_it_is_named_or_read(lake):
    def assets(source, settings=""):
        return {name for each in graph_of(declare(lake, source, settings)).order for name in each.assets}

    reader = JOIN.replace('Input("book_state", ["mid"]), "leader"', 'Input("level_flow"), "leader"')
    assert "level_flow" not in assets(JOIN)
    assert "level_flow" in assets(JOIN, 'include = ["level_flow"]') and "level_flow" in assets(reader)
    with pytest.raises(DepthstoreError, match="include names 'level_flo'"):
        assets(JOIN, 'include = ["level_flo"]')


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda: {"inputs": [Input("books")]}, "needs a name"),
        (lambda: {"inputs": {"a": Input("books", symbol=["A"])}}, "symbol must be a name"),
        (lambda: {"inputs": {"a": Input("calendar", symbol="A")}}, "the same for all instruments"),
        (lambda: {"inputs": {"a": Input("books", lookback="100d")}}, "from 0s to 92d"),
        (lambda: {"inputs": {"a": Input("books", lookback="1s", max_age="2s")}}, "max_age must be"),
        (lambda: {"inputs": ["books"], "instruments": ["BTCUSDT"]}, "a venue and a symbol"),
    ],
)
def test_mistakes_in_a_declaration(options, message):
    with pytest.raises(DepthstoreError, match=message):
        feature_view("mine", version=1, **options())(lambda a: a)
