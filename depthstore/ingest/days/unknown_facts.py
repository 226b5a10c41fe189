"""What a lake's rows lack for want of a venue's facts, and how to state them."""

from collections.abc import Iterator

import pyarrow as pa

from depthstore.errors import DepthstoreError
from depthstore.ingest.days.plan import BOOKS, DayPlan, offered_plans
from depthstore.ingest.sources.registry import TRADES
from depthstore.lake import Lake
from depthstore.market.size_units import default_unit
from depthstore.market.stored_stream import UNKNOWN
from depthstore.market.venues import Venues


def unknown_facts(lake: Lake) -> list[str]:
    """A sentence for each venue and fact, and for each venue that only the settings name."""
    try:
        plans = offered_plans(lake)
    except (DepthstoreError, OSError, pa.ArrowInvalid):
        return []  # A damaged registry is for `check` to report.
    first_symbols: dict[tuple[str, ...], str] = {}
    for (table, day), day_plan in plans.items():
        for lack in _lacks(lake, table, day_plan):
            first_symbols.setdefault((day.venue, *lack), day.symbol)
    idle = Venues.of(lake).stated.keys() - {day.venue for _, day in plans}
    return [
        *(
            f"{venue} {symbol}: {problem}. State {names} under [venues.{venue}] (docs/venues.md)."
            for (venue, problem, names), symbol in first_symbols.items()
        ),
        *(f"{lake.settings.place}: [venues] names {venue}, which the lake lacks." for venue in sorted(idle)),
    ]


def _lacks(lake: Lake, table: str, day_plan: DayPlan) -> Iterator[tuple[str, str]]:
    if table not in (BOOKS, TRADES):
        return
    treatment = day_plan.treatment
    of_books = table == BOOKS and default_unit(Venues.of(lake), day_plan.day, day_plan.feed.is_users)
    if not (of_books or treatment.size_unit):
        yield "its unit of size is not known, so turnover and costs are null", "size_unit"
    if treatment.size_unit == "contracts" and treatment.contract_size is None:
        yield "its contract's size is not known, so turnover is null", "contract_size and contract_unit"
    if treatment.snapshot_reach == UNKNOWN:
        yield "levels beyond its snapshots count as unproven", "depth or whole_snapshot"
