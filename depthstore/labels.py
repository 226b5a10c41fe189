"""Labels to order. Pass them to `FeatureStore.training_set`, which evaluates them at each row's own time."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass, fields
from numbers import Real
from typing import ClassVar, Literal

import numpy as np
import polars as pl

from depthstore.errors import DepthstoreError
from depthstore.features.declare import label_view
from depthstore.features.touch import INPUTS, LONGEST_WAIT, Position, Touch, first_at_least
from depthstore.features.view import LABEL_START, LONGEST_REACH, STAMPS, Duration, View
from depthstore.times import duration, duration_text

__all__ = ["Label", "Markout", "PassiveFill", "PassiveMarkout", "Return", "TripleBarrier"]

_BPS = 1e4
_ROUNDING = 1e-12
"""Prices that differ by less than this share are one price. Equal mids can differ in their last bit."""


@dataclass(frozen=True)
class Label(ABC):
    """What a position that is opened after a row's time comes to. It is null across lost data or unproven levels.

    horizon: how long the position is held, from its entry.
    side: "buy" or "sell".
    latency: the entry is the feed's first publication at or after the row's time plus this.
    fee_bps: taken off the result, in basis points. A rebate is negative.
    start: "last_book" enters at the last book that was available instead, and leaves at the last that is available
        a horizon later. No order could, so it is for predicting the book, from that instrument's books alone.
    name: its column; by default its kind and horizon, such as `return_500ms`.
    """

    horizon: Duration
    _: KW_ONLY
    side: Literal["buy", "sell"] = "buy"
    latency: Duration = "0s"
    fee_bps: float = 0.0
    start: Literal["next_book", "last_book"] = "next_book"
    name: str | None = None

    kind: ClassVar[str]
    version: ClassVar[int] = 1
    """Raise it when the same books give a label other values."""

    def __post_init__(self) -> None:
        self._choose("side", "buy", "sell")
        self._choose("start", "next_book", "last_book")
        self._require("horizon", self._micros("horizon") > 0, "be above 0s")
        self._require("latency", self._micros("latency") >= 0, "not be negative")
        self._require("horizon", self.reach <= LONGEST_REACH, "be at most 92d, with all that it waits for")
        self._require("fee_bps", _is_number(self.fee_bps), "be a finite number")
        instant = self.start == "next_book" or not self._micros("latency")
        self._require("latency", instant, 'be 0s with start="last_book", which enters at a book already seen')
        named = self.name is None or (isinstance(self.name, str) and self.name.isidentifier())
        self._require("name", named, "be letters, digits and underscores")
        self._require("name", self.name not in (*STAMPS, LABEL_START), "not be that of a time column")

    @property
    def column(self) -> str:
        return self.name or f"{'sell_' * (self.side == 'sell')}{self.kind}_{self._text('horizon')}"

    @property
    def reference(self) -> str:
        """Its kind, version and every parameter, as a training set's manifest has it."""
        names = (each.name for each in fields(self) if each.name != "name")
        return f"{self.kind}@{self.version}({', '.join(f'{name}={self._text(name)}' for name in names)})"

    @property
    def reach(self) -> int:
        """The microseconds from a row's time to its planned end."""
        return self._micros("latency") + self._micros("horizon")

    def view(self) -> View:
        """The label as a view, by which the store reads its inputs and the audit tests it."""

        def evaluate(books: pl.DataFrame, book_coverage: pl.DataFrame, times: np.ndarray) -> pl.DataFrame:
            return self.rows(Touch(books, book_coverage), times if books.height else times[:0])

        return label_view(
            self.kind,
            version=self.version,
            inputs=INPUTS,
            horizon=duration_text(self.reach),
            lookback=duration_text(LONGEST_WAIT),
            cadence=duration_text(self._shortest_span()),
            handles_gaps=True,
        )(evaluate)

    def rows(self, touch: Touch, times: np.ndarray) -> pl.DataFrame:
        """`ts`, `available_at`, the label and `label_start_at`, for those of the times whose span lost no data."""
        held, values = self._outcome(touch, times)
        return held.rows(times, self.reach, {self.column: values})

    @abstractmethod
    def values(self, touch: Touch, held: Position) -> np.ndarray:
        """The label of each position, with NaN for null."""

    def _shortest_span(self) -> int:
        return self._micros("horizon")

    def _outcome(self, touch: Touch, times: np.ndarray) -> tuple[Position, np.ndarray]:
        held = self._hold(touch, times)
        return held, self.values(touch, held)

    def _hold(self, touch: Touch, times: np.ndarray) -> Position:
        if self.start == "last_book":
            return touch.from_last_book(times, self._micros("horizon"))
        return touch.from_next_book(times, self._micros("horizon"), self._micros("latency"))

    def _net_bps(self, entry_price: np.ndarray, exit_price: np.ndarray, mid: np.ndarray) -> np.ndarray:
        gain = exit_price - entry_price if self.side == "buy" else entry_price - exit_price
        return np.asarray(gain / mid * _BPS - self.fee_bps)

    def _micros(self, name: str) -> int:
        return duration(getattr(self, name), f"{type(self).__name__}'s {name}")

    def _text(self, name: str) -> str:
        value = getattr(self, name)
        if name in ("horizon", "latency", "patience"):
            return duration_text(self._micros(name))
        return value if isinstance(value, str) else repr(float(value))

    def _choose(self, name: str, *choices: str) -> None:
        self._require(name, getattr(self, name) in choices, f"be {' or '.join(map(repr, choices))}")

    def _require(self, name: str, holds: bool, rule: str) -> None:
        if not holds:
            raise DepthstoreError(f"{type(self).__name__}'s {name} must {rule}; got {getattr(self, name)!r}.")


