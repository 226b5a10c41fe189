"""The tables of the gaps in trades, and of how books were verified."""

import pyarrow as pa

from depthstore.lake import Day, Derivation, Lake, Upstream
from depthstore.lake.delta_log import TableLog
from depthstore.lake.derivation import Among, Made, Wanted
from depthstore.market import verification
from depthstore.market.schemas import BOOK_VERIFICATION
from depthstore.market.trade_gaps import TRADE_GAPS, find_gaps, provenance


class TradeGaps(Derivation):
    name, group = TRADE_GAPS.name, "market"
    tables, upstream = (TRADE_GAPS,), (Upstream("trades", 1, 1), Upstream("gaps", 1, 1))

    def prepare(self, lake: Lake, among: Among) -> None:
        # Also in a lake with no trades: event measures are restated once the table is there.
        if lake.files("books") and not lake.log(self.name):
            TableLog.ensure(lake.storage, TRADE_GAPS)

    def wanted(self, lake: Lake, among: Among) -> Wanted:
        """A day's last trades also speak for the first seconds of the next."""
        days = {near for day in lake.files("trades") for near in (day, day.shifted(1))}
        return {day: provenance(lake, day) for day in days if among(day)}

    def make(self, lake: Lake, key: Day) -> Made:
        yield TRADE_GAPS, find_gaps(lake, key)


class BookVerification(Derivation):
    name, group = BOOK_VERIFICATION.name, "market"
    tables, upstream = (BOOK_VERIFICATION,), (Upstream("books"),)

    def wanted(self, lake: Lake, among: Among) -> Wanted:
        return {day: verification.provenance(lake, day) for day in lake.files("books") if among(day)}

    def make(self, lake: Lake, key: Day) -> Made:
        (table,) = self.tables
        yield table, pa.Table.from_pylist([verification.find_verification(lake, key)], table.schema)


def derivations(lake: Lake) -> list[Derivation]:
    return [TradeGaps(), BookVerification()]
