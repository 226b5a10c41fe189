"""XGBoost and CatBoost, with the same size of trees as LightGBM."""

import tempfile
from pathlib import Path

import numpy as np

from depthstore.models.direction.interface import (
    BINS,
    LEARNING_RATE,
    TREE_DEPTH,
    Learner,
    Predictor,
    TrainingData,
    by_class,
    flat,
)
from depthstore.models.evaluation.storage import Arrays


def _fit_xgboost(data: TrainingData) -> Arrays:
    import xgboost

    many = {"objective": "multi:softprob", "num_class": data.classes}
    parameters = ({"objective": "binary:logistic"} if data.classes == 2 else many) | {
        "learning_rate": LEARNING_RATE,
        "max_depth": TREE_DEPTH,
        "max_bin": BINS,
        "nthread": data.threads,
        "seed": data.seed,
    }
    rows = xgboost.QuantileDMatrix(flat(data.inputs), data.codes, max_bin=BINS, nthread=data.threads)
    return {"trees": np.frombuffer(xgboost.train(parameters, rows, data.rounds).save_raw("ubj"), np.uint8)}


def _restore_xgboost(weights: Arrays) -> Predictor:
    import xgboost

    booster = xgboost.Booster({"nthread": 1}, model_file=bytearray(weights["trees"].tobytes()))
    return lambda inputs: by_class(booster.inplace_predict(flat(inputs)))


def _fit_catboost(data: TrainingData) -> Arrays:
    import catboost

    model = catboost.CatBoostClassifier(
        iterations=data.rounds,
        learning_rate=LEARNING_RATE,
        depth=TREE_DEPTH,
        border_count=BINS,
        thread_count=data.threads,
        random_seed=data.seed,
        allow_writing_files=False,
        verbose=False,
    )
    model.fit(flat(data.inputs), data.codes)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "trees.cbm"
        model.save_model(str(path))
        return {"trees": np.fromfile(path, np.uint8)}


def _restore_catboost(weights: Arrays) -> Predictor:
    import catboost

    model = catboost.CatBoostClassifier().load_model(blob=weights["trees"].tobytes())
    return lambda inputs: model.predict_proba(flat(inputs), thread_count=1)


XGBOOST = Learner(_fit_xgboost, _restore_xgboost)
CATBOOST = Learner(_fit_catboost, _restore_catboost)
