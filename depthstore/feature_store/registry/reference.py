"""The reference of views, in Markdown, from their definitions."""

from collections.abc import Iterable

from depthstore.features.view import Definition
from depthstore.times import DAY, HOUR, MILLISECOND, MINUTE, SECOND

_UNITS = {"d": DAY, "h": HOUR, "min": MINUTE, "s": SECOND, "ms": MILLISECOND, "us": 1}


def reference(views: Iterable[Definition]) -> str:
    """An entry for each, features before labels."""
    return "\n".join(map(_entry, sorted(views, key=lambda view: (view.is_label, view.name, view.version))))


def _entry(view: Definition) -> str:
    default_age = "twice the cadence, at least 5 s"
    facts = {
        "SQL": f"`{view.table_name}`",
        "Inputs": ", ".join(f"`{read}`" for read in view.inputs.values()),
        "Cadence": "the source's" if view.cadence is None else _spoken(view.cadence),
        "Lookback": _spoken(view.longest_lookback) + " before midnight" * view.restarts_daily,
    }
    if view.horizon is None:
        facts["Maximum age"] = default_age if view.max_age is None else _spoken(view.max_age)
    else:
        facts["Horizon"] = _spoken(view.horizon)
    if view.instruments:
        facts["Built for"] = ", ".join(f"`{each}`" for each in view.instruments)
    table = [f"| {' | '.join(cells)} |" for cells in (facts, ["---"] * len(facts), facts.values())]
    return "\n".join([f"## {view}", "", *table, "", view.description, ""])


def _spoken(micros: int) -> str:
    return (
        next(f"{micros // size} {unit}" for unit, size in _UNITS.items() if micros % size == 0)
        if micros
        else "0 s"
    )
