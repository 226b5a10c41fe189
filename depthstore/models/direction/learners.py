"""Fit each model, store it as plain arrays, and restore a predictor from them.

A predictor is always restored from the stored arrays, so the model that is scored is the one that is served.
"""

import importlib
import warnings

import numpy as np

from depthstore.errors import DepthstoreError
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


def _fit_logistic(data: TrainingData) -> Arrays:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    with warnings.catch_warnings():
        # Neighbouring levels and snapshots are nearly collinear, and the last iterations change no prediction.
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = LogisticRegression(max_iter=200).fit(flat(data.inputs), data.codes)
    table = np.column_stack([model.coef_, model.intercept_])
    return {"coefficients": np.vstack([np.zeros_like(table), table]) if len(table) == 1 else table}


def _restore_logistic(weights: Arrays) -> Predictor:
    slopes, intercepts = weights["coefficients"][:, :-1].T.copy(), weights["coefficients"][:, -1]

    def predict(inputs: np.ndarray) -> np.ndarray:
        scores = (flat(inputs) @ slopes + intercepts).astype(float)
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    return predict


def _fit_lightgbm(data: TrainingData) -> Arrays:
    import lightgbm

    many = {"objective": "multiclass", "num_class": data.classes}
    parameters = ({"objective": "binary"} if data.classes == 2 else many) | {
        "learning_rate": LEARNING_RATE,
        "max_depth": TREE_DEPTH,
        "num_leaves": 2**TREE_DEPTH,
        "max_bin": BINS,
        "lambda_l2": 1.0,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": data.threads,
        "seed": data.seed,
        "verbosity": -1,
    }
    rows = lightgbm.Dataset(flat(data.inputs), data.codes)
    text = lightgbm.train(parameters, rows, data.rounds).model_to_string()
    return {"trees": np.frombuffer(text.encode(), np.uint8)}


def _restore_lightgbm(weights: Arrays) -> Predictor:
    import lightgbm

    booster = lightgbm.Booster(model_str=weights["trees"].tobytes().decode())
    return lambda inputs: by_class(np.asarray(booster.predict(flat(inputs), num_threads=1)))


_DEFAULT = {
    "logistic": Learner(_fit_logistic, _restore_logistic),
    "lightgbm": Learner(_fit_lightgbm, _restore_lightgbm),
}
_LIBRARIES = {
    "logistic": ["sklearn.linear_model"],
    "lightgbm": ["lightgbm"],
    "xgboost": ["xgboost"],
    "deeplob": ["torch"],
    "cnn_lstm": ["torch"],
    "cnn_xgboost": ["torch", "xgboost"],
    "cnn_catboost": ["torch", "catboost"],
}


def import_libraries(name: str) -> None:
    for library in _LIBRARIES[name]:
        try:
            importlib.import_module(library)
        except ModuleNotFoundError:
            raise DepthstoreError(
                f"The model {name} needs {library}. Run `pip install '.[deep]'` in depthstore's folder, or take the "
                "model out of `models` under [direction] in depthstore.toml."
            ) from None


def learner(name: str) -> Learner:
    if name in _DEFAULT:
        return _DEFAULT[name]
    import_libraries(name)
    if name == "xgboost":
        from depthstore.models.direction.deep.boosters import XGBOOST

        return XGBOOST
    from depthstore.models.direction.deep.training import LEARNERS

    return LEARNERS[name]
