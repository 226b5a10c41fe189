"""Bringing the study's tables up to date: a month's folds, their nulls, and the scores of all months."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import polars as pl
from filelock import FileLock
from threadpoolctl import threadpool_limits

from depthstore.features.events.inputs import InstrumentMonth
from depthstore.features.events.measures import OUTCOMES, SUMMARIES, update_measures
from depthstore.features.events.settings import HORIZONS
from depthstore.features.events.windows import EVENT_WINDOWS
from depthstore.lake import Lake, Provenance, Table
from depthstore.models.liquidity import tables
from depthstore.models.liquidity.estimators import UserClassifier
from depthstore.models.liquidity.fold import Fold
from depthstore.models.liquidity.model_rows import CUTS_MODEL, to_rows
from depthstore.models.liquidity.notes import notes
from depthstore.models.liquidity.nulls import shuffled_losses
from depthstore.models.liquidity.provenance import FoldPlan
from depthstore.models.liquidity.scores import score
from depthstore.times import Month

Progress = Callable[[str], None]


def update_folds(lake: Lake, month: Month) -> int:
    """Fit and test the month's stale folds, after measuring any earlier windows that are not. Returns how many."""
    plan = _plan(lake, month)
    stale = [key for key in plan.stale_folds() if key.month == str(month)]
    for key in stale:
        parts: dict[str, list[pl.DataFrame]] = defaultdict(list)
        with threadpool_limits(1):
            for horizon, fold in _folds(plan, key):
                for table, rows in _fold_rows(fold):
                    parts[table.name].append(rows.with_columns(horizon=pl.lit(horizon)))
        for table in tables.FOLD_TABLES:
            _write(lake, table, key, plan.provenance(table, key), parts[table.name])
    for table in tables.FOLD_TABLES:
        _remove_obsolete(plan, table, month)
    return len(stale)


def update_nulls(lake: Lake, month: Month, progress: Progress = lambda line: None) -> int:
    """Each symbol's fold is committed when it is done, so an interrupted run repeats only the one under way."""
    plan = _plan(lake, month)
    stale = [key for key in plan.stale_nulls() if key.month == str(month)]
    for key in stale:
        parts = []
        for horizon, fold in _folds(plan, key):
            found = [
                rows.with_columns(horizon=pl.lit(horizon))
                for rows in shuffled_losses(fold, key.symbol, plan.settings.shuffles)
            ]
            parts += found
            if found:
                progress(
                    f"shuffles {key.month} {key.symbol} {horizon}: {len(found) * plan.settings.shuffles} refits done"
                )
        _write(lake, tables.NULLS, key, plan.provenance(tables.NULLS, key), parts)
    _remove_obsolete(plan, tables.NULLS, month)
    return len(stale)


def update_scores(lake: Lake) -> None:
    """Score the folds that are finished. The notes name those that are not."""
    with FileLock(lake.storage.workspace / "liquidity_scores.lock"):
        lake.refresh()
        plan = FoldPlan(lake)
        if plan.scores_are_current():
            return
        predictions, nulls, folds = (
            lake.scan(table, plan.finished).collect()
            for table in (tables.PREDICTIONS, tables.NULLS, tables.FOLDS)
        )
        with threadpool_limits(1):
            scored = score(predictions, nulls, plan.settings)
        provenance = plan.scores()
        _write(lake, tables.NOTES, (), provenance, [notes(plan, folds, scored)])
        _write(lake, tables.FOLD_SCORES, (), provenance, [scored.by_fold])
        _write(lake, tables.SCORES, (), provenance, [scored.cells])


def usable_windows(lake: Lake, keys: Sequence[InstrumentMonth]) -> pl.DataFrame:
    """A row for each window and horizon of one instrument, as `Fold` takes them."""
    windows = (
        lake.scan(EVENT_WINDOWS, [(key.month,) for key in keys])
        .select("window_id", "kind", "window_at", "cluster_at")
        .collect()
    )
    summaries = lake.scan(SUMMARIES, keys).drop(*SUMMARIES.partition_by, "ts", "available_at").collect()
    outcomes = (
        lake.scan(OUTCOMES, keys)
        .drop(*OUTCOMES.partition_by, "ts", "books")
        .rename({"available_at": "closed_at"})
        .collect()
    )
    return (
        windows.join(summaries, on="window_id").join(outcomes, on="window_id").sort("window_at", "window_id")
    )


def _plan(lake: Lake, month: Month) -> FoldPlan:

    update_measures(lake, lambda each: each <= month)
    return FoldPlan(lake)


def _folds(plan: FoldPlan, key: InstrumentMonth) -> Iterator[tuple[str, Fold]]:
    windows = usable_windows(plan.lake, [each for each in plan.folds if each[:2] == key[:2] and each <= key])
    for horizon in HORIZONS:
        yield horizon, Fold(windows.filter(horizon=horizon), Month.parse(key.month), plan.settings)


def _fold_rows(fold: Fold) -> Iterator[tuple[Table, pl.DataFrame]]:
    yield tables.FOLDS, fold.summary()
    if fold.shortfall:
        return
    yield tables.CUTS, fold.cut_rows()
    yield tables.TRANSITIONS, fold.transitions()
    yield tables.SHARES, fold.shares()
    yield tables.MODELS, to_rows(CUTS_MODEL, {"cuts": fold.cuts})
    for layer in fold.layers:
        fitted = fold.fit(layer)
        yield tables.PREDICTIONS, fold.predictions(layer, fitted)
        if not isinstance(layer.estimator, UserClassifier):
            yield tables.MODELS, to_rows(layer.name, fitted)


def _write(
    lake: Lake, table: Table, key: tuple[str, ...], provenance: Provenance, parts: list[pl.DataFrame]
) -> None:
    rows = pl.concat(parts) if parts else table.schema.empty_table()
    lake.commit(table, [lake.stage(table, key, provenance, rows)])


def _remove_obsolete(plan: FoldPlan, table: Table, month: Month) -> None:
    if obsolete := [key for key in plan.obsolete(table.name) if key[-1] == str(month)]:
        plan.lake.commit(table, [], remove=obsolete)
