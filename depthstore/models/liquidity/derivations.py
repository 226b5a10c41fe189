"""The study's tables: a fold for each instrument and month, its shuffle nulls, and the scores of all folds."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import polars as pl
from threadpoolctl import threadpool_limits

from depthstore.errors import DepthstoreError
from depthstore.feature_store.events.measures import EVENT_MEASURES
from depthstore.feature_store.events.releases import timed_releases
from depthstore.feature_store.events.tables import OUTCOMES, SUMMARIES, InstrumentMonth
from depthstore.features.arrays import micros
from depthstore.features.events.settings import HORIZONS
from depthstore.features.events.tables import EVENT_WINDOWS
from depthstore.lake import Derivation, Key, Lake, Provenance, Table, Upstream
from depthstore.lake.derivation import ALL_EARLIER, Among, Made, Wanted
from depthstore.lake.pending import require_built
from depthstore.models.evaluation.storage import to_rows
from depthstore.models.liquidity import tables
from depthstore.models.liquidity.features import read_features, view_tables
from depthstore.models.liquidity.fold import LiquidityFold
from depthstore.models.liquidity.layers import ladder
from depthstore.models.liquidity.notes import notes
from depthstore.models.liquidity.nulls import shuffled_losses
from depthstore.models.liquidity.plan import FoldPlan
from depthstore.models.liquidity.releases import counts, release_inputs
from depthstore.models.liquidity.scores import ALL, HEADLINE, score
from depthstore.models.liquidity.settings import LiquiditySettings
from depthstore.models.liquidity.tables import CUTS_MODEL
from depthstore.progress import Progress
from depthstore.times import Month

_MEASURES = tuple(
    Upstream(table.name, days_before=ALL_EARLIER) for table in (SUMMARIES, OUTCOMES, tables.INPUTS)
)


class LayerInputs(Derivation):
    """They are read from the store once for each month, and not again for every fold that trains on it."""

    name, group, tables = tables.INPUTS.name, "liquidity", (tables.INPUTS,)

    def __init__(self, views: Sequence[str] = ()) -> None:
        self.upstream = (Upstream(SUMMARIES.name), *(Upstream(each, days_before=1) for each in views))

    def wanted(self, lake: Lake, among: Among) -> Wanted:
        plan = FoldPlan(lake)
        return {
            key: Provenance(
                "liquidity_inputs@1",
                {"windows": plan.inputs.measures(key).fingerprint, "features": plan.features(key)},
            )
            for key in filter(among, plan.folds if plan.settings.features else ())
        }

    def make(self, lake: Lake, key: InstrumentMonth) -> Made:
        require_built(EVENT_MEASURES, lake, key.__eq__)
        windows = lake.scan(SUMMARIES, [key]).select("window_id", "ts", "book_age").collect()
        rows = read_features(lake, LiquiditySettings.of(lake).features, key.venue, key.symbol, windows)
        yield tables.INPUTS, rows.drop("ts", "book_age").unpivot(index="window_id", variable_name="feature")


class LiquidityFolds(Derivation):
    name, group = tables.FOLDS.name, "liquidity"
    tables: Sequence[Table] = tables.FOLD_TABLES
    upstream: Sequence[Upstream] = _MEASURES

    def wanted(self, lake: Lake, among: Among) -> Wanted:
        plan = FoldPlan(lake)
        folds = filter(among, plan.folds)
        return {key: {table.name: plan.provenance(table, key) for table in self.tables} for key in folds}

    def make(self, lake: Lake, key: InstrumentMonth) -> Made:
        parts: dict[str, list[pl.DataFrame]] = defaultdict(list)
        with threadpool_limits(1):
            for horizon, fold in _folds(FoldPlan(lake), key):
                for table, rows in _fold_rows(fold):
                    parts[table.name].append(rows.with_columns(horizon=pl.lit(horizon)))
        return [_joined(table, parts[table.name]) for table in self.tables]


class Nulls(LiquidityFolds):
    name = tables.NULLS.name
    tables, upstream = (tables.NULLS,), (Upstream(tables.FOLDS.name),)

    @contextmanager
    def session(self, lake: Lake, keys: Sequence[Key], progress: Progress) -> Iterator[Callable[..., Made]]:
        plan = FoldPlan(lake)

        def make(key: InstrumentMonth) -> Made:
            parts = []
            for horizon, fold in _folds(plan, key):
                for rows in shuffled_losses(fold, key.symbol, plan.settings.shuffles):
                    parts.append(rows.with_columns(horizon=pl.lit(horizon)))
                    progress(
                        f"shuffles {key.month} {key.symbol}: {len(parts) * plan.settings.shuffles} refits done"
                    )
            yield _joined(tables.NULLS, parts)

        yield make


class Scores(Derivation):
    """Of the folds that are finished. The notes name those that are not."""

    name, group, monthly = tables.SCORES.name, "liquidity", False
    tables, upstream = tables.SCORE_TABLES, (Upstream(tables.PREDICTIONS.name), Upstream(tables.NULLS.name))

    def wanted(self, lake: Lake, among: Among) -> Wanted:
        plan = FoldPlan(lake)
        started = plan.inputs.instruments or plan.inputs.windows or lake.files(self.name)
        return {(): plan.scores()} if started else {}

    def make(self, lake: Lake, key: Key) -> Made:
        plan = FoldPlan(lake)
        predictions, nulls, folds = (
            lake.scan(table, plan.finished).collect()
            for table in (tables.PREDICTIONS, tables.NULLS, tables.FOLDS)
        )
        with threadpool_limits(1):
            scored = score(predictions, nulls, ladder(plan.settings), plan.settings)
        yield tables.NOTES, notes(plan, folds, scored)
        tested = predictions.filter(model="marginal")
        yield tables.COUNTS, counts(tested, lake.scan(EVENT_WINDOWS).collect(), timed_releases(lake))
        yield tables.FOLD_SCORES, scored.by_fold
        yield tables.SCORES, scored.cells

    def figures(self, lake: Lake, month: Month | None) -> Mapping[str, Mapping[str, float]]:
        """For each main step, how many symbols and horizons earn each verdict on event windows."""
        cells = lake.scan(tables.SCORES).filter(pl.col("symbol") != ALL, panel="events", regime=ALL).collect()
        steps = {
            f"{model} over {below}": cells.filter(model=model, baseline=below) for model, below in HEADLINE
        }
        steps = {name: rows for name, rows in steps.items() if len(rows)}
        found = {
            f"{verdict}: {name}": int(rows[verdict].sum())
            for verdict in ("robust", "admitted")
            for name, rows in steps.items()
        }
        return {self.name: found | {f"cells: {name}": len(rows) for name, rows in steps.items()}}


def derivations(lake: Lake) -> list[Derivation]:
    try:
        references = LiquiditySettings.of(lake).features
    except DepthstoreError:
        references = []  # The study reports its settings when it is planned, and holds up nothing else.
    return [LayerInputs(view_tables(lake, references)), LiquidityFolds(), Nulls(), Scores()]


def usable_windows(plan: FoldPlan, keys: Sequence[InstrumentMonth]) -> pl.DataFrame:
    """A row for each window and horizon of one instrument, as `Fold` takes them."""
    lake = plan.lake
    windows = (
        lake.scan(EVENT_WINDOWS, [(key.month,) for key in keys])
        .select("window_id", "kind", "window_at", "cluster_at")
        .collect()
    )
    times = micros(windows, "window_at")
    windows = windows.hstack(release_inputs(timed_releases(lake), times, plan.inputs.settings, plan.settings))
    if len(features := lake.scan(tables.INPUTS, keys).collect()):
        windows = windows.join(features.pivot("feature", index="window_id", values="value"), on="window_id")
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


def _folds(plan: FoldPlan, key: InstrumentMonth) -> Iterator[tuple[str, LiquidityFold]]:
    months = plan.months(key)
    for needed in (EVENT_MEASURES, LayerInputs()):
        require_built(needed, plan.lake, set(months).__contains__)
    windows = usable_windows(plan, months)
    for horizon in HORIZONS:
        yield horizon, LiquidityFold(windows.filter(horizon=horizon), Month.parse(key.month), plan.settings)


def _fold_rows(fold: LiquidityFold) -> Iterator[tuple[Table, pl.DataFrame]]:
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
        if layer.is_stored:
            yield tables.MODELS, to_rows(layer.name, fitted)


def _joined(table: Table, parts: list[pl.DataFrame]) -> tuple[Table, object]:
    return table, pl.concat(parts) if parts else table.schema.empty_table()
