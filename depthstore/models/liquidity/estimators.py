"""The kinds of model. What each learns is a mapping of arrays, so that storing it needs no pickle."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

import numpy as np

from depthstore.errors import DepthstoreError
from depthstore.models.evaluation.losses import joint_loss
from depthstore.models.liquidity import logits
from depthstore.models.liquidity.settings import LayerSettings, TreeSettings

Arrays = dict[str, Any]
FLOOR = 1e-6
"""The least probability that a logit or a user's classifier gives, as a zero would make the log-loss infinite."""


class Estimator(ABC):
    """Encoding (scaling or binning) is separate from fitting, so that a null's shuffles share one encoding."""

    def coding(self, training: np.ndarray) -> Arrays:
        return {}

    def encode(self, coding: Arrays, inputs: np.ndarray) -> np.ndarray:
        return inputs

    @abstractmethod
    def fit(self, encoded: np.ndarray, labels: np.ndarray) -> Arrays: ...

    @abstractmethod
    def predict(self, fitted: Arrays, encoded: np.ndarray) -> np.ndarray:
        """A row of three probabilities for each row."""


@dataclass(frozen=True)
class Frequencies(Estimator):
    """Smoothed counts of the label, for each of the values 0, 1 and 2 of one input, or with no input."""

    smoothing: float

    def encode(self, coding: Arrays, inputs: np.ndarray) -> np.ndarray:
        return inputs.sum(axis=1, keepdims=True).astype(np.int64)

    def fit(self, encoded: np.ndarray, labels: np.ndarray) -> Arrays:
        return {"counts": np.bincount(3 * encoded[:, 0] + labels, minlength=9).reshape(3, 3)}

    def predict(self, fitted: Arrays, encoded: np.ndarray) -> np.ndarray:
        counts = fitted["counts"] + self.smoothing
        return (counts / counts.sum(axis=1, keepdims=True))[encoded[:, 0]]


class Terciles(Frequencies):
    def coding(self, training: np.ndarray) -> Arrays:
        return {"terciles": np.quantile(training, [1 / 3, 2 / 3])}

    def encode(self, coding: Arrays, inputs: np.ndarray) -> np.ndarray:
        return np.searchsorted(coding["terciles"], inputs, "right")


class BestTerciles(Frequencies):
    """The terciles of whichever input has the lowest joint loss in training, so the test month has no say."""

    def coding(self, training: np.ndarray) -> Arrays:
        return {"terciles": np.quantile(training, [1 / 3, 2 / 3], axis=0)}

    def encode(self, coding: Arrays, inputs: np.ndarray) -> np.ndarray:
        return (inputs[:, None] >= coding["terciles"]).sum(axis=1)

    def fit(self, encoded: np.ndarray, labels: np.ndarray) -> Arrays:
        fits = [
            Frequencies.fit(self, encoded[:, [column]], labels) | {"column": np.array([column])}
            for column in range(encoded.shape[1])
        ]
        return min(fits, key=lambda fitted: joint_loss(self.predict(fitted, encoded), labels).mean())

    def predict(self, fitted: Arrays, encoded: np.ndarray) -> np.ndarray:
        return super().predict(fitted, encoded[:, fitted["column"]])


class _Standardised(Estimator):
    def coding(self, training: np.ndarray) -> Arrays:
        varies = np.ptp(training, axis=0) > 0
        return {"mean": training.mean(axis=0), "scale": np.where(varies, training.std(axis=0), 1.0)}

    def encode(self, coding: Arrays, inputs: np.ndarray) -> np.ndarray:
        return (inputs - coding["mean"]) / coding["scale"]


@dataclass(frozen=True)
class Logit(_Standardised):
    ordered: bool
    l2: float

    def fit(self, encoded: np.ndarray, labels: np.ndarray) -> Arrays:
        fit = logits.fit_ordered if self.ordered else logits.fit_multinomial
        return {"coefficients": fit(encoded, labels, self.l2)}

    def predict(self, fitted: Arrays, encoded: np.ndarray) -> np.ndarray:
        predictors = fitted["coefficients"][:, :1] + fitted["coefficients"][:, 1:] @ encoded.T
        return _floored((logits.ordered if self.ordered else logits.multinomial)(predictors).T)


@dataclass(frozen=True)
class Boosted(Estimator):
    """Numba is imported on first use, so that deciding what is stale does not wait for it."""

    settings: TreeSettings

    def coding(self, training: np.ndarray) -> Arrays:
        from depthstore.models.liquidity.boosting import BINS, bin_edges

        edges = np.full((training.shape[1], BINS - 1), np.inf)
        for row, column in zip(edges, training.T, strict=True):
            found = bin_edges(column)
            row[: len(found)] = found
        return {"edges": edges}

    def encode(self, coding: Arrays, inputs: np.ndarray) -> np.ndarray:
        columns = list(map(np.searchsorted, coding["edges"], inputs.T))
        return np.column_stack(columns).astype(np.uint8, order="C")

    def fit(self, encoded: np.ndarray, labels: np.ndarray) -> Arrays:
        from depthstore.models.liquidity.boosting import grow

        return grow(encoded, labels, **self.settings.model_dump())._asdict()

    def predict(self, fitted: Arrays, encoded: np.ndarray) -> np.ndarray:
        from depthstore.models.liquidity.boosting import Trees, class_scores

        scores = class_scores(encoded, Trees(*(fitted[name] for name in Trees._fields)))
        return logits.multinomial((scores[:, 1:] - scores[:, :1]).T).T


@dataclass(frozen=True)
class UserClassifier(_Standardised):
    """Any scikit-learn classifier with `predict_proba`. Only a pickle could hold it, so it is not stored."""

    name: str
    settings: LayerSettings
    seed: int

    def fit(self, encoded: np.ndarray, labels: np.ndarray) -> Arrays:
        try:
            classifier = resolve_name(str(self.settings.classifier))(**self.settings.parameters)
            if not hasattr(classifier, "predict_proba"):
                raise TypeError("it has no predict_proba")
            unseeded = [
                key
                for key, value in classifier.get_params().items()
                if key.endswith("random_state") and value is None
            ]
            return {
                "classifier": classifier.set_params(**dict.fromkeys(unseeded, self.seed)).fit(encoded, labels)
            }
        except (ImportError, AttributeError, TypeError, ValueError) as error:
            raise DepthstoreError(
                f"liquidity.layers.{self.name}: {self.settings.classifier} cannot be fitted: {error}. "
                "Name a scikit-learn classifier and its parameters in depthstore.toml."
            ) from error

    def predict(self, fitted: Arrays, encoded: np.ndarray) -> np.ndarray:
        classifier, probabilities = fitted["classifier"], np.zeros((len(encoded), 3))
        if len(encoded):
            probabilities[:, classifier.classes_] = classifier.predict_proba(encoded)
        if not np.isfinite(probabilities).all():
            raise DepthstoreError(
                f"liquidity.layers.{self.name}: {self.settings.classifier} gave probabilities that are not "
                "numbers. Change its parameters in depthstore.toml."
            )
        return _floored(probabilities)


def _floored(probabilities: np.ndarray) -> np.ndarray:
    raised = np.maximum(probabilities, FLOOR)
    return raised / raised.sum(axis=1, keepdims=True)
