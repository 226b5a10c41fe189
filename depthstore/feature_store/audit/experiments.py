"""The experiments of the leakage audit, on frames in memory. Each gives what it found in words, or None."""

from itertools import pairwise

import numpy as np
import polars as pl

from depthstore.feature_store.audit.compare import difference
from depthstore.feature_store.build.compute import SPAN_INPUTS, Frames, compute
from depthstore.features.arrays import micros
from depthstore.features.view import Span, View
from depthstore.times import from_micros

_EXACT = 1e-8
_ROUNDING = 1e-4
"""A running sum rounds differently when it starts elsewhere."""
_ACTUALS = ("actual", "actual_text")


def sees_the_future(
    view: View, frames: Frames, span: Span, random: np.random.Generator, cuts: int
) -> str | None:
    """Every row that is available by a time must be the same with later inputs cut off, and with them changed."""
    whole = compute(view, frames, span)
    if whole is None or not whole.height or view.definition.is_label:
        return None
    for cut in _cuts(whole, frames, span, random, cuts):
        experiments = {
            "cut off": {name: _cut_off(name, frame, cut) for name, frame in frames.items()},
            "perturbed": {name: _perturbed(name, frame, cut, random) for name, frame in frames.items()},
        }
        for how, changed in experiments.items():
            if found := difference(_until(whole, cut), _until(compute(view, changed, span), cut), _EXACT):
                return (
                    f"it sees the future. With its inputs after {from_micros(cut).isoformat()} {how}, {found}. Use "
                    "only rows up to each row's available_at, or make available_at later"
                )
    return None


def depends_on_boundaries(
    view: View, frames: Frames, span: Span, random: np.random.Generator, splits: int
) -> str | None:
    """Its rows must be the same when the span is computed in pieces."""
    whole = compute(view, frames, span)
    if whole is None or not whole.height:
        return None
    times = micros(whole, "ts" if view.definition.is_label else "available_at")
    edges = [span.start, *np.unique(random.choice(times, splits)).tolist(), span.end]
    pieces = (compute(view, frames, span._replace(start=a, end=b)) for a, b in pairwise(edges))
    joined = pl.concat(
        [whole.clear(), *(each for each in pieces if each is not None and each.height)],
        how="vertical_relaxed",
    )
    found = difference(whole, joined, _ROUNDING)
    reach = "lookback and horizon" if view.definition.is_label else "lookback"
    return found and (
        f"its rows depend on where partitions begin. With other boundaries, {found}. Declare the {reach} that it "
        "really has, and use no statistic of the whole frame"
    )


def _cuts(
    whole: pl.DataFrame, frames: Frames, span: Span, random: np.random.Generator, count: int
) -> list[int]:
    """At its own rows, and in turn at its own rows, at inputs with a missing value and just before inputs."""
    own = micros(whole)
    series = [frame for name, frame in frames.items() if name not in SPAN_INPUTS and name != "calendar"]
    holes = [
        micros(frame)[
            frame.select(pl.any_horizontal(pl.col(pl.Float64).is_null(), False)).to_series().to_numpy()
        ]
        for frame in series
        if count > 2 and pl.Float64 in frame.dtypes
    ]
    pools = [own, *(micros(frame) - 1 for frame in series), own, *holes]
    pools = [pool for each in pools if len(pool := each[(each >= own[0]) & (each < span.end)])]
    return [int(random.choice(pools[i % len(pools)])) for i in range(count)]


def _until(rows: pl.DataFrame | None, cut: int) -> pl.DataFrame | None:
    return None if rows is None else rows.head(int(np.searchsorted(micros(rows), cut, "right")))


def _cut_off(name: str, frame: pl.DataFrame, cut: int) -> pl.DataFrame:
    """The input as it was known at the cut. Which times the files cover is a fact of the lake, not of the market."""
    moment = from_micros(cut)
    if name == "gaps":
        ended = pl.when(pl.col("end_at") <= moment).then("end_at")
        return frame.filter(pl.col("detected_at") <= moment).with_columns(end_at=ended)
    if name == "calendar":
        out = [
            pl.when(pl.col("available_at") <= moment).then(each).alias(each)
            for each in _ACTUALS
            if each in frame
        ]
        return frame.filter(pl.col("known_at") <= moment).with_columns(out)
    return frame if name in SPAN_INPUTS else frame.head(int(np.searchsorted(micros(frame), cut, "right")))


def _perturbed(name: str, frame: pl.DataFrame, cut: int, random: np.random.Generator) -> pl.DataFrame:
    """Later rows keep their times, but are dealt each other's values, and their numbers are scaled."""
    if name in SPAN_INPUTS:
        return frame
    later = micros(frame) > cut
    scale = pl.Series(np.where(later, random.uniform(1.05, 1.5, frame.height), 1.0))
    if name == "calendar":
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
