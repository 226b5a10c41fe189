import numpy as np
import polars as pl
import pytest

from depthstore.lake import Day
from depthstore.market.schemas import books_table
from depthstore.models.direction.dataset import _read_books
from depthstore.models.direction.sampling import (
    STEP,
    Books,
    Reach,
    covering_times,
    sample_times,
    split_times,
    usable_spans,
)
from depthstore.times import DAY, SECOND, day_of
from tests.minute_lake import VENUE, put

REACH = Reach(2 * SECOND, SECOND)
STEPS_A_DAY = DAY // STEP


def books(ts, after_gap=(), unquoted=()):
    rows = np.arange(len(ts))
    bid = np.where(np.isin(rows, unquoted), np.nan, 1.0)
    return Books(ts, ts + 1000, np.isin(rows, after_gap), bid, bid + 1)


def test_no_row_reaches_across_a_gap_that_opens_and_closes_between_two_steps():
    ts = np.arange(3000) * 10_000
    assert usable_spans(books(ts, after_gap=[1504]), REACH).tolist() == [[21, 141], [171, 290]]


def test_a_silence_and_a_one_sided_book_break_a_run_too(lake):
    ts = np.arange(300) * STEP
    assert usable_spans(books(ts, unquoted=[150]), REACH).tolist() == [[21, 139], [172, 289]]
    ts[150:] += 6 * SECOND
    day, rows = Day(VENUE, "A", day_of(0)), pl.DataFrame({"ts": ts, "bid_price_1": 1.0, "ask_price_1": 2.0})
    stored = _read_books(put(lake, books_table(20), day, rows), day)
    assert usable_spans(stored, REACH).tolist() == [[21, 139], [231, 349]]


def test_a_slow_feed_is_told_from_a_quiet_market():
    assert books(np.arange(2000) * SECOND).too_slow
    assert not books(np.random.default_rng(0).geometric(0.12, 2000).cumsum() * STEP).too_slow


@pytest.mark.parametrize("rows", [7, 1000, 2500, 60_000, 10**6])
def test_sampled_times_are_distinct_usable_and_spread(rows):
    spans = np.array([[5, 900], [1000, 1001], [50_000, 400_000]])
    steps = sample_times(spans, rows) // STEP
    assert len(steps) == min(rows, 350_896)
    assert (np.diff(steps) > 0).all()
    assert np.isin(steps, np.concatenate([np.arange(*span) for span in spans])).all()
    assert steps.mean() == pytest.approx(225_000, rel=0.02)


def test_a_month_is_split_in_time_with_its_last_day_held_out():
    days = [np.array([[60, STEPS_A_DAY - 11]]) + day * STEPS_A_DAY for day in range(30)]
    train, test, last_day = split_times(days, 60_000, REACH.embargo).values()
    assert (len(train), len(last_day)) == (40_000, 10_000)
    assert 9_990 <= len(test) <= 10_000
    assert test[0] - train[-1] > REACH.embargo
    assert set(train // DAY) == set(range(24))
    assert set(test // DAY) == set(range(23, 29))
    assert set(last_day // DAY) == {29}


def test_one_day_has_no_second_test():
    split = split_times([np.array([[0, 1000]])], 60_000, REACH.embargo)
    assert [(each // STEP).tolist() for each in split.values()] == [[*range(800)], [*range(830, 1000)], []]


def test_covering_times_are_the_union_of_the_reaches():
    steps = np.unique(np.random.default_rng(2).integers(0, 5000, 100))
    expected = sorted({each + offset for each in steps for offset in range(-20, 11)})
    assert (covering_times(steps * STEP, REACH) // STEP).tolist() == expected
