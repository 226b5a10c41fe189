"""The study's tables: each instrument-month's models and predictions, their scores, and notes on what is left out."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import pyarrow as pa

from depthstore.lake import Derivation, Key, Lake, Upstream
from depthstore.lake.delta_log import TableLog
from depthstore.lake.derivation import ALL_EARLIER, Among, Made, Wanted
from depthstore.models.direction.plan import FitPlan
from depthstore.models.direction.settings import settings_of
from depthstore.models.direction.tables import (
    FITTED,
    MODELS,
    NOTES,
    SAMPLES,
    SCORED,
    SCORES,
    STATE_TABLE,
    Study,
)
from depthstore.progress import Progress


class Fits(Derivation):
    name, group, tables = MODELS.name, "direction", FITTED
    upstream = (
        *(Upstream(name, ALL_EARLIER) for name in ("book_updates", "gaps", STATE_TABLE)),
        *(Upstream(name, ALL_EARLIER, 1) for name in ("books", "held_back")),
    )

    def wanted(self, lake: Lake, among: Among) -> Wanted:
        return FitPlan.of(lake).fits()

    @contextmanager
    def session(
        self, lake: Lake, keys: Sequence[Study], progress: Progress
    ) -> Iterator[Callable[[Study], Made]]:
        from depthstore.models.direction.study import fit_study

        yield partial(fit_study, FitPlan.of(lake), progress)


class Scoring(Derivation):
    name, group, tables = SCORES.name, "direction", SCORED
    upstream = tuple(Upstream(table.name) for table in FITTED)

    def wanted(self, lake: Lake, among: Among) -> Wanted:
        return FitPlan.of(lake).scores()

    def make(self, lake: Lake, key: Study) -> Made:
        from depthstore.models.direction.scoring import score_study

        rows = score_study(lake, key, settings_of(lake))
        return [(table, pa.Table.from_pylist(rows[table.name], table.schema)) for table in SCORED]


class Notes(Derivation):
    name, group, monthly = NOTES.name, "direction", False
    tables, upstream = (NOTES,), (Upstream(SAMPLES.name),)
    selected_with = tuple(table.name for table in SCORED)

    def wanted(self, lake: Lake, among: Among) -> Wanted:
        return {(): FitPlan.of(lake).notes()} if lake.files("books") or lake.files(NOTES.name) else {}

    def make(self, lake: Lake, key: Key) -> Made:
        # With too little data for any study, a query still finds its table.
        for table in (*FITTED, *SCORED):
            TableLog.ensure(lake.storage, table, extend=True)
        fitted = lake.scan(SAMPLES).select(*Study._fields, "notes").collect()
        found = [(Study(*study), note) for *study, notes in fitted.iter_rows() for note in notes]
        statements = sorted([*FitPlan.of(lake).statements(), *found])
        rows = [study._asdict() | {"statement": text} for study, text in statements]
        yield NOTES, pa.Table.from_pylist(rows, NOTES.schema)


def derivations(lake: Lake) -> list[Derivation]:
    return [Fits(), Scoring(), Notes()]
