"""Which releases were scheduled, and so known beforehand. No vendor's export says so."""

from collections.abc import Sequence
from datetime import timedelta

import polars as pl

from depthstore.ingest.calendar.countries import EURO_AREA
from depthstore.ingest.calendar.layout import PLAIN

_SURPRISE = r"emergency|unscheduled|extraordinary|unexpected|surprise|intervention|inter-?meeting"
_REMARKS = (
    r"\b(speaks|speech|remarks|testif\w+|testimony|interview|summit|meetings?|ruling|confidence vote)\b"
)
_RECORD = r"\b(minutes|accounts)\b"
_RATE_DECISION = (
    r"\b(interest|funds|policy|bank|cash|overnight|refinancing|operations|deposit|facility|repo|prime|discount"
    r"|lending|libor|bid|call|base|key) rate\b|\brate (decision|on deposit)"
)
_WITH_DECISION = (
    r"\b(statement|press conference|announcement|monetary policy|projections|outlook report|votes?"
    r"|asset purchase|purchase program\w*|reserve (requirement|ratio))\b"
)
_DECISION_LASTS = timedelta(hours=2)


def is_scheduled(rows: pl.DataFrame, scheduled: Sequence[str], unscheduled: Sequence[str]) -> pl.Series:
    """For rows in order of time. The user's name patterns hold over the rules, and `unscheduled` over all.

    A vendor's statistics are scheduled. A central bank can meet at any time, so its decision counts only if it
    has a forecast, and its statements only if they come with such a decision.
    """
    at, name = pl.col("release_at"), pl.col("name").str.to_lowercase()
    is_decision = name.str.contains(_RATE_DECISION)
    # The Bank of Japan announces the day of a decision, but not its time.
    foreseen = pl.col("forecast_text").is_not_null() & pl.col("country").ne_missing("JP")
    area = pl.col("country").replace(EURO_AREA, "EU")
    decided_at = pl.when(is_decision & foreseen & pl.col("timed")).then(at).max().over(area, at)
    with_decision = (at - pl.col("decided_at").forward_fill().over(area) <= _DECISION_LASTS).fill_null(False)
    by_rule = (
        pl.when((pl.col("vendor") == PLAIN) | name.str.contains(_SURPRISE))
        .then(False)
        .when(name.str.contains(_RECORD) | pl.col("importance").eq_missing("holiday"))
        .then(True)
        .when(name.str.contains(_REMARKS))
        .then(False)
        .when(is_decision | name.str.contains(_WITH_DECISION))
        .then(foreseen | with_decision)
        .otherwise(True)
    )
    verdict = (by_rule | _named(scheduled)) & ~_named(unscheduled)
    return rows.with_columns(decided_at=decided_at).select(verdict).to_series()


def _named(patterns: Sequence[str]) -> pl.Expr:
    """Whether a pattern matches the release's name, alone or after its UTC date."""
    if not patterns:
        return pl.lit(False)
    choices = "|".join(".*".join(map(pl.escape_regex, each.split("*"))) for each in patterns)
    dated = pl.format("{} {}", pl.col("release_at").dt.date(), "name")
    return dated.str.contains(rf"(?is)^(\S+ )?({choices})$")
