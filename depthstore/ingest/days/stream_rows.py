"""The rows that a replayed stretch adds to each table, as coded columns."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from depthstore.book import replay
from depthstore.book.dictionary import Coded, bit_packed, code, run_lengths
from depthstore.book.messages import NO_ID
from depthstore.book.replay import Replayed
from depthstore.lake.parquet.pages import Chunk
from depthstore.market.schemas import level_columns

Rows = tuple[int, dict[str, Chunk]]


class Stretch(NamedTuple):
    """Replayed messages of one source, less the repeats."""

    source_id: str
    messages: np.ndarray
    price: Coded
    size: Coded
    replayed: Replayed
    before: Mapping[str, np.ndarray]
    """The checkpoint before them."""
    sequence: int
    """That of the first."""


def message_rows(stretch: Stretch) -> Rows:
    messages = stretch.messages
    columns = {name: _numbers(messages[name]) for name in ("bids", "asks", "bid_floor", "ask_ceiling")}
    columns |= {
        name: _numbers(messages[name], messages[name] != NO_ID) for name in ("first_id", "previous_id")
    }
    columns["is_snapshot"] = Chunk(messages["is_snapshot"])
    return len(messages), columns | _stamps(stretch, np.arange(len(messages)))


def update_rows(stretch: Stretch) -> Rows:
    messages, rows = stretch.messages, len(stretch.size.codes)
    sides = np.column_stack([messages["bids"], messages["asks"]])
    counts, snapshots = messages["bids"] + messages["asks"], messages["is_snapshot"]
    chosen = np.flatnonzero(counts)
    return rows, _stamps(stretch, chosen, counts[chosen]) | {
        "is_snapshot": Chunk(np.repeat(snapshots, counts) if snapshots.any() else np.zeros(rows, np.bool_)),
        "side": _text(("bid", "ask"), np.tile([0, 1], len(messages)), sides.ravel()),
        "price": _packed(stretch.price),
        "size": _packed(stretch.size),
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
    return rows, columns | _stamps(stretch, np.flatnonzero(outcome <= replay.BOOK_AFTER_LOSS))


def check_rows(stretch: Stretch) -> Rows:
    differing, ids = stretch.replayed.differing, stretch.messages["update_id"]
    compared = np.flatnonzero(differing != replay.NOT_COMPARED)
    same = np.diff(ids, prepend=stretch.before["state"][replay.LAST_ID])[compared] == 0
    columns = {"same_update_id": Chunk(same), "differing_levels": _numbers(differing[compared])}
    return len(compared), columns | _stamps(stretch, compared)


def _stamps(stretch: Stretch, chosen: np.ndarray, repeats: np.ndarray | None = None) -> dict[str, Chunk]:
    messages = stretch.messages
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
    if repeats is None and len(values) and values.dtype == np.int64:
        # Times and ids hardly repeat, so a dictionary would only add to them.
        return Chunk(values, None, valid)
    coded = code(values if values.itemsize == 8 else values.astype(np.int64))
    if repeats is None:
        return _packed(coded, valid)
    return Chunk(coded.distinct, run_lengths(coded.codes, len(coded.distinct), repeats), valid)


def _packed(coded: Coded, valid: np.ndarray | None = None) -> Chunk:
    return Chunk(coded.distinct, bit_packed(coded.codes, len(coded.distinct)), valid)


def _text(
    names: Sequence[str], codes: Sequence[int] | np.ndarray, repeats: Sequence[int] | np.ndarray
) -> Chunk:
    return Chunk(names, run_lengths(np.asarray(codes), len(names), np.asarray(repeats)))
