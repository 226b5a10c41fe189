"""Fitting every arm of the grid in every fold, and predicting its test rows."""

import json
import statistics
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from depthstore.models.direction import signals
from depthstore.models.direction.dataset import Dataset
from depthstore.models.direction.folds import FEWEST_TRAINING_ROWS, Fit
from depthstore.models.direction.inputs import Filter, Scaler, input_reach, input_rows
from depthstore.models.direction.interface import Predictor, TrainingData
from depthstore.models.direction.labels import BASIS_POINTS, CLASSES, FLAT, NAMES, classify, fit_epsilon
from depthstore.models.direction.learners import import_libraries, learner
from depthstore.models.direction.settings import Design, DirectionSettings, Target
from depthstore.models.direction.tables import FEATURE_VERSIONS, KALMAN_COLUMNS
from depthstore.models.evaluation.storage import pack

FEWEST_OF_A_CLASS = 10
_DECILE_ROWS = 10_000


class Cell(NamedTuple):
    """All models on one design and target, in all folds: a row for each fitted model, and their predictions."""

    models: list[dict[str, Any]]
    predictions: list[pl.DataFrame]


def fit_cells(
    data: Dataset, fits: Sequence[Fit], settings: DirectionSettings, notes: list[str]
) -> Iterator[Cell]:
    """Fit each design and target. The reason for skipping any is appended to `notes`."""
    for name in settings.fitted_models if fits else ():
        # Import first, so that imports do not count as training time.
        import_libraries(name)
    for design, targets in settings.cells().items():
        cells = {target: Cell([], []) for target in targets}
        for fit in fits:
            if settings.complete_books_only:
                fit = fit._replace(train=fit.train[data.grid.is_complete(data.times[fit.train], design)])
            if len(fit.train) < FEWEST_TRAINING_ROWS:
                notes.append(f"No model of {design.depth} levels: too few training rows have complete books.")
                continue
            fitter = _Fitter(data, fit, settings, design)
            for target, cell in cells.items():
                fitter.add_to(cell, target, notes)
            del fitter
        yield from (cell for cell in cells.values() if cell.models)


class _Fitter:
    """One design in one fold. Its inputs are built and standardised once for all targets and models."""

    def __init__(self, data: Dataset, fit: Fit, settings: DirectionSettings, design: Design) -> None:
        self.data, self.fit, self.settings, self.design = data, fit, settings, design
        self.tested = np.unique(np.concatenate(list(fit.tests.values())))
        times, count = data.times[np.append(fit.train, self.tested)], len(fit.train)
        grid = data.grid.around(times, input_reach(design.history, centred=True))
        steps = np.searchsorted(grid.times, times)
        variances = Filter.fit(grid, steps[:count], settings) if design.smoother == "kalman" else None
        inputs = input_rows(grid, steps, design, variances)
        self.scaler = Scaler.fit(inputs[:count])
        self.training, self.testing = np.split(self.scaler.standardise(inputs), [count])
        self.typical_mid = np.median(grid.mid[steps[:count]])
        self.facts = {
            "entry_latency_ms": settings.entry_latency_ms,
            "complete_books_only": settings.complete_books_only,
            "trained_until": int(data.known_at[fit.train].max()),
            "feature_versions": json.dumps(FEATURE_VERSIONS),
        }
        if variances:
            self.facts |= zip(KALMAN_COLUMNS, (*variances.prices, *variances.sizes), strict=True)

    def add_to(self, cell: Cell, target: Target, notes: list[str]) -> None:
        settings, classes, moves = (
            self.settings,
            CLASSES[target.task],
            self.data.outcomes[target.horizon_ms].move,
        )
        epsilon = fit_epsilon(moves[self.fit.train]) if FLAT in classes else 0.0
        labels = classify(moves, epsilon)
        taught = labels[self.fit.train]
        counts = {label: int(np.count_nonzero(taught == label)) for label in classes}
        if min(counts.values()) < FEWEST_OF_A_CLASS:
            found = ", ".join(f"{count:,} {NAMES[label]}" for label, count in counts.items())
            notes.append(
                f"No {target.task} model at {target.horizon_ms} ms: the training rows are {found}, and each class "
                f"needs {FEWEST_OF_A_CLASS} (fold {self.fit.name})."
            )
            return
        facts = self.facts | {f"train_{NAMES[label]}": count for label, count in counts.items()}
        if FLAT in classes:
            facts |= {"epsilon": epsilon, "epsilon_bps": epsilon / self.typical_mid * BASIS_POINTS}
        rows = slice(None) if FLAT in classes else taught != FLAT
        effort = settings.rounds, settings.epochs, settings.seed
        data = TrainingData(self.training[rows], np.searchsorted(classes, taught[rows]), *effort)
        for name in settings.fitted_models:
            fit, restore = learner(name)
            started = time.perf_counter()
            weights = fit(data)
            seconds, predictor = time.perf_counter() - started, restore(weights)
            sample = self.training[:: 1 + len(self.training) // _DECILE_ROWS]
            cuts = signals.decile_cuts(signals.three_columns(predictor(sample)))
            arm = {"fold": self.fit.name, "model": name, "leaky": self.design.leaky}
            arm |= self.design._asdict() | target._asdict()
            kept = {
                "train_seconds": seconds,
                "forward_latency_us": _latency_us(predictor, self.training[:1]),
                "decile_cuts": cuts.tolist(),
                "weights": None if self.design.leaky else pack(weights | self.scaler._asdict()),
            }
            cell.models.append(arm | facts | kept)
            predicted = self._predictions(target, labels, predictor, cuts, counts)
            for test_set, tested in self.fit.tests.items():
                names = {key: pl.lit(value) for key, value in (arm | {"test_set": test_set}).items()}
                cell.predictions.append(predicted[np.searchsorted(self.tested, tested)].with_columns(**names))

    def _predictions(
        self,
        target: Target,
        labels: np.ndarray,
        predictor: Predictor,
        cuts: np.ndarray,
        counts: dict[int, int],
    ) -> pl.DataFrame:
        times, probabilities = self.data.times[self.tested], signals.three_columns(predictor(self.testing))
        outcome = self.data.outcomes[target.horizon_ms]
        rows = pl.DataFrame(
            {
                "ts": times,
                "complete": self.data.grid.is_complete(times, self.design),
                "label": labels[self.tested],
                "balanced_call": signals.balanced_calls(probabilities, counts),
                "decile": signals.deciles(probabilities, cuts),
                **{f"p_{name}": probabilities[:, label + 1] for label, name in NAMES.items()},
                **outcome.of_trades(self.tested, np.sign(signals.lean(probabilities))),
            }
        )
        return rows if FLAT in counts else rows.with_columns(pl.col("label").replace(FLAT, None))


def _latency_us(predictor: Predictor, row: np.ndarray) -> float:
    seconds = []
    for _ in range(15):
        started = time.perf_counter()
        predictor(row)
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds) * 1e6
