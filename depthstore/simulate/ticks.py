"""A seeded order book that changes every 100 ms, and its true state after each message."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from depthstore.errors import DepthstoreError
from depthstore.market.schemas import level_columns
from depthstore.simulate import kernels
from depthstore.simulate.kernels import STEP
from depthstore.simulate.parameters import check_range, check_symbol
from depthstore.times import DAY, day_of, duration, instant, midnight, to_micros

CHANGES_A_RUN = 250_000
MESSAGE_COLUMNS = ["ts", "published_at", "update_id", "seq", "bids", "asks"]


class TickRun(NamedTuple):
    """Consecutive messages. Prices and sizes are whole numbers of their last decimal digit."""

    day: date
    """The day of the file that they belong in."""
    messages: pl.DataFrame
    """`MESSAGE_COLUMNS`. Times are microseconds; each message owns the next `bids` and then `asks` levels."""
    levels: np.ndarray
    """[change, (price, size)]"""
    top: np.ndarray
    """[message, side, level, (price, size)]: the true book after each message."""
    trades: pl.DataFrame
    """`ts, trade_id, buys, price, size`, with prices and sizes as floats."""
    opens_day: bool
    """Whether this run opens a day. It is then one message, and `top` has the full depth."""

    def as_snapshot(self) -> "TickRun":
        """Turn the message that opens a day into a snapshot of the book after it."""
        depth = self.top.shape[2]
        messages = self.messages.with_columns(bids=pl.lit(depth, pl.Int64), asks=pl.lit(depth, pl.Int64))
        return self._replace(messages=messages, levels=self.top.reshape(-1, 2))


@dataclass(frozen=True)
class TickMarket:
    """The parameters of a market. Equal parameters give the same market in every format."""

    symbol: str = "SYNTHETICBTC"
    seed: int = 0
    start: datetime | str = "2025-01-30T00:00:00Z"
    length: timedelta | str = "1m"
    """One step is 100 ms, so `1d` is 864,000 steps."""
    depth: int = 200
    price: float = 65_000.0
    tick: str = "0.10"
    """Prices are written with as many decimals as this has."""
    lot: str = "0.001"
    """The smallest size. Sizes are written with as many decimals as this has."""
    typical_lots: float = 400
    changes: float = 60
    """About how many levels a message changes, at a depth of 200 or more."""
    activity: float = 1.0
    """The share of steps that send a message."""
    move_chance: float = 0.15
    """The share of messages that move the mid."""
    imbalance_signal: float = 0.0
    """A move is up with chance (1 + signal * imbalance at the touch) / 2. Zero gives a pure random walk."""

    def __post_init__(self) -> None:
        check_symbol(self.symbol)
        check_range("seed", self.seed, 0, 2**63)
        check_range("depth", self.depth, 2, 5000)
        check_range("changes", self.changes, 1, 10_000)
        check_range("typical_lots", self.typical_lots, 1, 1e9)
        for name in ("activity", "move_chance", "imbalance_signal"):
            check_range(name, getattr(self, name), 0, 1)
        for name in ("tick", "lot"):
            text = getattr(self, name)
            if not re.fullmatch(r"\d{1,6}(\.\d{1,12})?", text) or not 0 < _units(text) < 1000:
                raise DepthstoreError(
                    f"{name} must be a decimal such as 0.10, of at most three figures; got {text!r}."
                )
        check_range("price, in ticks,", self.price / float(self.tick), 4 * self.depth, 1e12)
        check_range("length, in steps of 100 ms,", duration(self.length, "length") // STEP, 1, 1e9)
        check_range("The year of start", instant(self.start, "start").year, 2010, 2090)

    def runs(self, top: int = 1, tail: int = 0) -> Iterator[TickRun]:
        """Yield the market in bounded runs, with `top` true levels. A day ends `tail` steps past midnight."""
        start = to_micros(instant(self.start)) // STEP * STEP
        end = start + duration(self.length) // STEP * STEP
        rng = np.random.default_rng(self.seed)
        rules, book = self._rules(rng), self._book(start)
        scale = np.array([_units(self.tick), _units(self.lot)])
        longest = max(1, int(CHANGES_A_RUN / max(self.changes, 60)))
        day, opening, trade_id = day_of(start), start, 1
        while (now := int(book.clock[0])) < end:
            turn = midnight(day) + DAY + tail * STEP
            if now == turn:
                day, opening = day + timedelta(days=1), now
                continue
            steps = 1 if now == opening else min((min(turn, end) - now) // STEP, longest)
            out = kernels.Output(
                np.empty((steps, len(MESSAGE_COLUMNS)), np.int64),
                np.empty((steps * 4 * self.depth + 1, 2), np.int64),
                np.empty((steps, 2, self.depth if now == opening else min(top, self.depth), 2), np.int64),
                np.empty((steps * kernels.MAX_TRADES_A_STEP, 4), np.int64),
            )
            messages, changes, trades = kernels.advance(book, rules, rng, steps, out)
            if not messages:
                continue
            if out.levels[:changes, 0].min() <= kernels.MAX_MOVE:
                raise DepthstoreError(f"The price walked down to zero on {day}. Raise price or lower tick.")
            fills = out.trades[:trades]
            prices, sizes = self.floats(fills[:, 2:] * scale).T
            ids = np.arange(trade_id, trade_id := trade_id + trades)
            yield TickRun(
                day,
                pl.DataFrame(out.messages[:messages], MESSAGE_COLUMNS, orient="row"),
                out.levels[:changes] * scale,
                out.top[:messages] * scale,
                pl.DataFrame(
                    {
                        "ts": fills[:, 0],
                        "trade_id": ids,
                        "buys": fills[:, 1] == 1,
                        "price": prices,
                        "size": sizes,
                    }
                ),
                now == opening,
            )

    def true_books(self, depth: int = 20) -> pl.DataFrame:
        """The generator's own book after each message, with the level columns of `books`.

        `ts` and `published_at` are microseconds, `update_id` is Bybit's `u`, and `seq` is Binance's.
        """
        return pl.concat(
            run.messages.drop("bids", "asks").hstack(self.top_levels(run, depth)) for run in self.runs(depth)
        )

    def true_trades(self) -> pl.DataFrame:
        """`ts` in microseconds, `trade_id`, the taker's `side`, `price` and `size`."""
        trades = pl.concat(run.trades for run in self.runs())
        return trades.select("ts", "trade_id", taker_side(), "price", "size")

    def top_levels(self, run: TickRun, depth: int) -> pl.DataFrame:
        top = self.floats(run.top[:, :, :depth]).transpose(0, 2, 1, 3)
        return pl.DataFrame(top.reshape(len(top), -1), level_columns(top.shape[1]), orient="row")

    def floats(self, levels: np.ndarray) -> np.ndarray:
        """Convert integer (price, size) pairs to the floats that parsing their text gives."""
        return levels / 10.0 ** np.array(self.decimals)

    @property
    def decimals(self) -> tuple[int, int]:
        return len(self.tick.partition(".")[2]), len(self.lot.partition(".")[2])

    def with_json_levels(self, run: TickRun, bare_zero: bool) -> pl.DataFrame:
        """The run's messages, with the contents of their JSON level arrays as `b` and `a`."""
        counts = run.messages.select("bids", "asks").to_numpy(order="c", writable=True).ravel()
        decimals = (*self.decimals, 0 if bare_zero else self.decimals[1])
        offsets, text = kernels.level_lists(counts, run.levels, decimals)
        lists = pl.Series(pa.LargeStringArray.from_buffers(len(counts), *map(pa.py_buffer, (offsets, text))))
        return run.messages.with_columns(b=lists.gather_every(2), a=lists.gather_every(2, 1))

    def _rules(self, rng: np.random.Generator) -> kernels.Rules:
        # Real books mix dust, a few sizes that market makers repeat, and a long tail of others.
        others = rng.lognormal(np.log(self.typical_lots), 1.5, 40_000)
        dust = rng.geometric(0.35, 15_000) * max(1, self.typical_lots // 400)
        sizes = np.ceil(np.concatenate([others, dust, np.repeat(others[:50], 200)])).astype(np.int64)
        return kernels.Rules(
            self.depth,
            float(self.changes),
            float(self.activity),
            float(self.move_chance),
            float(self.imbalance_signal),
            sizes,
        )

    def _book(self, start: int) -> kernels.Book:
        ring = 1 << (8 * self.depth + 16 * kernels.MAX_MOVE).bit_length()
        bid = round(self.price / float(self.tick))
        best = np.array([-bid, bid + 1])
        resting = np.zeros((2, ring), np.int64)
        resting[[0, 1], best % ring] = 1
        window = np.column_stack([best, best])
        # Ids follow the clock, so that separately simulated days are in order, with a gap between them.
        clock = np.array([start, start // STEP % 10**9 + 2, start // 100])
        return kernels.Book(resting, np.zeros_like(resting), best, best + 1, window, clock)


def taker_side(buy: str = "buy", sell: str = "sell") -> pl.Expr:
    return pl.when("buys").then(pl.lit(buy)).otherwise(pl.lit(sell)).alias("side")


def _units(text: str) -> int:
    return int(text.replace(".", ""))
