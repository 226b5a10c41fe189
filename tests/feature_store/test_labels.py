"""Labels to order, against a walk through the file's rows in exact arithmetic."""

import shutil
from bisect import bisect_left, bisect_right
from dataclasses import replace
from datetime import timedelta
from fractions import Fraction
from functools import partial

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from depthstore import DepthstoreError, FeatureStore
from depthstore.feature_store.audit.experiments import changes_in_pieces, sees_the_future
from depthstore.feature_store.audit.probe import scenes
from depthstore.labels import Markout, PassiveFill, PassiveMarkout, Return, TripleBarrier
from depthstore.lake import Lake
from depthstore.times import MILLISECOND, SECOND, duration
from tests import streams
from tests.feature_store import lakes
from tests.feature_store.markets import FIRST, HOLE, LAST, LATENCY, ONE, requests_at, stamps

LABELS = [
    Return("500ms"),
    Return("7s", side="sell", latency="130ms", fee_bps=1.5, unit="bps"),
    Return("1s", start="last_book", unit="price"),
    Markout("500ms", side="buy", latency="5ms", fee_bps=2),
    Markout("2s", side="sell", exit="touch", fee_bps=-0.5),
    TripleBarrier("4s", profit_bps=4, loss_bps=3),
    TripleBarrier("20s", profit_bps=6, loss_bps=12, side="sell", latency="40ms", fee_bps=2),
    TripleBarrier("3s", profit_bps=3, loss_bps=3, start="last_book"),
    PassiveFill("1s", latency="20ms"),
    PassiveMarkout("1s", patience="3s", fee_bps=-1),
    PassiveMarkout("700ms", side="sell", latency="250ms"),
]
each_label = pytest.mark.parametrize("label", LABELS, ids=lambda label: label.column)


def plain_label(label, ts, bids, asks, time):
    """Its value, start and end, or None. The lists are of one unbroken run of books; a crossed book has no prices."""
    horizon, sign, fee = duration(label.horizon), 1 if label.side == "buy" else -1, Fraction(label.fee_bps)
    own, opposite = (bids, asks) if sign > 0 else (asks, bids)
    wait = duration(label.patience) if isinstance(label, PassiveMarkout) else horizon
    if label.start == "last_book":
        entry, leave = (bisect_right(ts, each - LATENCY) - 1 for each in (time, time + horizon))
        ends, known_at = time + horizon <= ts[-1] + LATENCY, time + horizon
    else:
        entry = bisect_left(ts, time + duration(label.latency))
        if entry == len(ts):
            return None
        leave = bisect_left(ts, ts[entry] + wait)
        ends, leave = leave < len(ts), min(leave, len(ts) - 1)
        known_at = ts[leave] + LATENCY
    if bids[entry] is None:
        return None

    def mid(row):
        return (bids[row] + asks[row]) / 2

    def gain(opening, closing):
        return sign * (closing - opening) / mid(entry) * 10_000 - fee

    if isinstance(label, Return | Markout):
        if not ends or bids[leave] is None:
            return None
        if isinstance(label, Markout):
            return (
                gain(opposite[entry], mid(leave) if label.exit == "mid" else own[leave]),
                ts[entry],
                known_at,
            )
        scale = {"bps": 1, "fraction": Fraction(1, 10_000), "price": mid(entry) / 10_000}[label.unit]
        return gain(mid(entry), mid(leave)) * scale, ts[entry], known_at
    for row in range(entry + 1, leave + 1):
        if bids[row] is None:
            return None
        if isinstance(label, TripleBarrier):
            if not -label.loss_bps < (net := gain(mid(entry), mid(row))) < label.profit_bps:
                return 1 if net > 0 else -1, ts[entry], ts[row] + LATENCY
        elif sign * opposite[row] <= sign * own[entry]:
            if isinstance(label, PassiveFill):
                return 1, ts[entry], ts[row] + LATENCY
            marked = bisect_left(ts, ts[row] + horizon)
            if marked == len(ts) or bids[marked] is None:
                return None
            return gain(own[entry], mid(marked)), ts[entry], ts[marked] + LATENCY
    return (0, ts[entry], known_at) if ends else None


def runs_of(books):
    """Times, bids and asks, before the hole and after it."""
    for run in books.with_columns(late=pl.col("timestamp") > HOLE[0]).partition_by("late"):
        quotes = [
            (Fraction(str(bid)), Fraction(str(ask))) if bid < ask else (None, None)
            for bid, ask in run.select("bid_price_1", "ask_price_1").rows()
        ]
        yield run["timestamp"].to_list(), *zip(*quotes, strict=True)


