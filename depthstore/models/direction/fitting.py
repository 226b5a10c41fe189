"""Fitting every arm of the grid on a dataset, and predicting its test rows."""

import json
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from depthstore.models.direction import metrics
from depthstore.models.direction.dataset import Dataset
from depthstore.models.direction.inputs import Filter, Scaler, input_rows
from depthstore.models.direction.interface import Predictor, TrainingData
from depthstore.models.direction.labels import (
    BASIS_POINTS,
    CLASSES,
    FLAT,
    NAMES,
    classify,
    fit_epsilon,
    inverse_frequency,
)
from depthstore.models.direction.learners import import_libraries, learner, pack
from depthstore.models.direction.sampling import PARTS, TEST
from depthstore.models.direction.settings import Design, DirectionSettings, Target
from depthstore.models.direction.tables import FEATURE_VERSIONS
from depthstore.times import SECOND

FEWEST_TRAINING_ROWS = 500
FEWEST_OF_A_CLASS = 10
KALMAN_COLUMNS = ("kalman_q", "kalman_r", "kalman_size_q", "kalman_size_r")
_DECILE_ROWS = 10_000


class Labelled(NamedTuple):
    labels: np.ndarray
    """A label for every row. An unchanged mid is flat in both tasks."""
    rows: np.ndarray | slice
    """The rows to train on."""
    codes: np.ndarray
    facts: dict[str, Any]


class Cell(NamedTuple):
    """All models on one design and target: their rows of `direction_models` and `direction_predictions`."""

    models: list[dict[str, Any]]
    predictions: pl.DataFrame


def three_columns(probabilities: np.ndarray) -> np.ndarray:
    """Convert to [row, (down, flat, up)] in float32, as stored. In the binary task, flat is zero."""
    three = probabilities if probabilities.shape[1] == 3 else np.insert(probabilities, 1, 0, axis=1)
    return three.astype(np.float32)


def fit_cells(data: Dataset, settings: DirectionSettings, notes: list[str]) -> Iterator[Cell]:
    """Fit each design and target. The reason for skipping any is appended to `notes`."""
    count = data.training_rows
    if count < FEWEST_TRAINING_ROWS:
        notes.append(f"Too little data: {count:,} training rows, and the study needs {FEWEST_TRAINING_ROWS}.")
        return
    if not np.any(data.parts == PARTS.index(TEST)):
        notes.append(
            f"Too little data for a test: the embargo of {data.reach.embargo / SECOND:g} s leaves no row."
        )
    cells: dict[Design, list[Target]] = defaultdict(list)
    labelled: dict[Target, Labelled | None] = {}
    for design, targets in settings.cells().items():
        for target in targets:
            if target not in labelled:
                labelled[target] = _label(data, target, notes)
            if labelled[target]:
                cells[design].append(target)
    for name in settings.fitted_models if cells else ():
        # Import first, so that imports do not count as training time.
        import_libraries(name)
    for design, targets in cells.items():
        variances = Filter.fit(data.grid, data.steps[:count]) if design.smoother == "kalman" else None
        inputs = input_rows(data.grid, data.steps, design, variances)
        fitter = _Fitter(data, settings, design, inputs, variances)
        yield from (fitter.cell(target, found) for target in targets if (found := labelled[target]))
        del inputs, fitter


def _label(data: Dataset, target: Target, notes: list[str]) -> Labelled | None:
    count, moves, classes = data.training_rows, data.outcomes[target.horizon_ms].move, CLASSES[target.task]
    epsilon = fit_epsilon(moves[:count]) if FLAT in classes else 0.0
    labels = classify(moves, epsilon)
    counts = {label: int(np.count_nonzero(labels[:count] == label)) for label in NAMES}
    if min(counts[label] for label in classes) < FEWEST_OF_A_CLASS:
        found = ", ".join(f"{counts[label]:,} {NAMES[label]}" for label in classes)
        notes.append(
            f"No {target.task} model at {target.horizon_ms} ms: the training rows are {found}, and each class "
            f"needs {FEWEST_OF_A_CLASS}."
        )
        return None
    facts: dict[str, Any] = {f"train_{NAMES[label]}": counts[label] for label in classes}
    rows: np.ndarray | slice = np.flatnonzero(labels[:count])
    if FLAT in classes:
        typical_mid = np.median(data.grid.mid[data.steps[:count]])
        facts |= {"epsilon": epsilon, "epsilon_bps": epsilon / typical_mid * BASIS_POINTS}
        rows = slice(count)
    return Labelled(labels, rows, np.searchsorted(classes, labels[rows]), facts)


