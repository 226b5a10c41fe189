"""Point-in-time reads of the live windows, with the names, ages and nulls of the store's."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import Protocol, cast

import numpy as np
import polars as pl

from depthstore.errors import DepthstoreError
from depthstore.feature_store.audit.probe import probe_output
from depthstore.feature_store.build.folds import FoldKey, month_key
from depthstore.feature_store.live.past import Past, day_at
from depthstore.feature_store.live.views import Views, ViewWindow
from depthstore.feature_store.read.features import Column, FeatureReader
from depthstore.feature_store.registry.declared import declared_views
from depthstore.feature_store.registry.registration import is_edited, is_registered, table_of, verify
from depthstore.feature_store.registry.versions import Versions
from depthstore.features.inputs import Instrument
from depthstore.features.view import Definition, Span, View
from depthstore.lake import Lake, Table
from depthstore.market.timeline import NEVER, in_gap
from depthstore.times import DAY, from_micros, midnight

Predictor = Callable[[FeatureReader, Span], pl.DataFrame | None]


class HasFolds(Protocol):
    """What a `@model` adds to a view."""

    def predictor(self, stored: FeatureReader, key: FoldKey) -> Predictor: ...

    def edit_in(self, lake: Lake) -> str | None: ...


class LiveVersions(Versions):
    """The declared views, as only those have code to run. A built-in one need not have been built."""

    def __init__(self, lake: Lake) -> None:
        super().__init__(lake)
        self.declared = declared_views(lake)
        self._probed: dict[str, Table] = {}

    @cached_property
    def tables(self) -> dict[tuple[str, int], str]:
        own = (view.definition for view in self.declared.values())
        return Versions(self.lake).tables | {(each.name, each.version): each.table_name for each in own}

    def get(self, reference: str) -> Definition:
        table = self._table_name(reference)
        for view in self.declared.values():
            if view.definition.table_name == table:
                return view.definition
        raise DepthstoreError(
            f"{super().get(reference)} is stored but not declared, so there is no code to run it live. Add its "
            "module to `modules` under [features], or name a version that is declared."
        )

    def table(self, view: Definition) -> Table:
        if self.lake.log(view.table_name):
            return super().table(view)
        if (key := str(view)) not in self._probed:
            self._require_audited(self.declared[key])
            self._probed[key] = table_of(
                self.declared[key], probe_output(self.declared[key], self.declared, self.lake)
            )
        return self._probed[key]

    def with_inputs(self, views: Sequence[Definition]) -> dict[str, View]:
        """These and all that they read, each after its inputs."""
        needed = {str(view) for view in views}
        for key in reversed(self.declared):
            needed.update(self.declared[key].definition.upstream if key in needed else ())
        found = {key: view for key, view in self.declared.items() if key in needed}
        for view in found.values():
            self._require_audited(view)
        return found

    def _require_audited(self, view: View) -> None:
        if view.built_in:
            return
        if not is_registered(self.lake, view):
            raise DepthstoreError(
                f"{view} has not been built, so it has not been audited. Run `depthstore build` on a lake with data."
            )
        if view.definition.training:
            if problem := cast(HasFolds, view).edit_in(self.lake):
                raise DepthstoreError(problem)
        elif is_edited(self.lake, view):
            verify(self.lake, view, self.declared)


class LiveReader(FeatureReader):
    def __init__(self, lake: Lake, features: Sequence[str], keep: int) -> None:
        super().__init__(lake)
        self.versions = versions = LiveVersions(lake)
        self.served = self.resolve(features)
        past = Past(lake, versions.with_inputs([column.view for column in self.served]), versions.declared)
        self.views = Views(past, versions, self._predict, keep)
        self.plan = self.views.inputs.plan
        self.problems: dict[tuple[str, Instrument], str] = {}
        """Why a model has no predictions."""
        self._predictors: dict[tuple[str, FoldKey], Predictor | None] = {}
        self._is_predicting = False
        self._source = lru_cache(64)(lambda view, max_age: self.row_source(view.definition, [], max_age))

    def use(self, lake: Lake, now: int) -> None:
        """Take a newer lake, unless its last days are ingested but not built yet, which would make reads fail."""
        market = self.views.market
        past = market.past.of(lake)
        if past.is_built({feed.key.instrument for feed in market.feeds()}, now - DAY):
            self.views.use(past)
            self.lake, self.plan, self._predictors = lake, self.views.inputs.plan, {}

    def asked(self, features: Sequence[str] | None, taken: Sequence[str]) -> list[Column]:
        columns = self.resolve(
            [each.reference for each in self.served] if features is None else features, taken
        )
        if others := {str(each.view) for each in columns} - {str(each.view) for each in self.served}:
            raise DepthstoreError(f"{min(others)} is not served live. Name it in store.live([...]).")
        return columns

    def instruments(self, requests: pl.DataFrame) -> list[tuple[str, str, np.ndarray]]:
        rows: dict[tuple[str, str], list[int]] = {}
        for row, key in enumerate(
            zip(requests["venue"].to_list(), requests["symbol"].to_list(), strict=True)
        ):
            rows.setdefault(key, []).append(row)
        return [(*key, np.array(own)) for key, own in rows.items()]

    def _rows(
        self,
        view: Definition,
        names: list[str],
        times: np.ndarray,
        instruments: list[tuple[str, str, np.ndarray]],
        max_age: int | None,
    ) -> pl.DataFrame:
        parts = []
        for venue, symbol, own in instruments or [("", "", np.empty(0, np.int64))]:
            window = self.views.window(str(view), Instrument(venue, symbol)) if len(own) else None
            rows, index = self._find(window, times[own], max_age) if window else (None, own)
            if rows is None:
                rows = pl.DataFrame(self.versions.table(view).schema.empty_table())
            if len(index) == 1 and index[0] >= 0:
                parts.append(rows.slice(int(index[0]), 1))
            else:
                parts.append(rows.select(pl.all().gather(pl.Series(index).replace(-1, None))))
        if len(parts) == 1:
            return parts[0]
        return pl.concat(parts)[np.argsort(np.concatenate([own for *_, own in instruments]))]

    def _find(
        self, window: ViewWindow, times: np.ndarray, max_age: int | None
    ) -> tuple[pl.DataFrame | None, np.ndarray]:
        """Rows, and which of them answers each time, or -1."""
        view, market, good = window.view.definition, self.views.market, np.ones(len(times), np.bool_)
        if not self._is_predicting:
            if times.min() < window.settled:
                raise DepthstoreError(
                    f"{from_micros(times.min()).isoformat()} is before the live window of {view}, which begins at "
                    f"{from_micros(window.settled).isoformat()}. Read it from the store, or raise `keep`."
                )
            for feed in window.feeds:
                good &= ~market[feed].is_undecided(times)
        if not good.any():
            return None, np.full(len(times), -1)
        rows = window.up_to(int(times[good].min()) - window.max_age, int(times[good].max()) + 1)
        index = rows.times.searchsorted(times, "right") - 1
        good &= index >= 0
        if good.any():
            good[good] = self._are_good(window, rows.times[index[good]], times[good], max_age)
        return rows.rows, np.where(good, index, -1)

    def _are_good(
        self, window: ViewWindow, available: np.ndarray, times: np.ndarray, max_age: int | None
    ) -> np.ndarray:
        """Whether rows of these times are not too old at those, and no loss or held-back day lies between."""
        source, good = self._source(window.view, max_age), np.ones(len(times), np.bool_)
        numbers = range(int(available.min()) // DAY, int(times.max()) // DAY + 2)
        days = [day_at(window.instrument, number * DAY) for number in numbers]
        for number, day in zip(numbers, days[:-1], strict=False):
            own = available // DAY == number
            good[own] &= source.allows(day, available[own], (times - available)[own])
            if self.views.market.is_held_back(day):
                good &= times // DAY != number
        gaps = np.concatenate([source.gaps(days[0], day) for day in days])
        return good & ~in_gap(gaps, times, available) if len(gaps) else good

    def _predict(self, view: View, span: Span) -> pl.DataFrame | None:
        key = month_key(day_at(span.instrument, span.start))
        if (str(view), key) not in self._predictors:
            self._predictors[str(view), key] = self._predictor(view, key)
        predictor, was_predicting = self._predictors[str(view), key], self._is_predicting
        # A model's inputs are what a backfill would read. Whether a feed is silent is asked of its predictions.
        self._is_predicting = True
        try:
            return predictor(self, span) if predictor else None
        finally:
            self._is_predicting = was_predicting

    def _predictor(self, view: View, key: FoldKey) -> Predictor | None:
        """A month's fold is final once the lake has all that came before that month."""
        market, instrument = self.views.market, Instrument(key.venue, key.symbol)
        try:
            for feed in self.plan.feeds_of(view.definition, instrument) & market.arriving.keys():
                days = (day for day in self.lake.files(feed.table) if day[:2] == feed.instrument)
                if (
                    market.arriving[feed].seam
                    < key.start
                    > max((midnight(day.date) for day in days), default=-NEVER)
                ):
                    raise DepthstoreError(
                        f"The fold of {view} for {key} waits until the lake has the month before it whole. Ingest "
                        "the recording and run `depthstore build`, or let the sensor."
                    )
            predictor = cast(HasFolds, view).predictor(market.past.reader, key)
        except DepthstoreError as error:
            if self.problems.get((str(view), instrument)) != str(error):
                logging.getLogger(__name__).warning("%s", error)
            self.problems[str(view), instrument] = str(error)
            return None
        self.problems.pop((str(view), instrument), None)
        return predictor
