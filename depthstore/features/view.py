"""A view: a function from frames to a frame, and what the store must know to run it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import timedelta
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from depthstore.features.inputs import Input, Instrument
from depthstore.times import DAY, MINUTE

if TYPE_CHECKING:
    import polars as pl

STAMPS = ("ts", "available_at", "sequence")
LABEL_START = "label_start_at"
"""A label's own start, where that is not its `ts`."""
REVISION = 1
"""Raise it when the store gives every view other inputs, or treats their rows differently."""
LONGEST_REACH = 92 * DAY

Duration = timedelta | str
_LATER_FIELDS = ("instruments", "joins", "takes_size_unit", "training")
"""Stored only where they are used, so that adding them changed no stored definition."""


class Span(NamedTuple):
    """The rows wanted of one call: those from `start` to before `end`, in microseconds."""

    venue: str
    symbol: str
    start: int
    end: int
    size_unit: str | None = "base"
    """That of its books. A function gets it by that parameter, so that its rows are restated when it changes."""

    @property
    def instrument(self) -> Instrument:
        return Instrument(self.venue, self.symbol)

    def grid(self, every: int) -> np.ndarray:
        return np.arange(-(-self.start // every) * every, self.end, every)


class AsOf(Protocol):
    """What a function gets if it has the parameter `as_of`."""

    def __call__(self, rows: pl.DataFrame, name: str, values: pl.DataFrame | None = None) -> pl.DataFrame:
        """`rows`, with each column x of the input `name` as `<name>_x`, as it stood at each row's `available_at`.

        It is null where `get_features` would be: the last row is too old, data was lost since, or the day is held
        back. `values` are rows computed from that input, to join in its place.
        """


@dataclass(frozen=True)
class Definition:
    """All of a view but its code, which is what the lake keeps and a reader needs. Durations are microseconds."""

    name: str
    version: int
    description: str
    inputs: Mapping[str, Input]
    lookback: int
    cadence: int | None
    max_age: int | None
    horizon: int | None = None
    streams_only: bool = False
    restarts_daily: bool = False
    per_second: Mapping[str, float] = field(default_factory=dict)
    warm_up: int = 0
    handles_gaps: bool = False
    accepts_unproven: bool = False
    revision: int = 0
    """Counts corrections that keep the version. A new one restates the stored rows."""
    instruments: Sequence[str] = ()
    """Patterns such as `bybit-linear *` for the instruments that it is built for. With none, it is built for all."""
    joins: bool = False
    """Whether its function takes `as_of`, so that its rows depend on its inputs' ages and gaps."""
    takes_size_unit: bool = False
    training: Mapping[str, Any] | None = None
    """For the predictions of a `@model`: how its folds are fitted. See `build/folds.py`."""
    samples: bool = field(default=False, compare=False)
    """It reads only each input's last row at each time of its grid, so on a busy day the others may be left out.

    That changes no row, so it is not stored."""

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Definition:
        inputs = {name: Input.from_json(name, each) for name, each in stored["inputs"].items()}
        return cls(**{**stored, "inputs": inputs})

    def as_json(self) -> dict[str, Any]:
        fields = {name: value for name, value in asdict(self).items() if value or name not in _LATER_FIELDS}
        del fields["samples"]
        return fields | {"inputs": {name: each.as_json(name) for name, each in self.inputs.items()}}

    def __str__(self) -> str:
        return f"{self.name}@{self.version}"

    @property
    def is_label(self) -> bool:
        return self.horizon is not None

    @property
    def table_name(self) -> str:
        return f"{'labels' if self.is_label else 'features'}.{self.name}_v{self.version}"

    @property
    def sub_minute(self) -> bool:
        return self.cadence is not None and self.cadence < MINUTE

    @property
    def is_guarded(self) -> bool:
        """Whether the store makes some of its rows null: those that lost data, or are not warmed up."""
        reaches = (
            self.is_label or self.longest_lookback or not all(each.is_own for each in self.inputs.values())
        )
        return bool(self.warm_up or (reaches and not self.handles_gaps))

    @property
    def upstream(self) -> list[str]:
        """The views that it reads."""
        return list(dict.fromkeys(each.source for each in self.inputs.values() if each.is_view))

    @property
    def streamed(self) -> list[Input]:
        """Its inputs of `book_updates`, of which a day does not fit in memory."""
        return [each for each in self.inputs.values() if each.source == "book_updates"]

    @property
    def longest_lookback(self) -> int:
        return max(map(self.lookback_of, self.inputs.values()), default=self.lookback)

    def lookback_of(self, read: Input) -> int:
        return self.lookback if read.lookback is None else read.lookback

    def is_for(self, instrument: Instrument) -> bool:
        return not self.instruments or any(fnmatchcase(str(instrument), each) for each in self.instruments)

    def reach(self, start: int, end: int, read: Input | None = None) -> tuple[int, int]:
        """The half-open span of `available_at` of an input, or of all, that makes the rows from `start` to `end`."""
        first = start // DAY * DAY if self.restarts_daily else start
        lookback = self.longest_lookback if read is None else self.lookback_of(read)
        return first - lookback, end if self.horizon is None else end + self.horizon + lookback


@dataclass(frozen=True, eq=False)
class View:
    definition: Definition
    function: Callable[..., Any]
    on_request: bool = False
    """It is built only if the settings name it, or a view that is built reads it."""
    rates: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """The `per_second` of each input that is a view, by which `as_of` advances its features."""

    def __str__(self) -> str:
        return str(self.definition)

    @property
    def built_in(self) -> bool:
        return getattr(self.function, "__module__", "").startswith("depthstore.features.library.")