@dataclass(frozen=True, kw_only=True)
class Return(Label):
    """The change of the mid from entry to exit, less the fee. A seller's has the opposite sign.

    unit: "fraction" of the mid at entry, "bps" or "price".
    """

    unit: Literal["fraction", "bps", "price"] = "fraction"
    kind = "return"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._choose("unit", "fraction", "bps", "price")

    def values(self, touch: Touch, held: Position) -> np.ndarray:
        mid, later = touch.mid[held.entry], touch.mid[held.exit]
        share = (later / mid - 1 if self.side == "buy" else 1 - later / mid) - self.fee_bps / _BPS
        if self.unit == "price":
            scale = 10.0 ** (
                11 - np.floor(np.log10(mid))
            )  # 12 digits of the mid, so that equal moves are equal.
            return np.asarray(np.rint(share * mid * scale) / scale + 0.0)
        return np.asarray(share * _BPS if self.unit == "bps" else share)


@dataclass(frozen=True, kw_only=True)
class Markout(Label):
    """A taker's gain in basis points: for a buy, (mid at exit - ask at entry) / mid at entry, less the fee.

    exit: "touch" leaves by crossing the spread again, where "mid" marks the position to the mid.
    """

    exit: Literal["mid", "touch"] = "mid"
    kind = "markout"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._choose("exit", "mid", "touch")

    def values(self, touch: Touch, held: Position) -> np.ndarray:
        opening, closing = (touch.ask, touch.bid) if self.side == "buy" else (touch.bid, touch.ask)
        marks = touch.mid if self.exit == "mid" else closing
        return self._net_bps(opening[held.entry], marks[held.exit], touch.mid[held.entry])


