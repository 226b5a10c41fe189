"""Fitting one study, and writing its models and predictions."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from threadpoolctl import threadpool_limits

from depthstore.lake.derivation import Made, Progress
from depthstore.models.direction.dataset import Dataset, read_dataset
from depthstore.models.direction.fitting import fit_cells
from depthstore.models.direction.plan import FitPlan
from depthstore.models.direction.sampling import PARTS, TRAIN
from depthstore.models.direction.tables import MODELS, PREDICTIONS, SAMPLES, Study
from depthstore.times import DAY, MILLISECOND


def fit_study(plan: FitPlan, progress: Progress, study: Study) -> Made:
    provenance = plan.fits()[study]
    assert provenance is not None
    lake, settings = plan.lake, plan.settings
    notes: list[str] = []
    data = read_dataset(lake, plan.days[study], settings, notes)
    total = sum(map(len, settings.cells().values()))
    with (
        lake.writer(PREDICTIONS, study, provenance) as predictions,
        lake.writer(MODELS, study, provenance) as models,
        # One thread, so that rounding does not depend on the number of cores.
        threadpool_limits(1, "blas"),
    ):
        for number, cell in enumerate(fit_cells(data, settings, notes) if data else (), 1):
            models.write(pa.Table.from_pylist(cell.models, MODELS.schema))
            if rows := cell.predictions.height:
                # One row group for each cell, so that scoring holds one cell at a time.
                predictions.write(cell.predictions.with_columns(fold=pl.lit(study.month)), rows)
            progress(f"{study}: fitted {number} of {total} cells")
    samples = pa.Table.from_pylist(list(_samples(data, notes)), SAMPLES.schema)
    return [(PREDICTIONS, predictions.staged), (MODELS, models.staged), (SAMPLES, samples)]


def _samples(data: Dataset | None, notes: list[str]) -> Iterator[dict[str, Any]]:
    for place, part in enumerate(PARTS):
        times = data.times[data.parts == place] if data else np.empty(0, np.int64)
        row = {"part": part, "n": len(times), "days": len(np.unique(times // DAY))}
        if data and len(times):
            row |= {"first_at": int(times[0]), "last_at": int(times[-1])}
            row["embargo_ms"] = data.reach.embargo / MILLISECOND
        yield row | {"notes": notes if part == TRAIN else []}
