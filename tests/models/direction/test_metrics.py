import numpy as np
import pytest
from sklearn import metrics as reference

from depthstore.models.direction import metrics
from depthstore.models.direction.sampling import STEP


def test_the_articles_standard_errors():
    assert metrics.standard_error(0.7284, 5_442) == pytest.approx(0.00603, abs=5e-6)
    assert metrics.standard_error(0.7284, 20_000) == pytest.approx(0.00315, abs=5e-6)


def test_scores_equal_scikit_learns():
    rng = np.random.default_rng(0)
    probabilities, other = rng.dirichlet([1, 1, 1], (2, 2000))
    labels = rng.choice([-1, 0, 1], 2000, p=[0.2, 0.5, 0.3])
    bootstrap, calls = metrics.BlockBootstrap(np.arange(2000) * STEP, STEP, 0), probabilities.argmax(1) - 1
    scores = metrics.classification_scores(labels, probabilities, bootstrap)
    scores |= metrics.paired_scores(labels, probabilities, other, bootstrap)
    expected = dict(
        zip(["f1_down", "f1_flat", "f1_up"], reference.f1_score(labels, calls, average=None), strict=True)
    )
    expected |= {
        "accuracy": reference.accuracy_score(labels, calls),
        "majority_rate": (labels == 0).mean(),
        "balanced_accuracy": reference.balanced_accuracy_score(labels, calls),
        "log_loss": reference.log_loss(labels, probabilities),
        "log_loss_gain": reference.log_loss(labels, other) - reference.log_loss(labels, probabilities),
        "accuracy_gain": (labels == calls).mean() - (labels == other.argmax(1) - 1).mean(),
    }
    assert {name: scores[name] for name in expected} == pytest.approx(expected)
    assert scores["balanced_ci_low"] < scores["balanced_accuracy"] < scores["balanced_ci_high"]
    same = metrics.paired_scores(labels, probabilities, probabilities, bootstrap)
    assert set(same.values()) == {0}


@pytest.mark.parametrize("rows", [300, 6000])
def test_the_interval_covers_chance_on_overlapping_rows_where_the_articles_error_does_not(rows):
    rng = np.random.default_rng(1)
    bootstrap, ours, theirs = metrics.BlockBootstrap(np.arange(rows) * STEP, 10 * STEP, 0), [], []
    for _ in range(300):
        right = np.convolve(rng.normal(size=rows + 9), np.ones(10), "valid") > 0
        low, high = bootstrap.interval(bootstrap.means(right))
        ours.append(low <= 0.5 <= high)
        theirs.append(abs(right.mean() - 0.5) <= 1.96 * metrics.standard_error(right.mean(), rows))
    assert 0.9 < np.mean(ours) < 0.99
    assert np.mean(theirs) < 0.65


def test_too_few_blocks_give_no_interval():
    bootstrap = metrics.BlockBootstrap(np.arange(100) * STEP, STEP, 0)
    assert bootstrap.interval(bootstrap.means(np.arange(100.0))) == (None, None)
