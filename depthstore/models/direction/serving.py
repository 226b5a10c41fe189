"""Loading a fitted model from the lake, and predicting with it."""

import json
import os
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl

from depthstore.errors import DepthstoreError
from depthstore.feature_store.read.features import FeatureReader
from depthstore.lake import Day, Lake
from depthstore.lake.pending import require_built
from depthstore.models.direction import format_1
from depthstore.models.direction.dataset import read_grid
from depthstore.models.direction.derivations import Fits
from depthstore.models.direction.inputs import Filter, Scaler, input_reach, input_rows
from depthstore.models.direction.labels import NAMES
from depthstore.models.direction.learners import learner
from depthstore.models.direction.sampling import STEP, covering_times
from depthstore.models.direction.settings import FEATURE_DEPTH, LEAKY, Design
from depthstore.models.direction.signals import three_columns
from depthstore.models.direction.smoothing import Variances
from depthstore.models.direction.tables import ARM, FEATURE_VERSIONS, KALMAN_COLUMNS, MODELS, Study
from depthstore.models.evaluation.storage import unpack
from depthstore.times import DAY, Month, day_of, from_micros, instant, to_micros

_TIME = pl.Datetime("us", "UTC")
_TIMES_A_READ = 5_000


class DirectionModel:
    """A fitted model of one instrument. `details` is its row of `direction_models`, less the weights."""

    def __init__(self, lake: Lake, row: dict[str, Any]) -> None:
        versions = json.loads(row["feature_versions"])
        if versions not in (FEATURE_VERSIONS, format_1.FEATURE_VERSIONS):
            raise DepthstoreError(
                f"The model learnt from the feature versions {versions}, and this depthstore computes "
                f"{FEATURE_VERSIONS}. Run `depthstore build` to fit it again."
            )
        self._read_grid = read_grid if versions == FEATURE_VERSIONS else format_1.read_grid
        weights = unpack(row["weights"])
        self.details = {name: value for name, value in row.items() if name != "weights"}
        self.trained_until: datetime = row["trained_until"]
        self._lake, self._instrument = lake, (row["venue"], row["symbol"])
        self._design = Design(*(row[name] for name in Design._fields))
        self._reach = input_reach(self._design.history, centred=False)
        self._scaler = Scaler(*(weights[name] for name in Scaler._fields))
        self._predictor = learner(row["model"]).restore(weights)
        q, r, size_q, size_r = (row[name] for name in KALMAN_COLUMNS)
        self._variances = None if q is None else Filter(Variances(q, r), Variances(size_q, size_r))

    def predict(self, times: Iterable[datetime | str], in_sample: bool = False) -> pl.DataFrame:
        """One row for each time, in order: `ts`, `clock_at`, `p_down`, `p_flat` and `p_up`.

        `clock_at` is the last step of the 100 ms clock, and only books available by then are read. The
        probabilities are null unless the five seconds before it, and the model's history, have unbroken books.
        A time before `trained_until` is refused without `in_sample`, as the model has seen what followed it.
        """
        micros = _micros(times)
        if len(micros) and micros.min() < to_micros(self.trained_until) and not in_sample:
            raise DepthstoreError(
                f"The model was trained on books up to {self.trained_until.isoformat()}, so it has seen the "
                f"future of {from_micros(micros.min()).isoformat()}. Ask for later times, load an earlier month's "
                "model, or pass in_sample=True."
            )
        self._lake = self._lake.latest()
        reader = FeatureReader(self._lake)
        clock, places = np.unique(micros // STEP * STEP, return_inverse=True)
        probabilities = np.full((len(clock), len(NAMES)), np.nan, np.float32)
        unbroken = np.flatnonzero(self._unbroken(reader, clock))
        for start in range(0, len(unbroken), _TIMES_A_READ):
            rows = unbroken[start : start + _TIMES_A_READ]
            covering = covering_times(clock[rows], self._reach)
            grid = self._read_grid(reader, *self._instrument, covering, self._design.depth)
            steps = np.searchsorted(grid.times, clock[rows])
            if (found := grid.has_books(steps, self._reach)).any():
                inputs = input_rows(grid, steps[found], self._design, self._variances)
                probabilities[rows[found]] = three_columns(self._predictor(self._scaler.standardise(inputs)))
        stamps = pl.DataFrame({"ts": micros, "clock_at": clock[places]}).cast(_TIME)
        columns = {f"p_{name}": probabilities[places, label + 1] for label, name in NAMES.items()}
        return stamps.hstack(pl.DataFrame(columns, nan_to_null=True))

    def _unbroken(self, reader: FeatureReader, clock: np.ndarray) -> np.ndarray:
        """Whether each step's history lost no data, even between two steps, and has no held-back day."""
        starts = clock - self._reach.back
        days = [
            Day(*self._instrument, day_of(each * DAY)) for each in np.union1d(starts // DAY, clock // DAY)
        ]
        reader.plan.verdicts.require_judged(days)
        return reader.plan.feeds.timeline("books", days).unbroken(starts, clock + 1)


def load_model(
    lake: Lake | str | os.PathLike[str],
    venue: str,
    symbol: str,
    *,
    month: str | None = None,
    model: str = "logistic",
    inputs: str = "features",
    smoother: str = "raw",
    task: str = "binary",
    horizon_ms: int = 500,
    depth: int = FEATURE_DEPTH,
    history: int = 1,
) -> DirectionModel:
    """The model of one arm, fitted on `month` (YYYY-MM) or else on the latest month that has it."""
    if smoother == LEAKY:
        raise DepthstoreError(
            f"{LEAKY} reads one second of the future, so no model of it is kept. Use savgol_lagged or savgol_edge."
        )
    lake = lake.latest() if isinstance(lake, Lake) else Lake(lake)
    arm = dict(zip(ARM, (model, inputs, smoother, False, task, horizon_ms, depth, history), strict=True))
    studies = [Study(*key) for key in lake.files(MODELS.name) if key[:2] == (venue, symbol)]
    for study in reversed(studies):
        if month is None or study.month == str(Month.parse(month)):
            for row in lake.scan(MODELS, [study]).filter(**arm).collect().to_dicts():
                if lake.as_of is None and not format_1.is_current(lake, study):
                    require_built(Fits(), lake, {study}.__contains__)
                return DirectionModel(lake, row)
    asked = ", ".join(f"{name}={value!r}" for name, value in arm.items() if name != "leaky")
    raise DepthstoreError(
        f"The lake has no direction model of {venue} {symbol}{f' in {month}' if month else ''} with {asked}. "
        "The table direction_models lists those that it has, and direction_notes says what could not be fitted. "
        "To add one, widen the grid under [direction] in depthstore.toml and run `depthstore build`."
    )


def _micros(times: Iterable[datetime | str]) -> np.ndarray:
    if isinstance(times, str | datetime):
        times = [times]
    return np.array([to_micros(instant(each, "Each of times")) for each in times], np.int64)
