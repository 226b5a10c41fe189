from datetime import timedelta

import numpy as np
import pytest

from depthstore import DepthstoreError
from depthstore.feature_store.training.splits import Fold, purged_k_fold, walk_forward
from depthstore.market.timeline import NEVER
from depthstore.times import HOUR, MINUTE, from_micros, to_micros
from tests.feature_store.lakes import at


def hourly(first, last):
    """Shuffled, with labels that are known 90 minutes later."""
    times = np.random.default_rng(0).permutation(
        np.arange(to_micros(at(first)), to_micros(at(last)) + 1, HOUR)
    )
    return times, times + 90 * MINUTE


def spans(rows, **options):
    """For each split, the first and last time of its training rows and then of its test rows."""
    return [
        " ".join(f"{from_micros(end(rows[0][side])):%m-%dT%H}" for side in split for end in (min, max))
        for split in walk_forward(*rows, **options)
    ]


def test_a_week_walks_forward_by_days():
    week = hourly("03-01T07:00", "03-07T23:00")
    assert spans(week, train="5d", test="1d") == [
        "03-01T07 03-05T22 03-06T00 03-06T23",
        "03-02T00 03-06T22 03-07T00 03-07T23",
    ]
    assert spans(week, train=timedelta(days=5), test="1d", expanding=True, embargo="2h") == [
        "03-01T07 03-05T20 03-06T00 03-06T23",
        "03-01T07 03-06T20 03-07T00 03-07T23",
    ]
    assert spans(week, train="36h", test="3d", purge="5h") == [
        "03-01T12 03-02T19 03-03T00 03-05T23",
        "03-04T12 03-05T19 03-06T00 03-07T23",
    ]
    assert spans(week, test="4d") == ["03-01T07 03-04T22 03-05T00 03-07T23"]


def test_short_periods_keep_to_the_clock():
    assert spans(hourly("03-01T07:20", "03-01T20:20"), train="6h", test="6h") == [
        "03-01T07 03-01T10 03-01T12 03-01T17",
        "03-01T12 03-01T16 03-01T18 03-01T20",
    ]


def test_months_are_calendar_months():
    rows = hourly("01-10T00:00", "04-02T00:00")
    march, april = "02-28T22 03-01T00 03-31T23", "03-31T22 04-01T00 04-02T00"
    assert spans(rows, train="30d") == [f"01-30T00 {march}", f"03-02T00 {april}"]
    assert spans(rows, train="1mo", test="1mo") == [f"02-01T00 {march}", f"03-01T00 {april}"]
    assert spans(rows, training_months=2) == [f"01-10T00 {march}", f"01-10T00 {april}"]
    assert spans(rows, test="2mo") == ["01-10T00 01-31T22 02-01T00 03-31T23", f"01-10T00 {april}"]


def test_a_period_with_nothing_to_train_or_test_on_is_left_out():
    rows = np.concatenate(
        [hourly("03-01T00:00", "03-02T05:00"), hourly("03-09T00:00", "03-10T05:00")], axis=1
    )
    assert spans(rows, train="1d", test="1d") == [
        "03-01T00 03-01T22 03-02T00 03-02T05",
        "03-09T00 03-09T22 03-10T00 03-10T05",
    ]
    train, test = Fold(to_micros(at("03-05T00:00")), to_micros(at("03-06T00:00"))).rows(*rows)
    assert (len(train), len(test)) == (30, 0)


@pytest.mark.parametrize("embargo", [0, 40])
def test_k_fold_trains_on_just_the_rows_that_are_clear_of_the_test(embargo):
    random = np.random.default_rng(embargo)
    times = random.integers(0, 2_000, 600)
    known_at, reads_from = times + random.integers(1, 60, 600), times - random.integers(0, 30, 600)
    known_at[::50] = NEVER
    splits = list(purged_k_fold(times, known_at, 4, reads_from=reads_from, embargo=f"{embargo}us"))
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(600))
    for train, test in splits:
        first, last = min(times[test]), max(each for each in known_at[test] if each != NEVER)
        clear = [
            row
            for row in range(600)
            if known_at[row] != NEVER
            and (known_at[row] + embargo <= first or reads_from[row] - embargo >= last)
        ]
        assert train.tolist() == [row for row in clear if row not in test] and abs(len(test) - 150) < 5


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"train": "9d", "test": "1d"}, "no split"),
        ({"train": "0s", "test": "1d"}, "train must be above 0s"),
        ({"test": "weekly"}, "test must be a duration"),
        ({"train": "1d", "training_months": 1}, "either training_months"),
        ({"test": "1d", "embargo": timedelta(hours=-1)}, "must not be negative"),
    ],
)
def test_bad_lengths_are_refused(options, problem):
    with pytest.raises(DepthstoreError, match=problem):
        walk_forward(*hourly("03-01T00:00", "03-07T00:00"), **options)


def test_too_many_or_too_few_folds_are_refused():
    times = np.arange(20_000) * MINUTE
    with pytest.raises(DepthstoreError, match="19,999 splits"):
        walk_forward(times, times + 1, test="1m")
    with pytest.raises(DepthstoreError, match="folds must be"):
        purged_k_fold(times, times + 1, 1)
