"""Months of once-a-minute top-20 books and trades, with the effects that the liquidity study looks for."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from depthstore.market.schemas import level_columns
from depthstore.simulate.parameters import check_range, check_symbol
from depthstore.times import DAY, MILLISECOND, MINUTE, Month, midnight

LEVELS = 20
BLOCK = 5
"""Minutes in a block. A planted effect is caused in one block and appears in the next."""
MINUTES_A_DAY = DAY // MINUTE
TICKS_A_UNIT = 100
LOTS_A_UNIT = 1000


class MinuteDay(NamedTuple):
    day: date
    books: pl.DataFrame
    """`ts` and `published_at` in microseconds, and the level columns of `books`."""
    trades: pl.DataFrame
    """`ts, trade_id, buys, price, size`"""


@dataclass
class _Carry:
    """The state carried from one day to the next."""

    factors: np.ndarray = field(default_factory=lambda: np.zeros(3))
    stress: float = 0.0
    log_price: float = 0.0
    trade_id: int = 1


@dataclass(frozen=True)
class MinuteMarket:
    """The parameters of a market. With every effect at zero, minutes are independent."""

    symbols: tuple[str, ...] = ("SYNTHETICBTC", "SYNTHETICETH")
    seed: int = 0
    start: date = date(2024, 1, 1)
    months: int = 3
    """The length in calendar months, counting the month of `start`."""
    days: int | None = None
    """If given, the length in days, and `months` is not used."""
    persistence: float = 0.0
    """The correlation, from one minute to the next, of the factors behind spread, depth and imbalance."""
    nonlinear_effect: float = 0.0
    """Spread widens and depth thins after a mean imbalance of middling size, but not after a small or a large
    one. In standard deviations of their factors."""
    flow_effects: Mapping[str, float] = field(default_factory=dict)
    """By symbol: spread widens and depth thins after net selling by takers. In the same unit."""
    price_drift: float = 0.0
    """The standard deviation of a month's log return. It alone makes the relative spread persistent."""
    spread_ticks: float = 8.0
    """The median spread."""
    trades_a_minute: float = 4.0
    releases_a_month: int = 240
    month_seeds: Mapping[str, int] = field(default_factory=dict)
    """By `YYYY-MM`: a seed for that month's books and trades, which changes nothing earlier."""

    def __post_init__(self) -> None:
        for symbol in (*self.symbols, *self.flow_effects):
            check_symbol(symbol)
        for month, seed in {str(Month.of(self.start)): self.seed, **self.month_seeds}.items():
            check_range(f"The seed of {Month.parse(month)}", seed, 0, 2**63)
        for effect in (self.nonlinear_effect, *self.flow_effects.values()):
            check_range("An effect", effect, 0, 3)
        check_range("The year of start", self.start.year, 2010, 2080)
        check_range("months", self.months, 1, 120)
        check_range("days", len(self.dates), 1, 3660)
        check_range("persistence", self.persistence, 0, 0.999)
        check_range("price_drift", self.price_drift, 0, 0.5)
        check_range("spread_ticks", self.spread_ticks, 0.1, 100)
        check_range("trades_a_minute", self.trades_a_minute, 0, 1000)
        check_range("releases_a_month", self.releases_a_month, 1, 20_000)

    @property
    def dates(self) -> list[date]:
        whole = (Month.of(self.start).shift(self.months).first - self.start).days
        return [self.start + timedelta(days=n) for n in range(whole if self.days is None else self.days)]

    def true_days(self, symbol: str) -> Iterator[MinuteDay]:
        """One symbol's books and trades, a day at a time."""
        carry = _Carry()
        for day in self.dates:
            seed = self.month_seeds.get(str(Month.of(day)), self.seed)
            rng = np.random.default_rng([seed, zlib.crc32(symbol.encode()), day.toordinal()])
            yield self._day(symbol, day, rng, carry)

    def _day(self, symbol: str, day: date, rng: np.random.Generator, carry: _Carry) -> MinuteDay:
        wide, thin, lean = self._factors(rng, carry)
        minute, buys, lots = _takers(rng, self.trades_a_minute)
        stress = self.nonlinear_effect * _middling(lean, self.persistence)
        stress += self.flow_effects.get(symbol, 0.0) * _net_selling(minute, buys, lots)
        planted = np.repeat([carry.stress, *stress[:-1]], BLOCK)

        steps = rng.normal(0, self.price_drift / np.sqrt(30 * MINUTES_A_DAY), MINUTES_A_DAY)
        log_price = carry.log_price + np.cumsum(steps)
        opening = 1000 + zlib.crc32(symbol.encode()) % 50_000
        mid = opening * TICKS_A_UNIT * np.exp(log_price + rng.normal(0, 1e-4, MINUTES_A_DAY))
        spread = np.maximum(1, np.rint(self.spread_ticks * np.exp(0.5 * (wide + planted))))
        bid = np.rint(mid - spread / 2)
        touch = np.column_stack([bid, bid + spread])

        ts = midnight(day) + np.arange(MINUTES_A_DAY) * MINUTE
        levels = _levels(rng, touch, 80 * np.exp(-0.35 * (thin + planted)), np.tanh(0.25 * lean))
        books = pl.DataFrame({"ts": ts, "published_at": ts + 3 * MILLISECOND}).hstack(levels)
        trades = pl.DataFrame(
            {
                "ts": np.sort(ts[minute] + rng.integers(10, 59_990, len(minute)) * MILLISECOND),
                "trade_id": carry.trade_id + np.arange(len(minute)),
                "buys": buys,
                "price": touch[minute, buys.astype(int)] / TICKS_A_UNIT,
                "size": lots / LOTS_A_UNIT,
            }
        )
        carry.stress, carry.log_price = stress[-1], log_price[-1]
        carry.trade_id += len(minute)
        return MinuteDay(day, books, trades)

    def _factors(self, rng: np.random.Generator, carry: _Carry) -> np.ndarray:
        """Three independent autoregressions of unit variance."""
        shocks = rng.normal(0, np.sqrt(1 - self.persistence**2), (3, MINUTES_A_DAY))
        decay = self.persistence ** np.arange(MINUTES_A_DAY + 1)
        decay[decay < 1e-30] = 0  # Subnormal numbers are very slow.
        factors = np.array([np.convolve(each, decay)[:MINUTES_A_DAY] for each in shocks])
        factors += np.outer(carry.factors, decay[1:])
        carry.factors = factors[:, -1]
        return factors


