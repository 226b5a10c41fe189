"""The rows that a replayed stretch adds to each table."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from depthstore.book import replay
from depthstore.book.dictionary import Coded, code
from depthstore.book.messages import NO_ID
from depthstore.book.replay import Replayed
from depthstore.book.sequence import LAST_ID, LAST_TS
from depthstore.ingest.days.encodings import packed, runs
from depthstore.lake.parquet.pages import Chunk
from depthstore.market.schemas import level_columns


class Sources(NamedTuple):
    """The source of each message, as an index into `ids`."""

    ids: list[str]
    codes: np.ndarray


class Stretch(NamedTuple):
    """Replayed messages, without duplicates."""

    sources: Sources
    messages: np.ndarray
    price: Coded
    size: Coded
    replayed: Replayed
    before: Mapping[str, np.ndarray]
    """The checkpoint before the first message."""
    sequence: int
    """The sequence number of the first message."""


def message_rows(stretch: Stretch) -> pa.Table:
    messages = stretch.messages
    plain = ("is_snapshot", "bids", "asks", "bid_floor", "ask_ceiling", "cut_bids", "cut_asks")
    columns = {name: messages[name] for name in plain}
    columns |= {name: _optional(messages[name]) for name in ("first_id", "previous_id", "checksum")}
    return _table(stretch, np.arange(len(messages)), columns)


def book_rows(stretch: Stretch, after_gap: np.ndarray, source_depth: int | None) -> pa.Table:
    outcome, _, counts, top, _ = stretch.replayed
    columns = dict(zip(("bid_levels", "ask_levels", "proven_levels"), counts, strict=True))
    columns["source_depth"] = pa.repeat(pa.scalar(source_depth or None, pa.int32()), len(after_gap))
    columns["replayed"], columns["after_gap"] = np.ones_like(after_gap), after_gap
    # Only levels beyond the thinnest book can be NaN, so the columns before them need no null mask.
    complete = 4 * int(counts[:2].min(initial=len(top)))
    for k, name in enumerate(level_columns(len(top) // 4)):
        columns[name] = pa.array(top[k], from_pandas=k >= complete)
    return _table(stretch, np.flatnonzero(outcome <= replay.BOOK_AFTER_LOSS), columns)


def check_rows(stretch: Stretch) -> pa.Table:
    differing, messages = stretch.replayed.differing, stretch.messages
    compared = np.flatnonzero(differing != replay.NOT_COMPARED)
    name, last = ("ts", LAST_TS) if messages["update_id"][0] == NO_ID else ("update_id", LAST_ID)
    same = np.diff(messages[name], prepend=stretch.before["state"][last])[compared] == 0
    return _table(stretch, compared, {"same_update_id": same, "differing_levels": differing[compared]})


def _table(stretch: Stretch, chosen: np.ndarray, columns: Mapping[str, Any]) -> pa.Table:
    """`columns`, with the times, ids and source of the messages at the indexes `chosen`."""
    messages = stretch.messages
    stamps = {
        "ts": messages["ts"][chosen],
        "available_at": messages["available_at"][chosen],
        "sequence": stretch.sequence + chosen,
        "update_id": _optional(messages["update_id"][chosen]),
        "source_id": pa.array(stretch.sources.ids).take(stretch.sources.codes[chosen]),
        "received_at": _optional(messages["received_at"][chosen]),
    }
    return pa.table({**stamps, **columns})


def _optional(values: np.ndarray) -> pa.Array:
    return pa.array(values, mask=values == NO_ID)


def update_rows(stretch: Stretch) -> tuple[int, dict[str, Chunk]]:
    """The row count and the coded columns of `book_updates`. A message's times and ids are each one run."""
    messages, rows = stretch.messages, len(stretch.size.codes)
    sides = np.column_stack([messages["bids"], messages["asks"]])
    counts, snapshots = messages["bids"] + messages["asks"], messages["is_snapshot"]
    chosen = np.flatnonzero(counts)
    repeats, (ids, codes) = counts[chosen], stretch.sources
    return rows, {
        "ts": _runs(messages["ts"][chosen], repeats),
        "available_at": _runs(messages["available_at"][chosen], repeats),
        "sequence": _runs(stretch.sequence + chosen, repeats),
        "update_id": _optional_runs(messages["update_id"][chosen], repeats),
        "is_snapshot": Chunk(np.repeat(snapshots, counts) if snapshots.any() else np.zeros(rows, np.bool_)),
        "side": runs(("bid", "ask"), np.tile([0, 1], len(messages)), sides.ravel()),
        "price": packed(*stretch.price),
        # Small sizes are the common ones, so in sorted codes zstd finds a high byte that says little.
        "size": packed(*stretch.size.sorted(), whole_bytes=True),
        "source_id": runs(ids, np.arange(len(ids)), np.bincount(codes, counts, len(ids))),
        "received_at": _optional_runs(messages["received_at"][chosen], repeats),
    }


def _runs(values: np.ndarray, repeats: np.ndarray) -> Chunk:
    """A column in which `values[i]` fills `repeats[i]` consecutive rows."""
    return runs(*code(values), repeats)


def _optional_runs(values: np.ndarray, repeats: np.ndarray) -> Chunk:
    """`NO_ID` is null."""
    known = values != NO_ID
    chunk = _runs(values[known], repeats[known])
    if known.all():
        return chunk
    return chunk._replace(
        valid=np.repeat(known, repeats) if known.any() else np.zeros(repeats.sum(), np.bool_)
    )
