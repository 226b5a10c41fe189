"""The `[quality]` settings. Readers need them, to tell whether a verdict still holds."""

from collections.abc import Iterable
from datetime import date
from fnmatch import fnmatchcase
from typing import Annotated, Any

from pydantic import ConfigDict, Field, StrictBool, field_validator

from depthstore.lake.provenance import fingerprint
from depthstore.lake.settings import Section
from depthstore.lake.tables import Day

Share = Annotated[float, Field(ge=0, le=1)]
Amount = Annotated[float, Field(ge=0)]
BOUNDS = {
    **dict.fromkeys(["level_order", "positive_levels", "positive_trades"], "max_malformed_share"),
    "crossed_share": "max_crossed_share",
    "early_stamps": "max_early_stamp_share",
    "one_sided_trades": "max_one_sided_trades",
    "wrong_sides": "max_wrong_side_share",
    **dict.fromkeys(["tiny_sizes", "dust_sizes"], "max_tiny_size_share"),
    "frozen_side": "max_frozen_changes",
    "replay_mismatch": "max_replay_mismatches",
    **dict.fromkeys([f"levels_{k}" for k in (5, 10, 20, 40, "full", "proven")], "min_complete_share"),
    "coverage": "min_coverage",
    "longest_gap": "max_gap_seconds",
    "still_side": "max_still_seconds",
    "duplicates": "max_duplicate_share",
    "identical_trades": "max_identical_share",
    **dict.fromkeys(["clock_skew", "time_order"], "max_clock_skew_seconds"),
    "far_trades": "max_far_trade_share",
}
"""The setting that bounds each check."""


HOURLY = "level_completeness"
"""The table of hourly measures."""


class Expectation(Section):
    """One of `[[quality.expectations]]`. Its other keys are the arguments of the Great Expectations class."""

    model_config = ConfigDict(extra="allow")

    name: str = Field(min_length=1)
    on: str
    """`level_completeness`, or a view as `name` or `name@version`."""
    expect: str
    hold_back: StrictBool = False
    instruments: tuple[str, ...] = Field(default=("*",), min_length=1)

    @property
    def arguments(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    def applies_to(self, day: Day) -> bool:
        return any(fnmatchcase(f"{day.venue} {day.symbol}", each) for each in self.instruments)


def expectations_mark(expectations: Iterable[Expectation], day: Day) -> str | None:
    """A fingerprint of those that apply to a day, if any do."""
    found = {
        each.name: (each.expect, each.model_extra, each.hold_back)
        for each in expectations
        if each.applies_to(day)
    }
    return fingerprint(found) if found else None


class QualitySettings(Section):
    # Past one of these, a day is held back.
    max_crossed_share: Share = 0.05
    max_malformed_share: Share = 0.0
    max_early_stamp_share: Share = 0.75
    max_replay_mismatches: int = Field(default=0, ge=0)
    max_frozen_changes: int = Field(default=30, ge=0)
    max_one_sided_trades: int = Field(default=200, ge=0)
    max_wrong_side_share: Share = 0.8
    max_tiny_size_share: Share = 0.01
    # Past one of these, there is a warning.
    min_complete_share: Share = 0.95
    min_coverage: Share = 0.95
    max_gap_seconds: Amount = 60.0
    max_still_seconds: Amount = 600.0
    max_duplicate_share: Share = 0.01
    max_identical_share: Share = 0.45
    max_clock_skew_seconds: Amount = 5.0
    far_trade_bps: Amount = 100.0
    max_far_trade_share: Share = 0.01
    # Past one of these, a column of a view has drifted since the month before.
    max_drift: Amount = 1.0
    max_null_share_change: Share = 0.2
    ignore_drift: tuple[str, ...] = ()
    """Views and columns, as `book_state` or `book_state:mid`."""

    expectations: tuple[Expectation, ...] = ()
    accept: tuple[str, ...] = ()
    """Instrument-days that are served whatever their checks say, each as `VENUE SYMBOL YYYY-MM-DD`."""

    @property
    def bounds(self) -> dict[str, Any]:
        """All that a day's checks go by, but for the expectations that can hold it back."""
        bounds = self.choices(
            "max_crossed_share max_malformed_share max_replay_mismatches max_frozen_changes min_complete_share "
            "min_coverage max_gap_seconds max_still_seconds max_duplicate_share max_identical_share "
            "max_clock_skew_seconds far_trade_bps max_far_trade_share",
            leave_out=["accept", "expectations", "max_drift", "max_null_share_change", "ignore_drift"],
        )
        warnings = [each.model_dump() for each in self.on(HOURLY) if not each.hold_back]
        return bounds | ({"expectations": warnings} if warnings else {})

    def on(self, *names: str) -> list[Expectation]:
        return [each for each in self.expectations if each.on in names]

    def holding(self, *names: str) -> list[Expectation]:
        """The expectations on these that hold a day back."""
        return [each for each in self.on(*names) if each.hold_back]

    def choices_for(self, day: Day) -> dict[str, str]:
        """What a day's verdict takes from the user's own expectations."""
        mark = expectations_mark(self.holding(HOURLY), day) if self.expectations else None
        return {"expectations": mark} if mark else {}

    @field_validator("expectations")
    @classmethod
    def _have_own_names(cls, expectations: tuple[Expectation, ...]) -> tuple[Expectation, ...]:
        names = [*BOUNDS, *(each.name for each in expectations)]
        if taken := [each.name for each in expectations if names.count(each.name) > 1]:
            raise ValueError(f"the name {taken[0]!r} is that of another expectation or of a built-in check")
        return expectations

    @field_validator("accept")
    @classmethod
    def _names_days(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(str(_day_named(name)) for name in names)


def _day_named(name: str) -> Day:
    try:
        venue, *symbol, day = name.split()
        if symbol:
            return Day(venue.lower(), " ".join(symbol).upper(), date.fromisoformat(day))
    except ValueError:
        pass
    raise ValueError(f"a day is named like 'bybit-linear BTCUSDT 2025-01-30', not {name!r}")
