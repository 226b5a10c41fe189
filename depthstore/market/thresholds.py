"""The `[quality]` settings. Readers need them, to tell whether a verdict still holds."""

from datetime import date
from typing import Annotated, Any

from pydantic import Field, field_validator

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

    accept: tuple[str, ...] = ()
    """Instrument-days that are served whatever their checks say, each as `VENUE SYMBOL YYYY-MM-DD`."""

    @property
    def bounds(self) -> dict[str, Any]:
        return self.choices(
            "max_crossed_share max_malformed_share max_replay_mismatches max_frozen_changes min_complete_share "
            "min_coverage max_gap_seconds max_still_seconds max_duplicate_share max_identical_share "
            "max_clock_skew_seconds far_trade_bps max_far_trade_share",
            leave_out=["accept"],
        )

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
