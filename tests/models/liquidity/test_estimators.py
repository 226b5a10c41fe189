import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from depthstore.models.evaluation.storage import from_rows, to_rows
from depthstore.models.liquidity.estimators import Boosted, Frequencies, Logit, Terciles
from depthstore.models.liquidity.settings import TreeSettings

ESTIMATORS = [Boosted(TreeSettings()), Logit(ordered=False, l2=1), Logit(ordered=True, l2=1)]


def sample(rows, width, seed=0):
    """With ties, a constant, a copy and a heavy tail among the inputs."""
    rng = np.random.default_rng(seed)
    inputs = rng.normal(size=(rows, width))
    inputs[:, 1], inputs[:, 2], inputs[:, 3] = inputs[:, 1].round(), 7.0, inputs[:, 0]
    inputs[:, 4] = np.exp(2 * inputs[:, 4])
    return inputs, np.digitize(np.abs(inputs[:, 0]) + inputs[:, 1] / 2 + rng.normal(size=rows), [0, 1.5])


def trained(estimator, inputs, labels):
    coding = estimator.coding(inputs)
    return coding | estimator.fit(estimator.encode(coding, inputs), labels)


def probabilities(estimator, fitted, inputs):
    return estimator.predict(fitted, estimator.encode(fitted, inputs))


@pytest.mark.parametrize(
    "rows, width, changes",
    [
        (30, 5, {}),
        (90, 6, {}),
        (700, 12, {}),
        (3000, 20, {}),
        (800, 7, {"depth": 5, "rounds": 20, "rate": 0.3, "l2": 0}),
        (400, 5, {"depth": 1}),
    ],
)
def test_the_booster_equals_scikit_learns(rows, width, changes):
    settings, (inputs, labels) = TreeSettings(**changes), sample(rows, width, seed=rows)
    reference = HistGradientBoostingClassifier(
        max_depth=settings.depth,
        max_iter=settings.rounds,
        learning_rate=settings.rate,
        l2_regularization=settings.l2,
        max_leaf_nodes=None,
        early_stopping=False,
    )
    unseen, tree = sample(500, width, seed=1)[0], Boosted(settings)
    with threadpool_limits(1):
        expected = reference.fit(inputs, labels).predict_proba(unseen)
    assert probabilities(tree, trained(tree, inputs, labels), unseen) == pytest.approx(expected, abs=1e-9)


def standardised_with_a_row_of_each_class(inputs, labels):
    scaled = (inputs - inputs.mean(axis=0)) / np.maximum(inputs.std(axis=0), 1e-9)
    return np.vstack([scaled, np.zeros((3, inputs.shape[1]))]), np.append(labels, [0, 1, 2])


def test_the_multinomial_logit_equals_scikit_learns():
    inputs, labels = sample(600, 6)
    x, y = standardised_with_a_row_of_each_class(inputs, labels)
    expected = LogisticRegression(C=0.5, tol=1e-10, max_iter=1000).fit(x, y).predict_proba(x[:-3])
    logit = Logit(ordered=False, l2=2)
    assert probabilities(logit, trained(logit, inputs, labels), inputs) == pytest.approx(expected, abs=1e-5)


def test_the_ordered_logit_equals_a_direct_minimisation():
    inputs, labels = sample(600, 6)
    x, y = standardised_with_a_row_of_each_class(inputs, labels)

    def model(theta):
        return np.diff(
            expit([theta[0], theta[0] + np.exp(theta[1])] - (x @ theta[2:])[:, None]), prepend=0, append=1
        )

    best = minimize(
        lambda theta: theta[2:] @ theta[2:] / 2 - np.log(model(theta)[np.arange(len(y)), y] + 1e-99).sum(),
        np.zeros(8),
        bounds=[(-2, 2)] * 8,
        tol=1e-14,
    )
    logit = Logit(ordered=True, l2=1)
    assert probabilities(logit, trained(logit, inputs, labels), inputs) == pytest.approx(
        model(best.x)[:-3], abs=1e-4
    )


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("seen", [(1, 2), (0, 2), (0, 1)])
def test_a_class_that_never_occurred_is_unlikely_but_possible(estimator, seen):
    inputs, _ = sample(300, 5)
    found = probabilities(estimator, trained(estimator, inputs, np.where(inputs[:, 0] > 0, *seen)), inputs)
    assert found.sum(axis=1) == pytest.approx(1)
    assert found.min() > 1e-7 and found[:, 3 - sum(seen)].mean() < 0.02


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_model_is_the_same_after_storage(estimator):
    inputs, labels = sample(300, 5)
    fitted = trained(estimator, inputs, labels)
    loaded = from_rows(to_rows("model", fitted), "model")
    assert np.array_equal(probabilities(estimator, loaded, inputs), probabilities(estimator, fitted, inputs))


def test_frequencies_are_smoothed_counts():
    states, labels = np.array([[0.0], [0], [0], [2]]), np.array([0, 0, 1, 2])
    found = probabilities(
        Frequencies(1), trained(Frequencies(1), states, labels), np.array([[0.0], [1], [2]])
    )
    assert found == pytest.approx(np.array([[3 / 6, 2 / 6, 1 / 6], [1 / 3] * 3, [1 / 4, 1 / 4, 2 / 4]]))
    by_tercile = trained(Terciles(1), np.arange(9.0)[:, None], np.repeat([2, 1, 0], 3))
    assert by_tercile["counts"].tolist() == [[0, 0, 3], [0, 3, 0], [3, 0, 0]]