@dataclass(frozen=True, kw_only=True)
class TripleBarrier(Label):
    """1 if the mid's return, less the fee, first reaches `profit_bps`; -1 if `-loss_bps`; 0 if neither by the horizon.

    It ends at the book that reaches a barrier. It is null if a book before that is crossed or not proven.
    """

    profit_bps: float
    loss_bps: float
    kind = "triple_barrier"

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("profit_bps", "loss_bps"):
            self._require(name, _is_number(getattr(self, name)) and getattr(self, name) > 0, "be above 0")
        inside = -self.profit_bps < self.fee_bps < self.loss_bps
        self._require(
            "fee_bps", inside, "lie between -profit_bps and loss_bps, or it alone reaches a barrier"
        )

    def values(self, touch: Touch, held: Position) -> np.ndarray:
        worth, profit, loss = self._barriers(touch, held)
        closing = worth[held.exit]
        reached = (closing >= profit).astype(float) - (closing <= loss)
        return np.where(np.isnan(closing + profit), np.nan, reached)

    def _outcome(self, touch: Touch, times: np.ndarray) -> tuple[Position, np.ndarray]:
        held = self._hold(touch, times)
        worth, profit, loss = self._barriers(touch, held)
        first = np.minimum(first_at_least(worth, held, profit), first_at_least(-worth, held, -loss))
        held = touch.cut_short(held, times, first)
        return held, self.values(touch, held)

    def _barriers(self, touch: Touch, held: Position) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mids, negated for a seller, and the two levels of them that close each position."""
        worth, mid = touch.mid if self.side == "buy" else -touch.mid, touch.mid[held.entry]
        profit = worth[held.entry] + mid * ((self.fee_bps + self.profit_bps) / _BPS - _ROUNDING)
        loss = worth[held.entry] + mid * ((self.fee_bps - self.loss_bps) / _BPS + _ROUNDING)
        return worth, profit, loss


@dataclass(frozen=True, kw_only=True)
class PassiveFill(Label):
    """1 if an order that joins the best quote is surely filled within the horizon, and otherwise 0.

    A buy counts as filled only when the best ask falls to its price, as if it were last in its queue. That misses the
    fills after which the price holds, which are the good ones, so the result errs against the order.
    """

    kind = "passive_fill"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._choose("start", "next_book")
        self._require("fee_bps", not self.fee_bps, "be 0, since a fill is not a gain")

    def values(self, touch: Touch, held: Position) -> np.ndarray:
        opposite, own = self._quotes(touch)
        return np.heaviside(opposite[held.exit] - own[held.entry], 1.0)

    def _outcome(self, touch: Touch, times: np.ndarray) -> tuple[Position, np.ndarray]:
        held, (opposite, own) = self._hold(touch, times), self._quotes(touch)
        held = touch.cut_short(held, times, first_at_least(opposite, held, own[held.entry]))
        return held, self.values(touch, held)

    def _quotes(self, touch: Touch) -> tuple[np.ndarray, np.ndarray]:
        """The opposite side's best prices and the order's own, signed so that the first rises to fill it."""
        return (-touch.ask, -touch.bid) if self.side == "buy" else (touch.bid, touch.ask)


@dataclass(frozen=True, kw_only=True)
class PassiveMarkout(Label):
    """A maker's gain in basis points: for a buy, (mid a horizon after the fill - bid at entry) / mid at entry, less
    the fee. It is 0 if the order is not filled, by the conservative rule of `PassiveFill`.

    patience: how long the order rests; by default the horizon.
    """

    patience: Duration | None = None
    kind = "passive_markout"

    def __post_init__(self) -> None:
        if self.patience is None:
            object.__setattr__(self, "patience", self.horizon)
        super().__post_init__()
        self._choose("start", "next_book")
        self._require("patience", self._micros("patience") > 0, "be above 0s")

    @property
    def reach(self) -> int:
        return super().reach + self._micros("patience")

    def values(self, touch: Touch, held: Position) -> np.ndarray:
        prices = touch.bid if self.side == "buy" else touch.ask
        return self._net_bps(prices[held.entry], touch.mid[held.exit], touch.mid[held.entry])

    def _shortest_span(self) -> int:
        return min(self._micros("horizon"), self._micros("patience"))

    def _outcome(self, touch: Touch, times: np.ndarray) -> tuple[Position, np.ndarray]:
        order = PassiveFill(self._text("patience"), side=self.side, latency=self.latency)
        resting, filled = order._outcome(touch, times)
        after = touch.from_next_book(touch.ts[resting.exit], self._micros("horizon"))
        held = resting._replace(
            exit=after.exit,
            known_at=np.where(filled == 1, after.known_at, resting.known_at),
            shown_at=np.where(filled == 1, np.maximum(resting.shown_at, after.shown_at), resting.shown_at),
        )
        return held, np.where(filled == 1, self.values(touch, held), filled)


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and math.isfinite(value)
