"""Fitted estimators come back from their files as they were, and a file cannot name what it likes."""

import os

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, SplineTransformer
from sklearn.svm import SVC
from sklearn.tree import export_graphviz
from threadpoolctl import threadpool_limits

from depthstore import DepthstoreError
from depthstore.models.custom.estimator_file import dump, load

X = np.random.default_rng(0).random((80, 3))
Y = (X[:, 0] > 0.5).astype(int)
ESTIMATORS = {
    "histogram": lambda: HistGradientBoostingRegressor(max_iter=3),
    "neighbours": lambda: make_pipeline(SelectKBest(k=2), SplineTransformer(), KNeighborsRegressor()),
    "calibrated": lambda: CalibratedClassifierCV(SVC(), cv=2),
    "search": lambda: GridSearchCV(Ridge(), {"alpha": [1, 2]}, cv=TimeSeriesSplit(2), scoring="r2"),
    "xgboost": lambda: pytest.importorskip("xgboost").XGBClassifier(n_estimators=2, n_jobs=1),
    "catboost": lambda: pytest.importorskip("catboost").CatBoostRegressor(
        iterations=2, verbose=0, thread_count=1, allow_writing_files=False
    ),
}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_copy_predicts_the_same(name):
    with threadpool_limits(1):
        fitted = ESTIMATORS[name]().fit(X, Y)
        np.testing.assert_array_equal(load(dump(fitted)).predict(X), fitted.predict(X))


@pytest.mark.parametrize("function", [os.getcwd, np.save, export_graphviz])
def test_a_file_that_names_another_function_is_refused(function):
    with pytest.raises(DepthstoreError, match=f"{function.__name__}, which is not trusted"):
        load(dump(FunctionTransformer(function)))
