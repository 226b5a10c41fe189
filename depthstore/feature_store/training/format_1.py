"""Training sets that version 0.1.0 saved. It kept only how to read them again, so its rules of time live on here.

They are wrong in ways that `market/timeline.py` is not, and nothing else may use them.
"""

from dataclasses import replace
from datetime import datetime
from functools import cache, partial
from typing import Any

import numpy as np
import polars as pl
import pydantic

from depthstore.errors import DepthstoreError
from depthstore.feature_store.read.features import FeatureReader
from depthstore.feature_store.training.assemble import training_set
from depthstore.feature_store.training.training_set import TrainingSet
from depthstore.features.arrays import TIME, micros, rows_at
from depthstore.features.expressions import TOUCH
from depthstore.features.view import LABEL_START, Definition, Span, View
from depthstore.lake import Day, Lake
from depthstore.market.soundness import uncrossed
from depthstore.market.timeline import NO_SPANS, default_max_age
from depthstore.sampling import Grid
from depthstore.times import DAY, MINUTE, day_of, duration_text, from_micros, midnight


class SavedRecipe(pydantic.BaseModel):
    """`files` are those of the lake that reading it opens."""

    model_config = pydantic.ConfigDict(defer_build=True)

    as_of: datetime
    features: list[str]
    labels: list[str]
    grid: dict[str, Any] | None
    max_age: int | None
    keep_unlabelled: bool
    digest: str
    files: list[str]


def read_again(lake: Lake, recipe: SavedRecipe, requests: pl.DataFrame | None) -> TrainingSet:
    reader = _Reader(Lake(lake.address, recipe.as_of))
    grid = recipe.grid or {}
    start, end = (None if grid.get(name) is None else from_micros(grid[name]) for name in ("start", "end"))
    found = training_set(
        reader,
        recipe.features,
        recipe.labels,
        requests=requests,
        every=_WholeDays(duration_text(grid["every"])) if grid else None,
        start=start,
        end=end,
        instruments=grid.get("instruments"),
        max_age=None if recipe.max_age is None else duration_text(recipe.max_age),
        keep_unlabelled=recipe.keep_unlabelled,
    )
    if found.manifest.digest != recipe.digest:
        raise DepthstoreError(
            "it no longer gives the rows that were saved. The lake's history or the manifest was altered: restore "
            "them from a backup."
        )
    return replace(found, frame=found.frame.drop(LABEL_START))


class _WholeDays(Grid):
    def spans(self, lake: Lake, day: Day) -> np.ndarray:
        fed = any(day in lake.files(table) for table in ("books", "trades"))
        return midnight(day.date) + np.array([[0, DAY]]) if fed else NO_SPANS


class _Reader(FeatureReader):
    def __init__(self, lake: Lake) -> None:
        super().__init__(lake)
        self._source_age = cache(self._find_source_age)

    def source_ages(self, view: Definition, day: Day, times: np.ndarray) -> np.ndarray:
        return np.full(len(times), self._source_age(self.plan.paced_by(view), day))

    def gaps(self, view: Definition, day: Day, later: Day) -> np.ndarray:
        """Only those of books, and only from the moment that they were detected."""
        stored, roots = self.plan.feeds.gap_file(later), self.plan.roots(view)
        if stored is None or not roots:
            return NO_SPANS
        if roots == {"trades"}:
            files = filter(None, (self.lake.files(name).get(day) for name in ("books", "trades")))
            sources = [
                {*self.lake.parquet(each).read(["source_id"])[0].unique().to_pylist()} for each in files
            ]
            if len(sources) < 2 or not sources[0] & sources[1]:
                return NO_SPANS
        rows = pl.DataFrame(self.lake.parquet(stored).read())
        return np.column_stack([micros(rows, "detected_at") - 1, micros(rows, "end_at")])

    def built_in_label(self, view: Definition) -> View | None:
        return View(view, partial(self._forward, view)) if super().built_in_label(view) else None

    def _find_source_age(self, table: str | None, day: Day) -> int:
        """From the median step between the day's first 1,024 rows."""
        files = self.lake.files(table or "")
        stored = files.get(day) or files.get(day.shifted(-1))
        if stored is None or stored.rows < 2:
            return default_max_age(0)
        rows = pl.DataFrame(self.lake.parquet(stored).read_row_group(0, ["available_at"]))
        steps = np.diff(micros(rows)[:1_024])
        steps = np.sort(steps[steps > 0])
        median = int(steps[(len(steps) - 1) // 2]) if len(steps) else 0
        return default_max_age(median if len(steps) >= 5 else min(median, MINUTE))

    def _forward(self, view: Definition, books: pl.DataFrame, span: Span, times: np.ndarray) -> pl.DataFrame:
        """From the last book before each time, which overlaps the features."""
        name, ahead = view.name.removeprefix("forward_"), view.horizon or 0
        max_age = self._source_age("books", Day(span.venue, span.symbol, day_of(span.start)))
        ts = np.minimum.accumulate(micros(books, "ts")[::-1])[::-1]
        silence = np.diff(ts, prepend=ts[0]) > min(max_age, 10 * MINUTE)
        stretch = np.append(np.cumsum(books["after_gap"].to_numpy() | silence), -1)
        now, later = np.searchsorted(ts, [times, times + ahead], "right") - 1
        whole = (now >= 0) & (stretch[now] == stretch[np.maximum(np.searchsorted(ts, times + ahead), later)])
        now, later = now[whole], later[whole]
        bid, ask = (each.to_numpy() for each in books.select(pl.when(uncrossed()).then(pl.col(TOUCH))))
        mid, later_mid = (bid[now] + ask[now]) / 2, (bid[later] + ask[later]) / 2
        columns = {
            "available_at": pl.Series(micros(books)[later]).cast(TIME),
            f"return_{name}": later_mid / mid - 1,
            f"buy_markout_{name}": (later_mid - ask[now]) / mid * 1e4,
            f"sell_markout_{name}": (bid[now] - later_mid) / mid * 1e4,
        }
        return rows_at(times[whole], columns, "ts")