def _takers(rng: np.random.Generator, rate: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each trade's minute, whether the taker buys, and its lots."""
    minute = np.repeat(np.arange(MINUTES_A_DAY), rng.poisson(rate, MINUTES_A_DAY))
    return minute, rng.random(len(minute)) < 0.5, np.ceil(rng.lognormal(5, 0.8, len(minute)))


def _middling(lean: np.ndarray, persistence: float) -> np.ndarray:
    """For each block, +1 if its mean lies between the quartiles of its absolute value, and else -1."""
    lags = np.abs(np.subtract.outer(np.arange(BLOCK), np.arange(BLOCK)))
    size = np.abs(lean.reshape(-1, BLOCK).mean(axis=1)) / np.sqrt(np.mean(persistence**lags))
    return np.where((size > 0.319) & (size < 1.150), 1.0, -1.0)


def _net_selling(minute: np.ndarray, buys: np.ndarray, lots: np.ndarray) -> np.ndarray:
    """For each block, the takers' volume imbalance, negated and scaled to about unit variance."""
    net, squares = (
        np.bincount(minute // BLOCK, weights, MINUTES_A_DAY // BLOCK)
        for weights in (np.where(buys, -lots, lots), lots**2)
    )
    return net / np.sqrt(np.maximum(squares, 1))


def _levels(
    rng: np.random.Generator, touch: np.ndarray, depth: np.ndarray, imbalance: np.ndarray
) -> pl.DataFrame:
    """Spread each side's share of the depth at random over 20 prices, with holes between them."""
    shape = (len(touch), LEVELS, 2)
    distance = np.cumsum(rng.integers(1, 4, shape), axis=1)
    prices = (touch[:, None] + (distance - distance[:, :1]) * [-1, 1]) / TICKS_A_UNIT
    weights = rng.standard_exponential(shape)
    sides = depth[:, None] * (1 + np.outer(imbalance, [1, -1])) / 2
    sizes = np.ceil(weights / weights.sum(axis=1, keepdims=True) * sides[:, None] * LOTS_A_UNIT) / LOTS_A_UNIT
    return pl.DataFrame(
        np.stack([prices, sizes], axis=-1).reshape(len(touch), -1), level_columns(LEVELS), orient="row"
    )