@each_label
def test_it_equals_a_plain_reference(market, label):
    random, runs = np.random.default_rng(0), list(runs_of(market.books))
    on_books = market.books["timestamp"].to_numpy()[5::17]
    times = np.concatenate(
        [random.integers(FIRST - SECOND, LAST + 9 * SECOND, 900), on_books, on_books + LATENCY]
    )
    data = market.store.training_set(
        ["book_state:mid"], [label], requests=requests_at(times), keep_unlabelled=True
    )
    ends = (stamps(data.frame, name) for name in ("label_start_at", "label_available_at"))
    for time, value, *span in zip(times.tolist(), data.frame[label.column], *ends, strict=True):
        begun = [run for run in runs if run[0][0] + LATENCY <= time]
        expected = plain_label(label, *begun[-1], time) if begun else None
        if expected is None:
            assert value is None, time
        else:
            assert (value, *span) == (pytest.approx(float(expected[0]), abs=1e-10), *expected[1:]), time
    values = data.frame[label.column]
    assert 100 < values.null_count() < 400 and values.drop_nulls().n_unique() >= 2


@each_label
def test_it_passes_the_audit(label):
    view, random = label.view(), np.random.default_rng(0)
    frames, span = next(scenes(view, {}))
    assert sees_the_future(view, frames, span, random, 5) is None
    assert changes_in_pieces(view, frames, span, random, 4) is None


def test_the_forward_views_are_these_labels(market):
    labels = [Return("1s"), Markout("1s"), Markout("1s", side="sell")]
    ordered, built_in = (
        market.store.training_set(["book_state:mid"], each, every="130ms")
        for each in (labels, ["forward_1s"])
    )
    assert ordered.label_names == ["return_1s", "markout_1s", "sell_markout_1s"] and len(ordered) > 3_000
    assert ordered.frame.rows() == built_in.frame.rows()


def test_a_quiet_stream_is_its_own_base_and_a_lost_message_nulls_the_label(tmp_path):
    def quotes(number, ms, bid):
        levels = [(bid - k, 1) for k in range(5)], [(bid + 2 + k, 1) for k in range(5)]
        return streams.bybit("snapshot", number, streams.NOON + ms, *levels, cts=streams.NOON + ms)

    messages = [quotes(100 + n, 100 * n, 99) for n in range(20)]
    messages += [quotes(120 + n, 30_000 + 100 * n, 109) for n in range(20)]
    messages += [streams.bybit("delta", 150, streams.NOON + 32_000, [(109, 2)])]
    messages += [quotes(151 + n, 32_100 + 100 * n, 119) for n in range(20)]
    lake = lakes.take(Lake.create(tmp_path / "lake"), streams.write(tmp_path / "books.jsonl", messages))
    lakes.build_views(lake, "book_state")
    times = (streams.NOON + np.array([10_000, 29_550, 31_500])) * MILLISECOND
    asked = requests_at(times).with_columns(venue=pl.lit(lakes.VENUE))
    labels = [
        Return("1s", unit="price"),
        TripleBarrier("1s", profit_bps=5, loss_bps=5),
        PassiveFill("1s", side="sell"),
    ]
    data = FeatureStore(lake.address).training_set(
        ["book_state:mid"], labels, requests=asked, keep_unlabelled=True
    )
    assert data.frame.select(data.label_names).rows() == [(0, 0, 0), (10, 1, 1), (None, None, None)]
    assert stamps(data.frame, "label_start_at")[:2] == times[:2].tolist()


def test_a_label_is_null_where_the_touch_is_not_proven(tmp_path):
    """From 2 s the bids of the partial snapshot are gone, and nothing shows that 90 is the best."""
    noon, messages = streams.NOON, []
    messages.append(streams.rest(10, noon, [(100, 1), (99, 1)], [(101, 1), (102, 1)]))
    for n in range(1, 40):
        bids = [(100, 0), (99, 0), (90, 1)] if n == 20 else []
        messages.append(streams.diff(10 + n, 10 + n, noon + 100 * n, bids, [(101, n)]))
    path = streams.write(tmp_path / "books.jsonl", messages)
    lake = lakes.take(Lake.create(tmp_path / "lake"), path, venue="binance-spot")
    lakes.build_views(lake, "book_state")
    asked = requests_at((noon + np.array([450, 1_750])) * MILLISECOND).with_columns(
        venue=pl.lit("binance-spot")
    )
    labels = [Return("500ms"), TripleBarrier("500ms", profit_bps=5, loss_bps=5), PassiveMarkout("500ms")]
    data = FeatureStore(lake.address).training_set(
        ["book_state:mid"], labels, requests=asked, keep_unlabelled=True
    )
    assert data.frame.select(data.label_names).rows() == [(0, 0, 0), (None, None, None)]


