"""The `[quality]` settings. They live beside the verdicts, which are stale once one of them changes."""

from datetime import date
from typing import Annotated

from pydantic import Field, field_validator

from depthstore.lake.settings import Section
from depthstore.lake.tables import Day

Share = Annotated[float, Field(ge=0, le=1)]
Amount = Annotated[float, Field(ge=0)]


class QualitySettings(Section):
    # Past one of these, a day is held back.
    max_crossed_share: Share = 0.05
    max_malformed_share: Share = 0.0
    max_replay_mismatches: int = Field(default=0, ge=0)
    max_frozen_changes: int = Field(default=30, ge=0)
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
