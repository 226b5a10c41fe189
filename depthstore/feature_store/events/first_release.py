"""Summaries as the first release made them, for the models that it fitted. The next `build` replaces those."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from depthstore.feature_store.build.compute import compute
from depthstore.feature_store.build.inputs import Inputs
from depthstore.feature_store.build.plan import plan_for
from depthstore.feature_store.events.reader import WindowReader
from depthstore.feature_store.registry.declared import built_in_views
from depthstore.features.library.windows import window_summaries
from depthstore.features.view import View
from depthstore.lake import Day
from depthstore.times import MINUTE


class FirstReleaseReader(WindowReader):
    """It takes the first book of each minute, and trades right up to the time. It needs no view to be built."""

    def _rows(self, view: View, day: Day, times: np.ndarray) -> pl.DataFrame | None:
        if view is not window_summaries:
            return None
        views = built_in_views()
        inputs = Inputs(plan_for(self._store.lake, views))
        (upstream,) = view.definition.upstream
        states = [
            rows for by in (-1, 0) if (rows := inputs.rows(views[upstream], day.shifted(by))) is not None
        ]
        if not states:
            return None
        once_a_minute = pl.concat(states).filter((pl.col("ts").dt.epoch("us") // MINUTE).is_first_distinct())
        others = {each: columns for each, columns in view.definition.inputs.items() if each != upstream}
        span = inputs.whole_day(day)
        frames = {upstream: once_a_minute, **inputs.load(replace(view.definition, inputs=others), span)}
        as_released = replace(view, function=partial(view.function, flow_ends_with_books=False))
        return compute(as_released, frames, span, times)
