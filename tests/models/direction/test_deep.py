"""The models of the `deep` extra, each trained on a small synthetic market with a planted signal."""

from dataclasses import replace

import numpy as np
import pytest

from depthstore.models.direction import load_model
from depthstore.models.direction.interface import TrainingData
from depthstore.models.direction.learners import learner
from depthstore.models.evaluation.storage import pack, unpack
from tests.models.direction.markets import ONE_CELL, PLANTED, SYMBOL, VENUE, load, study, table

for package in ("torch", "xgboost", "catboost"):
    pytest.importorskip(package)

MODELS = ["xgboost", "deeplob", "cnn_lstm", "cnn_xgboost", "cnn_catboost"]
ARM = {"inputs": "book", "horizon_ms": 100, "history": 10}


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    market = replace(PLANTED, depth=8, move_chance=0.9, imbalance_signal=1.0)
    settings = {"models": MODELS, "inputs": ["book"], "depths": [5], "histories": [10], "horizons_ms": [100]}
    return study(load(tmp_path_factory.mktemp("deep"), market, **ONE_CELL | settings, epochs=6, rounds=30))


@pytest.mark.parametrize("model", MODELS)
def test_it_finds_the_signal_and_is_served_as_it_was_scored(lake, model):
    score = table(lake, "scores").filter(model=model, test_set="last_day", sample="all").row(0, named=True)
    assert score["ci_low"] > max(0.55, score["majority_rate"])
    assert score["accuracy_gain_low"] < score["accuracy_gain_high"]
    stored = table(lake, "predictions").filter(model=model).tail(20)
    served = load_model(lake, VENUE, SYMBOL, model=model, **ARM).predict(stored["ts"])
    assert served["p_up"].to_numpy() == pytest.approx(stored["p_up"].to_numpy(), abs=1e-4)


@pytest.mark.parametrize("model", MODELS)
def test_three_classes_from_one_snapshot_of_four_features_and_the_same_fit_twice(model):
    inputs = np.random.default_rng(0).normal(size=(1500, 1, 4)).astype(np.float32)
    codes = np.digitize(inputs[:, 0, 1], [-0.4, 0.4])
    fit, restore = learner(model)
    data = TrainingData(inputs[:1200], codes[:1200], 20, 6, 0)
    first, second = (restore(unpack(pack(fit(data))))(inputs[1200:]) for _ in range(2))
    assert np.array_equal(first, second)
    assert first.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert np.mean(first.argmax(axis=1) == codes[1200:]) > 0.6
