"""The liquidity-state study."""

from collections.abc import Iterator

import polars as pl

from depthstore.feature_store.events.tables import EXCLUSIONS
from depthstore.features.events.tables import EVENT_MATCHING
from depthstore.features.events.windows import matching_warnings
from depthstore.lake import Lake, Table
from depthstore.lake.pending import pending
from depthstore.market.schemas import is_synthetic
from depthstore.models.liquidity import tables
from depthstore.models.liquidity.derivations import Scores
from depthstore.models.liquidity.plan import FoldPlan
from depthstore.models.liquidity.scores import ALL, FLOW_CELL, HEADLINE
from depthstore.report import conclusions
from depthstore.report import liquidity_charts as charts
from depthstore.report.blocks import Block, Conclusion, Heading, Notice, Rows, Text
from depthstore.report.liquidity_article import comparison

_LOPSIDED = 0.9
_VERDICT = ["robust", "admitted", "joint_gain", "ci_low", "ci_high", "context_gain", "context_ci_low"]
_GATE = [*_VERDICT, "n", "null_p95", "p_value"]


def blocks(lake: Lake) -> Iterator[Block]:
    plan = FoldPlan(lake)
    if not lake.files(tables.SCORES.name):
        yield Notice(
            "The study has not been built. Ingest books and a calendar, then run `depthstore build`."
        )
        return
    if pending(Scores(), lake).keys:
        yield Notice("Data or settings have changed since the study was built. Run `depthstore build`.")
        return
    scores = lake.scan(tables.SCORES).collect()
    venues = {str(venue): cells for (venue,), cells in scores.partition_by("venue", as_dict=True).items()}
    for venue, cells in venues.items():
        yield Heading(venue)
        yield from map(Conclusion, conclusions.liquidity(_main_steps(cells), plan.settings.interval))
    yield _introduction(scores)
    for venue, cells in venues.items():
        yield from _venue(plan, venue, cells)
    yield from _windows(lake)
    for venue, symbol, note in lake.scan(tables.NOTES).collect().iter_rows():
        yield Notice(note if symbol == ALL else f"{venue} {symbol}: {note}")


def _introduction(scores: pl.DataFrame) -> Block:
    if scores.is_empty():
        return Notice("There is too little data for any score. What is missing is listed below.")
    return Text(
        "Each model predicts the book's state after a scheduled release, and is compared with a simpler one. Its gain "
        "is the mean of its gains in log-loss and Brier score. It is admitted, which is the article's test, if the "
        "gain's interval is above zero and the gain is above 95% of those that shuffled inputs give by luck. Price "
        "drift or a daily cycle alone can pass that, so go by robust: it is admitted, and still gains when both "
        "models also know the context of price level, clock and recent past."
    )


def _venue(plan: FoldPlan, venue: str, scores: pl.DataFrame) -> Iterator[Block]:
    def stored(table: Table) -> pl.LazyFrame:
        keys = [key for key in plan.finished if key.venue == venue and key.symbol in scores["symbol"]]
        return plan.lake.scan(table, keys if table.partition_by else None).filter(venue=venue)

    level = f"{plan.settings.interval:.0%}"
    yield Heading(f"Verdicts: {venue}")
    steps = _main_steps(scores).select("model", "baseline", "symbol", "horizon", *_VERDICT)
    yield Rows(steps, "The main steps, on event windows")
    yield Heading(f"The ladder of gains: {venue}")
    yield charts.ladder(scores, level)
    more = [
        "win_share",
        "month_ci_low",
        "month_ci_high",
        "nll_gain",
        "brier_gain",
        "accuracy",
        "majority_rate",
    ]
    for panel, name in (("events", "event windows"), (ALL, "the full panel of events and controls")):
        rows = scores.filter(panel=panel, regime=ALL).select(
            "symbol", "horizon", "model", "baseline", *_GATE, *more
        )
        yield Rows(rows, f"Scores by symbol on {name}", {"p_value": ".3f"}, folded=True)
    yield from _flow(plan, scores, level)
    if len(counts := stored(tables.TRANSITIONS).collect()):
        yield Heading("Transitions")
        yield charts.transitions(counts)
        yield Heading("Calibration")
        models = [model for model, _ in charts.CURVES]
        yield charts.calibration(stored(tables.PREDICTIONS).filter(pl.col("model").is_in(models)).collect())
        yield Heading("Fold by fold")
        yield charts.fold_gains(stored(tables.FOLD_SCORES).collect())
        yield from _flags(stored(tables.CUTS).collect())
    yield from _counts(stored(tables.COUNTS).collect())
    yield from comparison(scores, is_synthetic(plan.lake))


