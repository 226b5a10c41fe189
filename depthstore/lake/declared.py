"""The tables that the product declares, so that SQL has each one before it has a row."""

from functools import cache
from importlib import import_module

from depthstore.lake.tables import Table

_HOMES = (
    *("market.schemas", "market.series", "market.trade_gaps", "market.verdicts"),
    *("ingest.sources.registry", "ingest.calendar.tables", "quality.results"),
    *("features.events.tables", "feature_store.events.tables"),
    *("feature_store.registry.tables", "feature_store.registry.model_tables"),
    *("models.liquidity.tables", "models.direction.tables"),
)
"""Every query imports them, so they import nothing heavy."""


@cache
def declared_tables() -> dict[str, Table]:
    """All but `books`, whose columns depend on the lake's depth, and those of views."""
    found = (each for home in _HOMES for each in vars(import_module(f"depthstore.{home}")).values())
    return {each.name: each for each in found if isinstance(each, Table)}
