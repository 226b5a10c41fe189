"""Every check: what is measured on an instrument-day, its bound, and whether a failure holds the day back."""

from typing import NamedTuple

from depthstore.market.thresholds import QualitySettings

ERROR, WARNING = "error", "warning"
LEVELS = (5, 10, 20, 40)


class Check(NamedTuple):
    table: str
    name: str
    measure: str
    """What `observed` is, worded to follow a number. That of a share starts with "of"."""
    least: float | None = None
    most: float | None = None
    severity: str = WARNING

    @property
    def column(self) -> str:
        return f"{self.table}.{self.name}"

    def describe(self, observed: float) -> str:
        scale, unit = (100, "%") if self.measure.startswith("of ") else (1, "")
        word, bound = ("least", self.least or 0) if self.most is None else ("most", self.most)
        return f"{scale * observed:.6g}{unit} {self.measure} (at {word} {scale * bound:g}{unit})"


def suites(limits: QualitySettings) -> dict[str, list[Check]]:
    """By name. A check whose measure is null on a day does not apply to that day."""
    return {
        "book_structure": _book_structure(limits),
        "level_completeness": _level_completeness(limits),
        "book_timing": [
            *_timing("books", limits),
            Check("books", "gaps", "spans with no trustworthy book", most=0),
            Check("books", "longest_gap", "seconds in the longest gap", most=limits.max_gap_seconds),
            Check("books", "still_side", "seconds with a side unchanged", most=limits.max_still_seconds),
        ],
        "trade_structure": _trade_structure(limits),
        "trade_timing": _timing("trades", limits),
    }


def _book_structure(limits: QualitySettings) -> list[Check]:
    corruption = {
        "level_order": ("of books have levels out of order", limits.max_malformed_share),
        "positive_levels": ("of books have a price or size that is not positive", limits.max_malformed_share),
        "crossed_share": ("of books are crossed or locked", limits.max_crossed_share),
        "frozen_side": ("changes of one side while the other stood still", limits.max_frozen_changes),
        "replay_mismatch": ("snapshots differ from the replayed book", limits.max_replay_mismatches),
    }
    return [
        Check("books", "not_empty", "books", least=1),
        *(Check("books", name, text, most=most, severity=ERROR) for name, (text, most) in corruption.items()),
        Check("books", "crossed_books", "crossed or locked books, or spans of them", most=0),
        Check(
            "books", "duplicates", "of messages or snapshots were repeats", most=limits.max_duplicate_share
        ),
    ]


def _level_completeness(limits: QualitySettings) -> list[Check]:
    measures = {f"levels_{k}": f"of books have {k} levels on both sides" for k in LEVELS} | {
        "levels_full": "of books have the source's full depth on both sides",
        "levels_proven": "of books have no stored level beyond what the feed proves",
    }
    return [Check("books", name, text, least=limits.min_complete_share) for name, text in measures.items()]


def _trade_structure(limits: QualitySettings) -> list[Check]:
    malformed = "of trades have a price or size that is not positive"
    far = f"of trades lie over {limits.far_trade_bps:g} bp outside the spread"
    return [
        Check("trades", "not_empty", "trades", least=1),
        Check("trades", "positive_trades", malformed, most=limits.max_malformed_share, severity=ERROR),
        Check("trades", "duplicates", "of trades were repeats", most=limits.max_duplicate_share),
        Check(
            "trades",
            "identical_trades",
            "of trades have no id and equal another",
            most=limits.max_identical_share,
        ),
        Check("trades", "far_trades", far, most=limits.max_far_trade_share),
    ]


def _timing(table: str, limits: QualitySettings) -> list[Check]:
    skew = limits.max_clock_skew_seconds
    return [
        Check(table, "coverage", "of the day is covered", least=limits.min_coverage),
        Check(table, "clock_skew", "seconds from ts to available_at, at the median", most=skew),
        Check(table, "time_order", "seconds in the longest step back of ts", most=skew),
    ]