def _main_steps(scores: pl.DataFrame) -> pl.DataFrame:
    cells = scores.filter(pl.col("symbol") != ALL, panel="events", regime=ALL)
    return pl.concat(cells.filter(model=model, baseline=baseline) for model, baseline in HEADLINE)


def _counts(counts: pl.DataFrame) -> Iterator[Block]:
    counts = counts.filter(horizon="5m").with_columns(
        pl.col("country").fill_null("world"), pl.col("importance").fill_null("unrated")
    )
    for name in ("country", "importance") if len(counts) else ():
        totals = counts.group_by(name).agg(pl.sum("windows")).sort("windows", name, descending=[True, False])
        rows = totals.with_columns(share=pl.col("windows") / pl.sum("windows"))
        yield Rows(rows, f"Tested event windows by {name}, over all symbols", {"share": ".0%"}, folded=True)


def _flow(plan: FoldPlan, scores: pl.DataFrame, level: str) -> Iterator[Block]:
    cells, shuffles = scores.filter(FLOW_CELL), plan.settings.shuffles
    family = cells.filter(panel=ALL)
    floor = f"Each null has {shuffles} shuffles, which cannot give a p-value under 1/{shuffles + 1}."
    if family.is_empty():
        yield Text(floor)
        return
    yield Heading("Trade flow on top of the book")
    yield charts.flow(scores, level)
    yield Text(
        f"{family['robust'].sum()} of these {len(family)} cells are robust. {family['admitted'].sum()} are admitted, "
        f"{family['admitted_hour'].sum()} under the stricter null, and {family['discovery'].sum()} have a gain with a "
        "Benjamini-Hochberg q-value of at most "
        f"{plan.settings.false_discovery_rate:g}. {floor}"
    )
    stricter = ["q_value", "null_p95_hour", "admitted_hour", "permutable_hour"]
    rows = cells.sort("panel", "symbol", "horizon", "regime").select(
        "panel", "symbol", "horizon", "regime", *_GATE, *stricter
    )
    yield Rows(
        rows, "The flow cells", dict.fromkeys(("p_value", "q_value", "permutable_hour"), ".3f"), folded=True
    )


def _flags(cuts: pl.DataFrame) -> Iterator[Block]:
    yield charts.flag_shares(cuts)
    lopsided = cuts.filter(~pl.col("test_share").is_between(1 - _LOPSIDED, _LOPSIDED), horizon="5m")
    for symbol, descriptor, folds in (
        lopsided.group_by("symbol", "descriptor", maintain_order=True).len().iter_rows()
    ):
        yield Notice(
            f"{symbol}: in {folds} of the folds, {descriptor} flags over {_LOPSIDED:.0%} or under {1 - _LOPSIDED:.0%} "
            "of the windows. There the state partly says which month it is, so go by robust."
        )


def _windows(lake: Lake) -> Iterator[Block]:
    months = lake.scan(EVENT_MATCHING).collect()
    if months.is_empty():
        return
    events, unmatched, controls = (int(months[name].sum()) for name in ("events", "unmatched", "controls"))
    yield Heading("Windows")
    yield Text(
        f"The calendar gives {events:,} event windows and {controls:,} controls. {unmatched:,} events "
        f"({unmatched / events:.1%}) have no control: their slot is busy in later weeks, or the calendar ends."
    )
    yield from map(Notice, matching_warnings(lake))
    reason = ["venue", "symbol", "horizon", "reason"]
    left_out = lake.scan(EXCLUSIONS).group_by(reason).agg(windows=pl.len()).sort(reason).collect()
    if len(left_out):
        yield Rows(left_out, "Windows left out of the months that have books, by reason.")
