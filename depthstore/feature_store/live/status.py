"""Why live values are null."""

from typing import NamedTuple

import polars as pl

from depthstore.feature_store.build.reach import InstrumentFeed
from depthstore.feature_store.live.feeds import ArrivingFeed
from depthstore.feature_store.live.market import Market
from depthstore.feature_store.live.past import day_at
from depthstore.features.arrays import TIME
from depthstore.times import DAY

LIVE, GAP, SILENT, NO_FRAMES = "live", "gap", "silent", "no_frames"
_TEXTS, _TIMES = ("venue", "symbol", "feed", "state", "cause"), ("since", "last_at")


class LiveStatus(NamedTuple):
    feeds: pl.DataFrame
    """A row for each feed that a served view reads: its `state`, `since` when, and the `cause` of its last loss."""
    lines: int
    garbled: int
    """How many lines were left out. `last_error` says why the last was."""
    last_error: str | None
    late: int
    """How many batches of rows came after a read that should have seen them."""
    problems: list[str]


def feed_states(market: Market, keys: set[InstrumentFeed], now: int) -> pl.DataFrame:
    rows = [
        (*key.instrument, key.table, *(state_of(feed, now) if (feed := market.arriving.get(key)) else _NONE))
        for key in sorted(keys, key=lambda key: (key.instrument, key.table))
    ]
    schema = dict.fromkeys(_TEXTS, pl.String) | dict.fromkeys(_TIMES, pl.Int64)
    return pl.DataFrame(rows, schema, orient="row").cast(dict.fromkeys(_TIMES, TIME))


_NONE = (NO_FRAMES, None, None, None)


def state_of(feed: ArrivingFeed, now: int) -> tuple[str, str | None, int | None, int | None]:
    """Its state, the cause of its last loss, since when it has been in that state, and the time of its last row."""
    days = [day_at(feed.key.instrument, min(now, feed.last) - back * DAY) for back in (1, 0)]
    spans = feed.timeline([*days, day_at(feed.key.instrument, now)], ahead=True).spans
    start, end = spans[spans[:, 0] <= now][-1].tolist() if len(spans) and spans[0, 0] <= now else (None, None)
    loss = next((each for each in reversed(feed.losses) if each.start <= now), None)
    last_at = feed.last if len(feed.window.times) else None
    if end is None:
        return GAP, loss.cause if loss else "no_snapshot", loss and loss.start, last_at
    if now < end:
        return LIVE, loss and loss.cause, start, last_at
    if loss and loss.end >= end and loss.cause != "silence":
        return GAP, loss.cause, end, last_at
    return SILENT, "silence", end, last_at
