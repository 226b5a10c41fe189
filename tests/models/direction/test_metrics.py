import numpy as np
import pytest
from sklearn import metrics as reference

from depthstore.models.direction import metrics, signals
from depthstore.models.direction.intervals import estimate
from depthstore.models.direction.metrics import HeldOut, Mean
from depthstore.models.direction.sampling import STEP
from depthstore.times import DAY


def held_out(**columns):
    return HeldOut(**dict.fromkeys(HeldOut._fields) | columns)


def covers(found, truth):
    return found.interval.low <= truth <= found.interval.high


def test_the_articles_standard_errors():
    assert metrics.standard_error(0.7284, 5_442) == pytest.approx(0.00603, abs=5e-6)
    assert metrics.standard_error(0.7284, 20_000) == pytest.approx(0.00315, abs=5e-6)


def test_scores_equal_scikit_learns():
    rng = np.random.default_rng(0)
    probabilities, other = rng.dirichlet([1, 1, 1], (2, 2000))
    labels, calls = rng.choice([-1, 0, 1], 2000, p=[0.2, 0.5, 0.3]), probabilities.argmax(1) - 1
    even = (probabilities * [5, 2, 10 / 3]).argmax(1) - 1
    balanced = signals.balanced_calls(probabilities, {-1: 20, 0: 50, 1: 30})
    rows = held_out(label=labels, balanced_call=balanced, probabilities=probabilities, baseline=other)
    scores = {name: mean.score for name, mean in metrics.classification_means(rows, paired=True).items()}
    expected = dict(
        zip(["f1_down", "f1_flat", "f1_up"], reference.f1_score(labels, even, average=None), strict=True)
    )
    expected |= {
        "accuracy": reference.accuracy_score(labels, calls),
        "majority_rate": (labels == 0).mean(),
        "balanced_accuracy": reference.balanced_accuracy_score(labels, even),
        "log_loss": reference.log_loss(labels, probabilities),
        "log_loss_gain": reference.log_loss(labels, other) - reference.log_loss(labels, probabilities),
        "accuracy_gain": (labels == calls).mean() - (labels == other.argmax(1) - 1).mean(),
    }
    assert scores | metrics.class_scores(rows) == pytest.approx(expected)


def edge_of(signal, moves):
    rows = held_out(ts=np.arange(len(moves)), probabilities=np.eye(3)[signal + 1], markout_bps=signal * moves)
    return metrics.edge(rows).score


def test_the_edge_keeps_what_timing_earned_and_leaves_out_the_drift():
    signal = np.where(np.random.default_rng(0).random(5_000) < 0.8, 1, -1)
    assert edge_of(signal, np.full(5_000, 3.0)) == pytest.approx(0, abs=0.05)
    assert edge_of(signal, 3.0 + signal) == pytest.approx(signal.var(), abs=0.05)


def test_a_signal_that_follows_the_level_of_a_random_walk_has_no_edge():
    walks = np.random.default_rng(0).normal(size=(400, 1_000))
    edges = [edge_of(np.where(np.cumsum(moves) - moves < 0, 1, -1), moves) for moves in walks]
    assert abs(np.mean(edges)) < 3 * np.std(edges) / np.sqrt(len(edges))


@pytest.mark.parametrize("rows", [300, 6000])
def test_the_interval_covers_chance_on_overlapping_rows_where_the_articles_error_does_not(rows):
    rng, ours, theirs = np.random.default_rng(1), [], []
    for _ in range(300):
        right = np.convolve(rng.normal(size=rows + 9), np.ones(10), "valid") > 0
        ours.append(covers(estimate(Mean(right * 1.0, np.arange(rows) * STEP), None, 10 * STEP), 0.5))
        theirs.append(abs(right.mean() - 0.5) <= 1.96 * metrics.standard_error(right.mean(), rows))
    assert 0.9 < np.mean(ours) < 0.99
    assert np.mean(theirs) < 0.65


@pytest.mark.parametrize("days", [4, 30])
def test_intervals_allow_for_days_that_differ_even_that_of_one_day(days):
    rng, found = np.random.default_rng(2), []
    times = (np.arange(days)[:, None] * DAY + np.arange(50) * 100 * STEP).ravel()
    for _ in range(400):
        walk = Mean(rng.normal(size=days).repeat(50) + rng.normal(size=len(times)), times)
        last = Mean(walk.values[-50:], times[-50:])
        found.append(
            [covers(estimate(*each, STEP), 0) for each in ((walk, walk), (last, walk), (last, None))]
        )
    whole, borrowed, alone = np.mean(found, axis=0)
    assert 0.91 < whole < 0.99 and borrowed > 0.91 and alone < 0.5


def test_too_few_blocks_give_no_interval():
    assert estimate(Mean(np.arange(100.0), np.arange(100) * STEP), None, STEP).interval == (None, None)


def test_the_gain_of_a_model_that_seldom_disagrees_is_not_given_as_certain():
    rng, times, chance = np.random.default_rng(3), np.arange(4_000) * DAY // 400, 1 / 4_000
    gains = (Mean((rng.random(len(times)) < chance) * 1.0, times, counts_rows=True) for _ in range(200))
    assert np.mean([covers(estimate(each, None, STEP), chance) for each in gains]) >= 0.95


def test_the_interval_within_a_day_covers_a_lopsided_gain_that_wanders():
    rng, times, found = np.random.default_rng(4), np.arange(600) * STEP, []
    for _ in range(600):
        wander = np.convolve(rng.normal(size=699), np.full(100, 0.1), "valid")
        found.append(covers(estimate(Mean(np.exp(wander / 2), times), None, STEP), np.exp(1 / 8)))
    assert np.mean(found) >= 0.9