def test_the_last_book_is_a_start_only_for_features_of_the_instruments_own_books(market):
    label = Return("1s", start="last_book")
    assert len(market.store.training_set(["book_state", "bars_1s"], [label], every="10s", instruments=ONE))
    with pytest.raises(DepthstoreError, match="volume can be fresher"):
        market.store.training_set(["book_state", "trade_flow_1s:volume"], [label], every="10s")
    with pytest.raises(DepthstoreError, match="signal can be fresher"):
        market.store.training_set(["signal"], [label], requests=requests_at([LAST]).with_columns(signal=1))


def test_the_last_book_is_no_start_for_a_view_of_another_instrument_or_one_that_reads_it(market, tmp_path):
    source = """
        from depthstore import Input

        @feature_view(version=1, inputs={"books": Input("books", symbol="XYZUSDT"), "own": Input("book_state")})
        def leader(books, own):
            return books.select("available_at", leader_mid=MID)

        @feature_view(version=1, inputs=["leader"])
        def doubled(leader):
            return leader.select("available_at", twice=2 * pl.col("leader_mid"))
    """
    lake = lakes.declare(Lake(shutil.copytree(market.store.address, tmp_path / "lake")), source)
    lakes.build_views(lake, "doubled")
    for feature in ("leader", "doubled"):
        read = partial(FeatureStore(lake.address).training_set, [feature], every="10s", instruments=ONE)
        assert np.isfinite(read([Return("1s")]).X).any()
        with pytest.raises(DepthstoreError, match="can be fresher"):
            read([Return("1s", start="last_book")])


def test_a_short_label_is_refused_on_minute_snapshots(built_once):
    store = FeatureStore(built_once.address)
    for label in (Return("10s"), PassiveMarkout("5m", patience="10s")):
        with pytest.raises(DepthstoreError, match="a minute or more apart"):
            store.training_set(["book_state:mid"], [label], every="1h")
    data = store.training_set(
        ["book_state:mid"], Return("2d", unit="price"), requests=lakes.requests("01-30T10:00")
    )
    assert data.y.tolist() == [10_600 - 300_600]


def test_labels_are_named_versioned_and_saved(market):
    labels = [
        Markout(timedelta(seconds=0.5)),
        "forward_1s:return_1s",
        Markout("500ms", fee_bps=2),
        Return("1s"),
    ]
    data = market.store.training_set(["book_state:mid"], [*labels, Return("2s", name="mine")], every="20s")
    assert data.label_names == ["markout_500ms", "return_1s", "markout_500ms_2", "return_1s_2", "mine"]
    assert data.manifest.labels[1:3] == [
        "forward_1s@1:return_1s",
        "markout@1(horizon=500ms, side=buy, latency=0s, fee_bps=2.0, start=next_book, exit=mid)",
    ]
    data.save("to order")
    again = market.store.load_training_set("to order")
    assert_frame_equal(again.frame, data.frame, check_exact=True)
    assert again.manifest == data.manifest
    with pytest.raises(DepthstoreError, match="Another column is called mid"):
        market.store.training_set(["book_state:mid"], [Return("1s", name="mid")], every="20s")


@pytest.mark.parametrize(
    ("label", "change", "problem"),
    [
        (LABELS[0], {"horizon": "0s"}, "horizon must be above 0s"),
        (LABELS[0], {"horizon": 5}, "horizon must be a duration"),
        (LABELS[0], {"horizon": "93d"}, "at most 92d"),
        (LABELS[0], {"latency": timedelta(seconds=-1)}, "latency must not be negative"),
        (LABELS[0], {"latency": "1ms", "start": "last_book"}, "latency must be 0s"),
        (LABELS[0], {"fee_bps": float("nan")}, "fee_bps must be a finite number"),
        (LABELS[0], {"name": "ts"}, "name must not be"),
        (LABELS[3], {"side": "long"}, "side must be 'buy' or 'sell'; got 'long'"),
        (LABELS[5], {"loss_bps": -3}, "loss_bps must be above 0"),
        (LABELS[5], {"fee_bps": 3}, "alone reaches a barrier"),
        (LABELS[10], {"start": "last_book", "latency": "0s"}, "start must be 'next_book'"),
    ],
)
def test_bad_parameters_are_named(label, change, problem):
    with pytest.raises(DepthstoreError, match=problem):
        replace(label, **change)
