"""What a venue's facts mean for one feed's rows.

Facts are applied when a day is written, not when a file is read, so a changed one restates a day whose file is gone.
"""

from typing import NamedTuple

from depthstore.book.messages import Rule
from depthstore.ingest.batches import Feed
from depthstore.lake import Day
from depthstore.market.series import LIQUIDATIONS, OPEN_INTEREST
from depthstore.market.size_units import default_unit, released_unit
from depthstore.market.stored_stream import PARTIAL, SNAPSHOT_REACH, UNKNOWN
from depthstore.market.venues import Facts, Venues

MAKERS_SIDE = "maker's side"
"""The input of a day's provenance that names the sources whose sides were turned round."""
_SIZED = ("trades", LIQUIDATIONS.name, OPEN_INTEREST.name)


class Treatment(NamedTuple):
    depth: int | None = None
    """Of a stream of updates. None if it has no limit, or none is known."""
    cut_to: int = 0
    """The depth to which the replay cuts the book; 0 if it need not."""
    snapshot_reach: str = ""
    """PARTIAL or UNKNOWN where a snapshot proves only the prices that it covers."""
    size_unit: str | None = None
    contract_size: float | None = None
    contract_unit: str | None = None
    has_makers_side: bool = False


def treatment_of_stream(venues: Venues, day: Day, feed: Feed, widest: int = 0) -> Treatment:
    """`widest` is the most levels that a side of its snapshots has."""
    facts, depth, reach = venues.facts(day), feed.depth, ""
    if feed.rule in (Rule.BINANCE_SPOT, Rule.BINANCE_FUTURES):
        reach = PARTIAL
    elif feed.rule == Rule.NO_IDS and depth is None:
        depth = facts.depth and max(facts.depth, widest if facts.sends_deletes else 0)
        if facts.whole_snapshot is False or not (depth or facts.whole_snapshot):
            reach = UNKNOWN if facts.whole_snapshot is None else PARTIAL
    # Cutting does no harm where the feed deletes after all.
    return Treatment(depth, 0 if facts.sends_deletes else depth or 0, reach)


def treatment_of_records(venues: Venues, day: Day, feed: Feed, table: str) -> Treatment:
    """For trades and series."""
    if table not in _SIZED:
        return Treatment()
    facts, unit = venues.facts(day), feed.size_unit or default_unit(venues, day, feed.is_users)
    contract = (facts.contract_size, facts.contract_unit) if unit == "contracts" else (None, None)
    # Vendors give the taker's side, and so does a table of unknown origin unless the settings say otherwise.
    sides = facts if feed.is_venues_own else venues.facts(day, only_stated=True) if feed.is_users else Facts()
    return Treatment(None, 0, "", unit, *contract, table == "trades" and sides.trade_side == "maker")


def marks(treatment: Treatment, day: Day, feed: Feed, table: str) -> dict[str, str]:
    """Inputs for a day's provenance. There is none for what the first release did too, so its days stay current."""
    is_other_unit = table in _SIZED and treatment.size_unit != (feed.size_unit or released_unit(day))
    found = {
        "feed depth": treatment.depth != feed.depth and table == "updates" and treatment.depth,
        "cut to": treatment.cut_to,
        SNAPSHOT_REACH: treatment.snapshot_reach,
        "size unit": is_other_unit and (treatment.size_unit or UNKNOWN),
        "contract": treatment.contract_size and f"{treatment.contract_size} {treatment.contract_unit}",
    }
    return {name: str(value) for name, value in found.items() if value}
