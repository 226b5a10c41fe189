"""Dropping the rows of trades or of a series that were given twice."""

from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from depthstore.ingest.days.layout import Layout


def all_null_or_rising(parts: Iterable[pl.Series]) -> bool:
    """Whether these ids show at a glance that none is repeated."""
    last, kinds = -1, set()
    for part in parts:
        kinds.add(is_null := part.null_count() == len(part))
        if is_null:
            continue
        ids = part.cast(pl.Int64, strict=False)
        if ids.has_nulls():
            return False
        values = ids.to_numpy()
        if values[0] <= last or (values[1:] <= values[:-1]).any():
            return False
        last = values[-1]
    return len(kinds) < 2


def once(
    frames: Iterable[pl.DataFrame], layout: Layout, every: Iterable[pl.DataFrame], rows: int
) -> Iterator[pl.DataFrame]:
    """Drop each row that has the id and the values of an earlier one. `every` gives all `rows` of them beforehand.

    Two independent hashes must match, so that a collision drops nothing.
    """
    assert layout.id is not None
    repeated = _repeated_hashes((_hashes(frame.drop_nulls(layout.id), layout) for frame in every), rows)
    seen, second_hashes = np.zeros(len(repeated), np.bool_), np.zeros(len(repeated), np.uint64)
    for frame in frames:
        if len(repeated):
            hashes = _hashes(frame, layout)
            slots = np.searchsorted(repeated, hashes).clip(max=len(repeated) - 1)
            twice = np.flatnonzero((repeated[slots] == hashes) & frame[layout.id].is_not_null().to_numpy())
            slots, seconds = slots[twice], _hashes(frame[twice], layout, seed=1)
            first = ~seen[slots] & pl.Series(slots).is_first_distinct().to_numpy()
            seen[slots[first]], second_hashes[slots[first]] = True, seconds[first]
            keep = np.ones(frame.height, np.bool_)
            keep[twice] = first | (second_hashes[slots] != seconds)
            frame = frame.filter(keep)
        yield frame


def without_echoes(frames: Iterable[pl.DataFrame], layout: Layout) -> Iterator[pl.DataFrame]:
    """Drop each state that equals the row before it, times and all. One that changes and changes back stays."""
    names = [name for name in layout.given if name != "received_at"]
    differs = pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift()) for name in names)
    last = None
    for frame in (frame for frame in frames if frame.height):
        rows = frame[names] if last is None else pl.concat([last, frame[names]])
        keep, last = rows.select(differs).to_series().tail(frame.height), rows.tail(1)
        yield frame if keep.all() else frame.filter(keep)


def _repeated_hashes(parts: Iterable[np.ndarray], most: int) -> np.ndarray:
    hashes, count = np.empty(most, np.uint64), 0
    for own in parts:
        hashes[count : count + len(own)] = own
        count += len(own)
    hashes = hashes[:count]
    hashes.sort()
    return np.unique(hashes[1:][hashes[1:] == hashes[:-1]])


def _hashes(frame: pl.DataFrame, layout: Layout, seed: int = 0) -> np.ndarray:
    """Hash more than the id: Bybit's spot ids restart each day, and a day's last trade can land in the next.

    A quote's `ts` is left out, as on Binance spot it is each recorder's own.
    """
    key = frame.select(layout.id, *layout.values, *["ts"] * layout.are_events)
    return (key.cast({key.columns[0]: pl.String}) if layout.has_text_ids else key).hash_rows(seed).to_numpy()