class _Fitter:
    """Fits on one design's inputs, which are built and standardised once for all targets and models."""

    def __init__(
        self,
        data: Dataset,
        settings: DirectionSettings,
        design: Design,
        inputs: np.ndarray,
        variances: Filter | None,
    ) -> None:
        self.data, self.settings, self.design, self.count = data, settings, design, data.training_rows
        self.scaler = Scaler.fit(inputs[: self.count])
        self.inputs = self.scaler.standardise(inputs)
        self.facts = {
            "entry_latency_ms": settings.entry_latency_ms,
            "trained_until": int(data.times[self.count - 1]) + data.reach.ahead,
            "feature_versions": json.dumps(FEATURE_VERSIONS),
        }
        if variances:
            self.facts |= zip(KALMAN_COLUMNS, (*variances.prices, *variances.sizes), strict=True)

    def cell(self, target: Target, labelled: Labelled) -> Cell:
        settings, codes, training = self.settings, labelled.codes, self.inputs[: self.count]
        effort = settings.rounds, settings.epochs, settings.seed
        data = TrainingData(self.inputs[labelled.rows], codes, inverse_frequency(codes), *effort)
        models, predictions = [], []
        for name in settings.fitted_models:
            fit, restore = learner(name)
            started = time.perf_counter()
            weights = fit(data)
            seconds, predictor = time.perf_counter() - started, restore(weights)
            cuts = metrics.decile_cuts(three_columns(predictor(training[:: 1 + self.count // _DECILE_ROWS])))
            arm = {"model": name, "leaky": self.design.leaky} | self.design._asdict() | target._asdict()
            kept = {
                "train_seconds": seconds,
                "forward_latency_us": _latency_us(predictor, training[:1]),
                "decile_cuts": cuts.tolist(),
                "weights": None if self.design.leaky else pack(weights | self.scaler._asdict()),
            }
            models.append(arm | labelled.facts | self.facts | kept)
            if self.count < len(self.inputs):
                rows = self._predictions(target, labelled, predictor, cuts)
                predictions.append(rows.with_columns(**{key: pl.lit(value) for key, value in arm.items()}))
        return Cell(models, pl.concat(predictions) if predictions else pl.DataFrame())

    def _predictions(
        self, target: Target, labelled: Labelled, predictor: Predictor, cuts: np.ndarray
    ) -> pl.DataFrame:
        data, test = self.data, slice(self.count, None)
        probabilities, outcome = three_columns(predictor(self.inputs[test])), data.outcomes[target.horizon_ms]
        rows = pl.DataFrame(
            {
                "test_set": pl.Series(PARTS).gather(data.parts[test]),
                "ts": data.times[test],
                "complete": data.grid.complete_levels[data.steps[test]] >= self.design.depth,
                "label": labelled.labels[test],
                "decile": metrics.deciles(probabilities, cuts),
                **{f"p_{name}": probabilities[:, label + 1] for label, name in NAMES.items()},
                "markout_bps": np.sign(metrics.lean(probabilities)) * outcome.markout_bps[test],
                "spread_bps": outcome.spread_bps[test],
            }
        )
        return (
            rows if FLAT in CLASSES[target.task] else rows.with_columns(pl.col("label").replace(FLAT, None))
        )


def _latency_us(predictor: Predictor, row: np.ndarray) -> float:
    seconds = []
    for _ in range(15):
        started = time.perf_counter()
        predictor(row)
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds) * 1e6
