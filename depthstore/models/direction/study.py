"""Fitting a month's stale studies, and keeping their models and predictions in the lake."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from threadpoolctl import threadpool_limits

from depthstore.lake import Lake, Provenance, Staged
from depthstore.models.direction.dataset import Dataset, read_dataset
from depthstore.models.direction.fitting import fit_cells
from depthstore.models.direction.plan import FitPlan
from depthstore.models.direction.sampling import PARTS, TRAIN
from depthstore.models.direction.tables import FITTED, MODELS, PREDICTIONS, SAMPLES, Study
from depthstore.times import DAY, MILLISECOND, Month


def fit_month(lake: Lake, month: Month, progress: Callable[[str], None] = lambda line: None) -> list[Study]:
    """Gives the studies that were fitted or removed."""
    plan = FitPlan(lake)
    wanted = plan.fits()
    stale = [study for study in plan.stale_fits() if study.month == str(month)]
    for study in stale:
        staged = _fit(plan, study, wanted[study], progress) if study in wanted else {}
        for table in FITTED:
            lake.commit(table, [staged[table.name]] if staged else [], [] if staged else [study])
    return stale


def _fit(
    plan: FitPlan, study: Study, provenance: Provenance, progress: Callable[[str], None]
) -> dict[str, Staged]:
    lake, settings = plan.lake, plan.settings
    notes: list[str] = []
    data = read_dataset(lake, plan.days[study], settings, notes)
    total = sum(map(len, settings.cells().values()))
    with (
        lake.writer(PREDICTIONS, study, provenance) as predictions,
        lake.writer(MODELS, study, provenance) as models,
        # Sums then do not depend on the number of cores.
        threadpool_limits(1, "blas"),
    ):
        for number, cell in enumerate(fit_cells(data, settings, notes) if data else (), 1):
            models.write(pa.Table.from_pylist(cell.models, MODELS.schema))
            if rows := cell.predictions.height:
                # A row group a cell, so that scoring holds one cell at a time.
                predictions.write(cell.predictions.with_columns(fold=pl.lit(study.month)), rows)
            progress(f"{study}: fitted {number} of {total} cells")
    samples = pa.Table.from_pylist(list(_samples(data, notes)), SAMPLES.schema)
    return {
        PREDICTIONS.name: predictions.staged,
        MODELS.name: models.staged,
        SAMPLES.name: lake.stage(SAMPLES, study, provenance, samples),
    }


def _samples(data: Dataset | None, notes: list[str]) -> Iterator[dict[str, Any]]:
    for place, part in enumerate(PARTS):
        times = data.times[data.parts == place] if data else np.empty(0, np.int64)
        row = {"part": part, "n": len(times), "days": len(np.unique(times // DAY))}
        if data and len(times):
            row |= {"first_at": int(times[0]), "last_at": int(times[-1])}
            row["embargo_ms"] = data.reach.embargo / MILLISECOND
        yield row | {"notes": notes if part == TRAIN else []}
