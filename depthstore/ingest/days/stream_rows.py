"""The rows that a replayed stretch adds to each table, as coded columns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from depthstore.book import kernel
from depthstore.book.dictionary import code, run_lengths
from depthstore.book.kernel import Replayed
from depthstore.book.messages import NO_ID, Messages
from depthstore.lake.coded_parquet import Chunk
from depthstore.lake.market import level_columns

Rows = tuple[int, dict[str, Chunk]]


class Stretch(NamedTuple):
    """Replayed messages of one source, less the repeats."""

    source_id: str
    new: Messages
    replayed: Replayed
    before: dict[str, np.ndarray]
    """The checkpoint before them."""
    sequence: int
    """That of the first."""


def message_rows(stretch: Stretch) -> Rows:
    messages = stretch.new.messages
    columns = {name: _numbers(messages[name]) for name in ("bids", "asks", "bid_floor", "ask_ceiling")}
    columns |= {
        name: _numbers(messages[name], messages[name] != NO_ID) for name in ("first_id", "previous_id")
    }
    columns["is_snapshot"] = Chunk(messages["is_snapshot"])
    return len(messages), columns | _stamps(stretch, np.arange(len(messages)))


def update_rows(stretch: Stretch) -> Rows:
    messages, price, size = stretch.new
    sides = np.column_stack([messages["bids"], messages["asks"]])
    counts, snapshots = messages["bids"] + messages["asks"], messages["is_snapshot"]
    chosen = np.flatnonzero(counts)
    return len(price), _stamps(stretch, chosen, counts[chosen]) | {
        "is_snapshot": Chunk(
            np.repeat(snapshots, counts) if snapshots.any() else np.zeros(len(price), np.bool_)
        ),
        "side": _text(("bid", "ask"), np.tile([0, 1], len(messages)), sides.ravel()),
        "price": _numbers(price),
        "size": _numbers(size),
    }


def book_rows(stretch: Stretch, after_gap: np.ndarray, source_depth: int | None) -> Rows:
    outcome, _, counts, top = stretch.replayed
    rows = len(after_gap)
    columns = dict(zip(("bid_levels", "ask_levels", "proven_levels"), map(_numbers, counts), strict=True))
    columns["source_depth"] = _numbers(
        np.array([source_depth or 0]), np.array([bool(source_depth)]), np.array([rows])
    )
    columns["replayed"], columns["after_gap"] = Chunk(np.ones(rows, np.bool_)), Chunk(after_gap)
    complete = 4 * int(counts[:2].min(initial=len(top)))
    for k, name in enumerate(level_columns(len(top) // 4)):
        columns[name] = _numbers(top[k], None if k < complete else ~np.isnan(top[k]))
    return rows, columns | _stamps(stretch, np.flatnonzero(outcome <= kernel.BOOK_AFTER_LOSS))


def check_rows(stretch: Stretch) -> Rows:
    differing, ids = stretch.replayed.differing, stretch.new.messages["update_id"]
    compared = np.flatnonzero(differing != kernel.NOT_COMPARED)
    same = np.diff(ids, prepend=stretch.before["state"][kernel.LAST_ID])[compared] == 0
    columns = {"same_update_id": Chunk(same), "differing_levels": _numbers(differing[compared])}
    return len(compared), columns | _stamps(stretch, compared)


def _stamps(stretch: Stretch, chosen: np.ndarray, repeats: np.ndarray | None = None) -> dict[str, Chunk]:
    messages = stretch.new.messages
    ids = messages["update_id"][chosen]
    return {
        "ts": _numbers(messages["ts"][chosen], None, repeats),
        "available_at": _numbers(messages["available_at"][chosen], None, repeats),
        "sequence": _numbers(stretch.sequence + chosen, None, repeats),
        "update_id": _numbers(ids, ids != NO_ID, repeats),
        "source_id": _text([stretch.source_id], [0], [len(chosen) if repeats is None else repeats.sum()]),
    }


def _numbers(values: np.ndarray, valid: np.ndarray | None = None, repeats: np.ndarray | None = None) -> Chunk:
    """Each value once, or as often as `repeats` says."""
    if valid is not None and valid.all():
        valid = None
    if valid is not None:
        values = values[valid]
        if repeats is not None:
            valid, repeats = np.repeat(valid, repeats), repeats[valid]
    distinct, codes = code(values if values.itemsize == 8 else values.astype(np.int64))
    if len(distinct) <= 256:
        codes = codes.astype(np.uint8)
    if repeats is None:
        return Chunk(distinct, codes, 0, valid)
    return Chunk(distinct, run_lengths(codes, repeats), codes.itemsize, valid)


def _text(
    names: Sequence[str], codes: Sequence[int] | np.ndarray, repeats: Sequence[int] | np.ndarray
) -> Chunk:
    return Chunk(names, run_lengths(np.asarray(codes, np.uint8), np.asarray(repeats)), 1)
