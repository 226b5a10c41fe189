"""Making a model's estimator, and asking what kind it is.

scikit-learn takes a second to import, and every command imports this, so it is imported where it is used.
"""

import inspect
from typing import Any

from depthstore.errors import DepthstoreError
from depthstore.feature_store.registry.declared import describe_failure
from depthstore.models.custom.declare import Model

SIGNS = [-1, 0, 1]
_SIGN_NAMES = ["p_down", "p_flat", "p_up"]
_ALL_CORES_BY_DEFAULT = ("lightgbm", "xgboost")


def declared_estimator(model: Model) -> Any:
    try:
        estimator = model.factory()
    except Exception as error:
        raise failure(model, "could not make its estimator", error) from error
    methods = (callable(getattr(estimator, name, None)) for name in ("fit", "predict"))
    if isinstance(estimator, type) or not all(methods):
        raise DepthstoreError(
            f"{model} must return an estimator with fit and predict, such as Ridge(); got {estimator!r}."
        )
    return estimator


def new_estimator(model: Model) -> Any:
    """A copy, so that no fold starts from another's fit. It is seeded, so that the same rows give the same model."""
    from sklearn.base import clone

    estimator = clone(declared_estimator(model), safe=False)
    parameters = estimator.get_params() if hasattr(estimator, "get_params") else {}
    for path in [path for path, value in parameters.items() if value is None]:
        parent, _, name = path.rpartition("__")
        package = type(parameters.get(parent, estimator)).__module__.partition(".")[0]
        if name == "random_state":
            estimator.set_params(**{path: 0})
        elif name == "n_jobs" and package in _ALL_CORES_BY_DEFAULT:
            # The build already gives each core a month.
            estimator.set_params(**{path: 1})
    return estimator


def classes_of(model: Model) -> list[int] | None:
    """None for a regressor."""
    estimator = declared_estimator(model)
    if getattr(_tags(estimator), "estimator_type", None) == "classifier" or hasattr(
        estimator, "predict_proba"
    ):
        return model.training.classes or SIGNS
    return model.training.classes


def columns_of(model: Model) -> list[str]:
    return column_names(classes_of(model))


def column_names(classes: list[int] | None) -> list[str]:
    """`prediction`, and a classifier's probability of each class."""
    named = [f"p_{each}".replace("-", "minus_") for each in classes or ()]
    return ["prediction", *(_SIGN_NAMES if classes == SIGNS else named)]


def takes_nulls(estimator: Any) -> bool:
    """By scikit-learn's tags, which a pipeline does not gather from its steps."""
    from sklearn.impute import KNNImputer, SimpleImputer
    from sklearn.pipeline import Pipeline

    if isinstance(estimator, Pipeline):
        for _, step in estimator.steps:
            if isinstance(step, SimpleImputer | KNNImputer):
                return True
            if step not in (None, "passthrough") and not takes_nulls(step):
                return False
        return True
    return bool((tags := _tags(estimator)) and tags.input_tags.allow_nan)


def _tags(estimator: Any) -> Any:
    """None for one that has only scikit-learn's methods, and none of its base classes."""
    from sklearn.utils import get_tags

    try:
        return get_tags(estimator)
    except AttributeError:
        return None


def failure(model: Model, what: str, error: Exception) -> DepthstoreError:
    return DepthstoreError(f"{model} {what}. {describe_failure(error, inspect.getfile(model.factory))}")
