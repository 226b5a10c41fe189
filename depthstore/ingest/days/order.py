"""Filter, sort and regroup a day's frames, with only a part of the day in memory."""

import io
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

CHUNK_BYTES = 64 << 20
_PLACE = "#place"


def selected(frames: Iterable[pl.DataFrame], keep: np.ndarray) -> Iterator[pl.DataFrame]:
    """Filter the frames by `keep`, a mask over all their rows."""
    read = 0
    for frame in frames:
        flags = keep[read : read + frame.height]
        yield frame if flags.all() else frame.filter(flags)
        read += frame.height


def reordered(frames: Iterable[pl.DataFrame], order: np.ndarray, folder: Path) -> Iterator[pl.DataFrame]:
    """Row `order[i]` of all the frames comes i-th. Rows are partitioned in a scratch file, then sorted."""
    places = np.empty(len(order), np.uint32)
    places[order] = np.arange(len(order), dtype=np.uint32)
    del order
    spans: dict[int, list[tuple[int, int]]] = defaultdict(list)
    read = chunk_rows = 0
    with tempfile.TemporaryFile(dir=folder) as scratch:
        for frame in (frame for frame in frames if frame.height):
            chunk_rows = chunk_rows or max(1, CHUNK_BYTES * frame.height // int(frame.estimated_size()))
            own = places[read : read + frame.height]
            read += frame.height
            dealt = frame.with_columns(pl.Series(_PLACE, own), pl.Series("#chunk", own // chunk_rows))
            for (chunk,), rows in dealt.partition_by("#chunk", as_dict=True, include_key=False).items():
                rows.write_ipc(content := io.BytesIO(), compat_level=pl.CompatLevel.oldest())
                spans[chunk].append((scratch.tell(), scratch.write(content.getbuffer())))
        for chunk in sorted(spans):
            parts = []
            for start, size in spans[chunk]:
                scratch.seek(start)
                parts.append(pl.read_ipc(scratch.read(size)))
            yield pl.concat(parts, how="vertical_relaxed").sort(_PLACE).drop(_PLACE)


def grouped(frames: Iterable[pl.DataFrame], rows: int) -> Iterator[pl.DataFrame]:
    """Regroup into frames of `rows` rows, or fewer where they would exceed `CHUNK_BYTES`."""
    held: list[pl.DataFrame] = []
    height = size = 0
    for frame in frames:
        held.append(frame)
        height, size = height + frame.height, size + int(frame.estimated_size())
        if height >= rows or size > CHUNK_BYTES:
            rest = pl.concat(held, how="vertical_relaxed")
            while rest.height >= rows:
                yield rest.head(rows)
                rest = rest.slice(rows)
            held, height, size = [rest], rest.height, int(rest.estimated_size())
        if size > CHUNK_BYTES:
            yield held[0]
            held, height, size = [], 0, 0
    if height:
        yield pl.concat(held, how="vertical_relaxed")
