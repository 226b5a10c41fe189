"""Fitting one study, and writing its models and predictions."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from threadpoolctl import threadpool_limits

from depthstore.feature_store.read.features import FeatureReader
from depthstore.lake.derivation import Made
from depthstore.models.direction.dataset import Dataset, read_dataset
from depthstore.models.direction.fitting import fit_cells
from depthstore.models.direction.folds import Fit, fits_of
from depthstore.models.direction.plan import FitPlan
from depthstore.models.direction.tables import FOLDS, MODELS, PREDICTIONS, SAMPLES, TEST_SETS, Study
from depthstore.progress import Progress
from depthstore.times import DAY, MILLISECOND


def fit_study(plan: FitPlan, progress: Progress, study: Study) -> Made:
    provenance = plan.fits()[study]
    assert provenance is not None
    lake, settings = plan.lake, plan.settings
    notes: list[str] = []
    data = read_dataset(FeatureReader(lake), plan.earlier(study), plan.days[study], settings, notes)
    fits = fits_of(data, study.month, settings, notes) if data else []
    total, folds = sum(map(len, settings.cells().values())), []
    with (
        lake.writer(PREDICTIONS, study, provenance) as predictions,
        lake.writer(MODELS, study, provenance) as models,
        # One thread, so that rounding does not depend on the number of cores.
        threadpool_limits(1, "blas"),
    ):
        for number, cell in enumerate(fit_cells(data, fits, settings, notes) if data else (), 1):
            models.write(
                pa.Table.from_pylist(
                    [row for row in cell.models if row["fold"] == study.month], MODELS.schema
                )
            )
            folds += [row | {"weights": None} for row in cell.models]
            # One row group for each cell, so that scoring holds one cell at a time.
            rows = pl.concat(cell.predictions)
            predictions.write(rows, rows.height)
            progress(f"{study}: fitted {number} of {total} cells")
    return [
        (PREDICTIONS, predictions.staged),
        (MODELS, models.staged),
        (FOLDS, pa.Table.from_pylist(folds, FOLDS.schema)),
        (SAMPLES, pa.Table.from_pylist(list(_samples(study, data, fits, notes)), SAMPLES.schema)),
    ]


def _samples(
    study: Study, data: Dataset | None, fits: list[Fit], notes: list[str]
) -> Iterator[dict[str, Any]]:
    parts = {"train": [fit.train for fit in fits if fit.name == study.month]}
    parts |= {name: [fit.tests[name] for fit in fits if name in fit.tests] for name in TEST_SETS}
    for part, rows in parts.items():
        row = {
            "part": part,
            "n": 0,
            "days": 0,
            "notes": list(dict.fromkeys(notes)) if part == "train" else [],
        }
        if data and rows:
            times = data.times[np.concatenate(rows)]
            row |= {"n": len(times), "days": len(np.unique(times // DAY))}
            row |= {"first_at": int(times.min()), "last_at": int(times.max())}
            row["embargo_ms"] = data.reach.embargo / MILLISECOND
        yield row
