"""The experiments of the leakage audit, on frames in memory. Each gives what it found in words, or None."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl

from depthstore.feature_store.audit.aim import aimed_times, missing_values
from depthstore.feature_store.audit.compare import difference
from depthstore.feature_store.audit.labels import label_problem
from depthstore.feature_store.build.compute import Frames, compute
from depthstore.features.arrays import micros
from depthstore.features.inputs import Input
from depthstore.features.view import Span, View
from depthstore.times import duration, from_micros

_EXACT = 1e-8
_ROUNDING = 1e-4
"""A running sum rounds differently when it starts elsewhere."""
_ACTUALS = ("actual", "actual_text")


def sees_the_future(
    view: View, frames: Frames, span: Span, random: np.random.Generator, cuts: int | Sequence[int]
) -> str | None:
    """Every row that is available by a time must be the same with later inputs cut off, and with them changed.

    `cuts` are those times, or how many to draw.
    """
    whole = compute(view, frames, span)
    if whole is None or not whole.height:
        return None
    times = _cuts(whole, _series(view, frames), span, random, cuts) if isinstance(cuts, int) else cuts
    if view.definition.is_label:
        return label_problem(view, frames, span, whole, random, len(times))
    reads = view.definition.inputs.items()
    for cut in times:
        experiments = {
            "cut off": {name: _cut_off(read, frames[name], cut) for name, read in reads},
            "perturbed": {name: _perturbed(read, frames[name], cut, random) for name, read in reads},
        }
        for how, changed in experiments.items():
            if found := difference(
                _until(whole, cut), _until(compute(view, {**frames, **changed}, span), cut), _EXACT
            ):
                return (
                    f"it sees the future. With its inputs after {from_micros(cut).isoformat()} {how}, {found}. Use "
                    "only rows up to each row's available_at, or make available_at later"
                )
    return None


def changes_in_pieces(
    view: View,
    frames: Frames,
    span: Span,
    random: np.random.Generator,
    pieces: int,
    judge_lookback: bool = True,
) -> str | None:
    """Its rows must be the same when the span is computed in pieces. Each piece's end is a cut, at little cost."""
    whole, is_label = compute(view, frames, span), view.definition.is_label
    if whole is None or not whole.height:
        return None
    times = micros(whole, "ts" if is_label else "available_at")
    aimed = aimed_times(times, whole, span.start, span.end)[: pieces * 3 // 4]
    lacking = [
        each
        for pool in missing_values(_series(view, frames))
        for each in random.permutation(pool)[: pieces // 8]
    ]
    cuts = np.array([*aimed, *lacking, *random.choice(times, max(2, pieces - len(aimed)))])
    edges = np.unique([span.start, span.end, *(cuts + 1).clip(span.start, span.end)]).tolist()
    seam = None
    for start, end in pairwise(edges):
        piece = span._replace(start=start, end=end)
        if found := _in_piece(view, frames, piece, whole, times):
            if not is_label and (leak := sees_the_future(view, frames, span, random, [end - 1])):
                return leak
            if judge_lookback:
                seam = found
                break
    return seam and (
        f"its rows depend on where partitions begin. With other boundaries, {seam}. "
        + _remedy(view, frames, span, whole, times)
    )


def _in_piece(view: View, frames: Frames, piece: Span, whole: pl.DataFrame, times: np.ndarray) -> str | None:
    rows, (first, last) = compute(view, frames, piece), np.searchsorted(times, [piece.start, piece.end])
    if rows is not None and rows.height:
        rows = pl.concat([whole.clear(), rows], how="vertical_relaxed")
    return difference(whole[first:last], rows, _ROUNDING, scale=whole)


def _remedy(view: View, frames: Frames, span: Span, whole: pl.DataFrame, times: np.ndarray) -> str:
    """Try longer lookbacks on the span's second half, since a decaying filter only needs enough of one."""
    definition, half = view.definition, int(times[-1] - times[0]) // 2
    if definition.is_label:
        return "Declare the lookback and horizon that it really has, and use no statistic of the whole frame"
    starts = np.linspace(times[0] + half + 1, times[-1], 4, endpoint=False).astype(np.int64).tolist()
    for text in ("10s", "1m", "5m", "15m", "30m", "1h", "2h", "4h", "8h"):
        if definition.lookback < duration(text) < half:
            longer = replace(view, definition=replace(definition, lookback=duration(text)))
            if not any(_in_piece(longer, frames, span._replace(start=each), whole, times) for each in starts):
                return f'Its lookback is too short: lookback="{text}" would do'
    return (
        "Declare the lookback that it really has, which for a decaying filter is about 20 half-lives, and use no "
        "running total or statistic of the whole frame"
    )


def _series(view: View, frames: Frames) -> list[pl.DataFrame]:
    return [frames[name] for name, read in view.definition.inputs.items() if read.has_stamps]


def _cuts(
    whole: pl.DataFrame, series: list[pl.DataFrame], span: Span, random: np.random.Generator, count: int
) -> list[int]:
    """At its own rows, just before inputs, and at inputs with a missing value, in turn."""
    own = micros(whole)
    pools = [own, *(micros(frame) - 1 for frame in series), own, *missing_values(series if count > 2 else [])]
    pools = [pool for each in pools if len(pool := each[(each >= own[0]) & (each < span.end)])] or [own]
    return [int(random.choice(pools[i % len(pools)])) for i in range(count)]


def _until(rows: pl.DataFrame | None, cut: int) -> pl.DataFrame | None:
    return None if rows is None else rows.head(int(np.searchsorted(micros(rows), cut, "right")))


def _cut_off(read: Input, frame: pl.DataFrame, cut: int) -> pl.DataFrame:
    """The input as it was known at the cut. Which times the files cover is a fact of the lake, not of the market."""
    moment = from_micros(cut)
    if read.source == "gaps":
        ended = pl.when(pl.col("end_at") <= moment).then("end_at")
        return frame.filter(pl.col("detected_at") <= moment).with_columns(end_at=ended)
    if read.source == "calendar":
        out = [
            pl.when(pl.col("available_at") <= moment).then(each).alias(each)
            for each in _ACTUALS
            if each in frame
        ]
        return frame.filter(pl.col("known_at") <= moment).with_columns(out)
    return frame if read.has_spans else frame.head(int(np.searchsorted(micros(frame), cut, "right")))


def _perturbed(read: Input, frame: pl.DataFrame, cut: int, random: np.random.Generator) -> pl.DataFrame:
    """Later rows keep their times, but are dealt each other's values, and their numbers are scaled."""
    if read.has_spans:
        return frame
    later = micros(frame) > cut
    scale = pl.Series(np.where(later, random.uniform(1.05, 1.5, frame.height), 1.0))
    if read.source == "calendar":
        return frame.with_columns(frame["actual"] * scale + later) if "actual" in frame else frame
    order = np.arange(frame.height)
    order[later] = random.permutation(order[later])
    stamps = ("ts", "available_at", "sequence")
    return pl.DataFrame(
        [
            frame[each.name] if each.name in stamps else each * scale if each.dtype.is_float() else each
            for each in frame[order]
        ]
    )
