"""Every built-in check: what is measured on an instrument-day, its bound, and whether a failure holds the day back."""

from typing import NamedTuple

from depthstore.market.thresholds import BOUNDS, Expectation, QualitySettings
from depthstore.market.verdicts import ERROR, WARNING

_EARLY = "of snapshots match later trades: if they were resampled, set `bucket` in their [[ingest.mappings]]"
_ONE_SIDED = "trades, at distinct times, all have the same side: the file has lost its sides, so get another"
_WRONG_SIDES = (
    "of trades at or beyond a quote have the side that rested there: if the file gives the maker's side, set "
    '`sides = ["sell", "buy"]` in its [[ingest.mappings]]'
)
FINEST_LOT = 1e-8
"""A satoshi."""
DUST = 1e-9
"""As a share of the day's large trades. Sound markets reach a hundred-millionth."""
LEVELS = (5, 10, 20, 40)
OWN_HOURLY = "hourly_expectations"
DESCRIPTIONS = {
    "book_structure": "Books are in order, positive and uncrossed, and agree with the feed's own snapshots.",
    "level_completeness": "Books have as many levels as their source carries, and the feed proves them.",
    "book_timing": "Books cover the day without long gaps or standstills, and their clocks agree.",
    "trade_structure": "Trades have likely sizes and sides, are not repeated, and lie near the book.",
    "trade_timing": "Trades cover the day, and their clocks agree.",
    OWN_HOURLY: "Each day's hourly measures meet your own expectations.",
}
"""What each suite expects."""
SUITES_FOLDER = "quality/suites"


class Check(NamedTuple):
    table: str
    name: str
    measure: str
    """What `observed` is, worded to follow a number. It starts with "of" if it is a share."""
    least: float | None = None
    most: float | None = None
    severity: str = WARNING

    @property
    def column(self) -> str:
        return f"{self.table}.{self.name}"

    @property
    def expectation(self) -> Expectation:
        """On a frame with a row for each instrument-day."""
        bound = {"min_value": self.least} if self.most is None else {"max_value": self.most}
        known = {"name": self.name, "on": self.table, "hold_back": self.severity == ERROR}
        known["description"] = f"At {self._bound} {self.measure.partition(':')[0]}."
        return Expectation.model_validate(
            known | {"expect": "ExpectColumnValuesToBeBetween", "column": self.column} | bound
        )

    def describe(self, observed: float) -> str:
        return f"{self._amount(observed)} {self.measure} (at {self._bound})"

    @property
    def _bound(self) -> str:
        return (
            f"least {self._amount(self.least or 0)}"
            if self.most is None
            else f"most {self._amount(self.most)}"
        )

    def _amount(self, value: float) -> str:
        return f"{100 * value:g}%" if self.measure.startswith("of ") else f"{value:g}"


def suites(limits: QualitySettings) -> dict[str, list[Check]]:
    """The checks of each suite, by suite name. A check whose measure is null on a day does not apply to that day."""

    def check(table: str, name: str, measure: str, severity: str = WARNING) -> Check:
        """Take the bound from the settings. A check with no setting has an upper bound of zero."""
        setting = BOUNDS.get(name, "")
        bound = {"least" if setting.startswith("min_") else "most": getattr(limits, setting, 0)}
        return Check(table, name, measure, severity=severity, **bound)

    def timing(table: str) -> list[Check]:
        return [
            check(table, "coverage", "of the day is covered"),
            check(table, "clock_skew", "seconds from ts to available_at, at the median"),
            check(table, "time_order", "seconds in the longest step back of ts"),
        ]

    return {
        "book_structure": [
            Check("books", "not_empty", "books", least=1),
            check("books", "level_order", "of books have levels out of order", ERROR),
            check("books", "positive_levels", "of books have a price or size that is not positive", ERROR),
            check("books", "crossed_share", "of books are crossed or locked", ERROR),
            check("books", "frozen_side", "changes of one side while the other stood still", ERROR),
            check("books", "replay_mismatch", "snapshots differ from the replayed book", ERROR),
            check("books", "crossed_books", "crossed or locked books, or spans of them"),
            check("books", "duplicates", "of messages or snapshots were repeats"),
        ],
        "level_completeness": [
            *(check("books", f"levels_{k}", f"of books have {k} levels on both sides") for k in LEVELS),
            check("books", "levels_full", "of books have the source's full depth on both sides"),
            check("books", "levels_proven", "of books have no stored level beyond what the feed proves"),
        ],
        "book_timing": [
            *timing("books"),
            check("books", "early_stamps", _EARLY, ERROR),
            check("books", "gaps", "spans with no trustworthy book"),
            check("books", "longest_gap", "seconds in the longest gap"),
            check("books", "still_side", "seconds with a side unchanged"),
        ],
        "trade_structure": [
            Check("trades", "not_empty", "trades", least=1),
            check("trades", "positive_trades", "of trades have a price or size that is not positive", ERROR),
            check("trades", "one_sided_trades", _ONE_SIDED, ERROR),
            check("trades", "wrong_sides", _WRONG_SIDES, ERROR),
            check("trades", "tiny_sizes", f"of trades are smaller than any lot, below {FINEST_LOT:g}", ERROR),
            check("trades", "dust_sizes", "of trades are under a billionth of the day's large ones"),
            check("trades", "duplicates", "of trades were repeats"),
            check("trades", "identical_trades", "of trades have no id and equal another"),
            check(
                "trades", "far_trades", f"of trades lie over {limits.far_trade_bps:g} bp outside the spread"
            ),
        ],
        "trade_timing": timing("trades"),
    }


def suite_path(name: str) -> str:
    """Where the lake keeps a suite, as Great Expectations' JSON."""
    return f"{SUITES_FOLDER}/{name}.json"
