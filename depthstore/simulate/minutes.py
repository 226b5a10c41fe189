"""Months of once-a-minute top-20 books and trades, with the effects that the liquidity study looks for."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from depthstore.errors import DepthstoreError
from depthstore.market.schemas import level_columns
from depthstore.simulate.parameters import check_range, check_symbol
from depthstore.times import DAY, MILLISECOND, MINUTE, Month, duration, midnight

LEVELS = 20
BLOCK = 5
"""Minutes in a block. A planted effect is caused in one block and appears in the next."""
MINUTES_A_DAY = DAY // MINUTE
TICKS_A_UNIT = 100
LOTS_A_UNIT = 1000
_NOISE = 1e-4
"""The standard deviation that each minute adds to the log price, besides the drift."""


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
    level: float = 0.0
    trade_id: int = 1
    spread: float = 1.0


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
    phase: timedelta | str = "0s"
    """How long after each minute its book is taken. With a phase or a jitter, the price is a random walk in
    continuous time, which books and trades each show as it is at their own time."""
    jitter: timedelta | str = "0s"
    """Each book is taken later still, by a random whole number of milliseconds up to this."""
    daily_cycle: float = 0.0
    """Log depth follows a sine of this amplitude over the UTC day."""
    depth_drift: float = 0.0
    """The standard deviation of a month's change in log depth, which wanders at random."""
    trade_echo: float = 0.0
    """Takers sell in the minute before a wide, thin book, and cause nothing. Their expected imbalance is the tanh of
    this times the book's factors."""
    release_effect: float = 0.0
    """Spread widens and depth thins for five minutes from each release of high importance. In standard deviations
    of their factors."""

    def __post_init__(self) -> None:
        for symbol in (*self.symbols, *self.flow_effects):
            check_symbol(symbol)
        for month, seed in {str(Month.of(self.start)): self.seed, **self.month_seeds}.items():
            check_range(f"The seed of {Month.parse(month)}", seed, 0, 2**63)
        for effect in (
            self.nonlinear_effect,
            self.trade_echo,
            self.release_effect,
            *self.flow_effects.values(),
        ):
            check_range("An effect", effect, 0, 3)
        check_range("The year of start", self.start.year, 2010, 2080)
        check_range("months", self.months, 1, 120)
        check_range("days", len(self.dates), 1, 3660)
        check_range("persistence", self.persistence, 0, 0.999)
        check_range("price_drift", self.price_drift, 0, 0.5)
        check_range("daily_cycle", self.daily_cycle, 0, 2)
        check_range("depth_drift", self.depth_drift, 0, 1)
        check_range("spread_ticks", self.spread_ticks, 0.1, 100)
        check_range("trades_a_minute", self.trades_a_minute, 0, 1000)
        check_range("releases_a_month", self.releases_a_month, 1, 20_000)
        phase, jitter = self._delays
        if min(phase, jitter) < 0 or phase + jitter >= MINUTE or phase % MILLISECOND or jitter % MILLISECOND:
            raise DepthstoreError(
                "phase and jitter must be whole milliseconds, zero or more, that add up to less than 1m; got "
                f"{self.phase} and {self.jitter}."
            )

    @property
    def _delays(self) -> tuple[int, int]:
        return duration(self.phase, "phase"), duration(self.jitter, "jitter")

    @property
    def dates(self) -> list[date]:
        whole = (Month.of(self.start).shift(self.months).first - self.start).days
        return [self.start + timedelta(days=n) for n in range(whole if self.days is None else self.days)]

    def true_days(self, symbol: str) -> Iterator[MinuteDay]:
        """One symbol's books and trades, a day at a time."""
        carry, shocked = _Carry(), self._shocked_minutes()
        for day in self.dates:
            seed = self.month_seeds.get(str(Month.of(day)), self.seed)
            rng = np.random.default_rng([seed, zlib.crc32(symbol.encode()), day.toordinal()])
            yield self._day(symbol, day, rng, carry, shocked)

    def _shocked_minutes(self) -> np.ndarray:
        """The minutes since 1970 in which a release moves the book."""
        from depthstore.simulate.releases import true_releases

        if not self.release_effect:
            return np.empty(0)
        times = true_releases(self).filter(importance="high")["time"].dt.epoch("us").to_numpy()
        return np.add.outer(times // MINUTE, np.arange(BLOCK)).ravel()

    def _day(
        self, symbol: str, day: date, rng: np.random.Generator, carry: _Carry, shocked: np.ndarray
    ) -> MinuteDay:
        wide, thin, lean = self._factors(rng, carry)
        next_book = np.append((wide + thin)[1:], wide[-1] + thin[-1]) / np.sqrt(2)
        minute, buys, lots = _takers(
            rng, self.trades_a_minute, (1 - np.tanh(self.trade_echo * next_book)) / 2
        )
        stress = self.nonlinear_effect * _middling(lean, self.persistence)
        stress += self.flow_effects.get(symbol, 0.0) * _net_selling(minute, buys, lots)
        planted = np.repeat([carry.stress, *stress[:-1]], BLOCK)
        planted += self.release_effect * np.isin(midnight(day) // MINUTE + np.arange(MINUTES_A_DAY), shocked)

        drift = self.price_drift / np.sqrt(30 * MINUTES_A_DAY)
        walk = carry.log_price + np.cumsum(rng.normal(0, drift, MINUTES_A_DAY))
        log_price = walk + rng.normal(0, _NOISE, MINUTES_A_DAY)
        spread = np.maximum(1, np.rint(self.spread_ticks * np.exp(0.5 * (wide + planted))))
        depth = 80 * np.exp(self._depth_level(rng, carry) - 0.35 * (thin + planted))
        ladder = _ladder(rng, depth, np.tanh(0.25 * lean))
        ts = midnight(day) + np.arange(MINUTES_A_DAY) * MINUTE
        traded_at = np.sort(ts[minute] + rng.integers(10, 59_990, len(minute)) * MILLISECOND)

        phase, jitter = self._delays
        if phase or jitter:
            ts += phase + rng.integers(0, jitter // MILLISECOND + 1, MINUTES_A_DAY) * MILLISECOND
            elapsed = np.concatenate([ts, traded_at, [midnight(day) + DAY]]) - midnight(day)
            walk = carry.log_price + _walk(rng, elapsed, np.hypot(drift, _NOISE))
            log_price, traded_log_price = walk[:MINUTES_A_DAY], walk[MINUTES_A_DAY:-1]
        else:
            traded_log_price = log_price[minute]
        traded_spread = np.append(carry.spread, spread)[np.searchsorted(ts, traded_at, "right")]
        traded_touch = _touch(symbol, traded_log_price, traded_spread)

        books = pl.DataFrame({"ts": ts, "published_at": ts + 3 * MILLISECOND})
        books = books.hstack(_levels(_touch(symbol, log_price, spread), *ladder))
        trades = pl.DataFrame(
            {
                "ts": traded_at,
                "trade_id": carry.trade_id + np.arange(len(minute)),
                "buys": buys,
                "price": np.where(buys, traded_touch[:, 1], traded_touch[:, 0]) / TICKS_A_UNIT,
                "size": lots / LOTS_A_UNIT,
            }
        )
        carry.stress, carry.log_price, carry.spread = stress[-1], walk[-1], spread[-1]
        carry.trade_id += len(minute)
        return MinuteDay(day, books, trades)

    def _depth_level(self, rng: np.random.Generator, carry: _Carry) -> np.ndarray:
        """The slow part of each minute's log depth."""
        level = self.daily_cycle * np.sin(2 * np.pi * np.arange(MINUTES_A_DAY) / MINUTES_A_DAY)
        if self.depth_drift:
            steps = rng.normal(0, self.depth_drift / np.sqrt(30 * MINUTES_A_DAY), MINUTES_A_DAY)
            level, carry.level = level + carry.level + np.cumsum(steps), carry.level + steps.sum()
        return level

    def _factors(self, rng: np.random.Generator, carry: _Carry) -> np.ndarray:
        """Three independent autoregressions of unit variance."""
        shocks = rng.normal(0, np.sqrt(1 - self.persistence**2), (3, MINUTES_A_DAY))
        decay = self.persistence ** np.arange(MINUTES_A_DAY + 1)
        decay[decay < 1e-30] = 0  # Subnormal numbers are very slow.
        factors = np.array([np.convolve(each, decay)[:MINUTES_A_DAY] for each in shocks])
        factors += np.outer(carry.factors, decay[1:])
        carry.factors = factors[:, -1]
        return factors


def _takers(
    rng: np.random.Generator, rate: float, buying: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each trade's minute, whether the taker buys, and its lots. `buying` is each minute's chance of a buy."""
    minute = np.repeat(np.arange(MINUTES_A_DAY), rng.poisson(rate, MINUTES_A_DAY))
    return minute, rng.random(len(minute)) < buying[minute], np.ceil(rng.lognormal(5, 0.8, len(minute)))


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


def _walk(rng: np.random.Generator, elapsed: np.ndarray, volatility: float) -> np.ndarray:
    """A random walk from zero with this volatility a minute, after each of these microseconds."""
    times, places = np.unique(elapsed, return_inverse=True)
    steps = rng.normal(0, volatility * np.sqrt(np.diff(times, prepend=0) / MINUTE))
    return np.asarray(np.cumsum(steps)[places])


def _touch(symbol: str, log_price: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Rows of best bid and best ask, in ticks."""
    opening = 1000 + zlib.crc32(symbol.encode()) % 50_000
    bid = np.rint(opening * TICKS_A_UNIT * np.exp(log_price) - spread / 2)
    return np.column_stack([bid, bid + spread])


def _ladder(
    rng: np.random.Generator, depth: np.ndarray, imbalance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Spread each side's share of the depth at random over 20 prices, with holes between them.

    Return each level's ticks from the touch, and its size.
    """
    shape = (len(depth), LEVELS, 2)
    distance = np.cumsum(rng.integers(1, 4, shape), axis=1)
    weights = rng.standard_exponential(shape)
    sides = depth[:, None] * (1 + np.outer(imbalance, [1, -1])) / 2
    sizes = np.ceil(weights / weights.sum(axis=1, keepdims=True) * sides[:, None] * LOTS_A_UNIT) / LOTS_A_UNIT
    return (distance - distance[:, :1]) * [-1, 1], sizes


def _levels(touch: np.ndarray, offsets: np.ndarray, sizes: np.ndarray) -> pl.DataFrame:
    prices = (touch[:, None] + offsets) / TICKS_A_UNIT
    return pl.DataFrame(
        np.stack([prices, sizes], axis=-1).reshape(len(touch), -1), level_columns(LEVELS), orient="row"
    )
