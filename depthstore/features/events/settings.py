"""The `[events]` section of `depthstore.toml`."""

from pydantic import Field

from depthstore.lake import Lake
from depthstore.lake.settings import Section

PRE_MINUTES = 5
HORIZONS = {"1m": 1, "5m": 5}
"""Minutes of each post-window."""
_MEASURING = {"min_coverage", "max_silence_minutes"}


class EventSettings(Section):
    join_seconds: float = Field(60, ge=0, le=3600)
    """A release joins a window of its country that began at most this long before it."""
    controls: int = Field(2, ge=0, le=52)
    max_week_shift: int = Field(6, ge=1, le=52)
    clean_minutes: float = Field(10, ge=0, le=1440)
    """No timed release is this near a control."""
    min_coverage: float = Field(0.8, ge=0.3, le=1)
    """The share of a window's minutes that must have a book."""
    max_silence_minutes: float = Field(15, gt=PRE_MINUTES, le=1380)
    """Accepted, so that a lake which sets it still opens. `trade_gaps` decides where flow is null."""

    @property
    def matching(self) -> dict[str, float]:
        """The settings that the windows depend on."""
        return self.choices("join_seconds controls max_week_shift clean_minutes", leave_out=_MEASURING)

    @property
    def measuring(self) -> dict[str, float]:
        return self.model_dump(include=_MEASURING)

    @classmethod
    def of(cls, lake: Lake) -> "EventSettings":
        return lake.settings.section("events", cls)
