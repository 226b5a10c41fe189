"""The audit of a label: it must look ahead, and no further than it says."""

import numpy as np
import polars as pl

from depthstore.feature_store.audit.compare import difference
from depthstore.feature_store.build.compute import Frames, compute
from depthstore.features.arrays import micros
from depthstore.features.view import Span, View
from depthstore.market.timeline import NEVER

_EXACT = 1e-8


def label_problem(
    view: View, frames: Frames, span: Span, whole: pl.DataFrame, random: np.random.Generator, count: int
) -> str | None:
    """`whole` has the label's rows, of which so many are tried."""
    series = [name for name, read in view.definition.inputs.items() if read.has_stamps]
    reads_past = reads_future = False
    for row in random.choice(whole.height, count).tolist():
        start = int(micros(whole, "ts")[row])
        # Rows with one ts stand together, and are known when the last of them is.
        own = whole.filter(micros(whole, "ts") == start)
        known = int(micros(own).max())

        def changed(inputs: Frames, own: pl.DataFrame = own, start: int = start) -> str | None:
            rows = compute(view, {**frames, **inputs}, span)
            return difference(
                own, rows if rows is None else rows.filter(micros(rows, "ts") == start), _EXACT, whole
            )

        def scaled(first: int, last: int) -> Frames:
            return {name: _scaled(frames[name], first, last, random) for name in series}

        if found := changed(scaled(known + 1, NEVER)):
            return (
                f"it reads past its horizon. With its inputs after that changed, {found}. Declare the horizon that it "
                "really has, or return the available_at of the last row that it reads"
            )
        cut_off = {name: frames[name].filter(micros(frames[name], "ts") <= start) for name in series}
        reads_future = reads_future or bool(changed(scaled(start + 1, known)) or changed(cut_off))
        reads_past = reads_past or bool(changed(scaled(0, start - 1)))
    if reads_past and not reads_future:
        return (
            "it looks back, not ahead: nothing after its ts changes it. In Polars, `rolling` ends its window at each "
            'row unless you pass offset="0s", and `shift` needs a negative number'
        )
    return None


def _scaled(frame: pl.DataFrame, first: int, last: int, random: np.random.Generator) -> pl.DataFrame:
    """Change the numbers of the rows with `ts` from first to last. A row's prices move together, and stay in order."""
    chosen = (micros(frame, "ts") >= first) & (micros(frame, "ts") <= last)

    def factors() -> pl.Series:
        return pl.Series(np.where(chosen, random.uniform(0.6, 1.5, frame.height), 1.0))

    prices = factors()
    return frame.with_columns(
        each * (prices if "price" in each.name else factors()) for each in frame if each.dtype.is_float()
    )
