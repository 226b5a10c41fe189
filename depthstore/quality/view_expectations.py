"""The derivation that judges each day of a view by the user's expectations. `feature_store/holds.py` acts on it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import pyarrow as pa

from depthstore.errors import DepthstoreError
from depthstore.feature_store.holds import Holds, hold_table
from depthstore.feature_store.registry.versions import Versions
from depthstore.features.view import Definition
from depthstore.lake import Day, Derivation, Lake, Upstream
from depthstore.lake.derivation import Among, CheckSpec, Finding, Made, Wanted
from depthstore.market.thresholds import HOURLY, Expectation, QualitySettings
from depthstore.market.verdicts import HELD_BACK
from depthstore.progress import Progress
from depthstore.quality.outcomes import Row, as_tables, day_of_result, failures_in, holds_back, in_batches
from depthstore.quality.own import columns_read, own_results
from depthstore.quality.reading import row_groups
from depthstore.quality.results import QUALITY_RESULTS
from depthstore.times import Month

CHECK = "meets_expectations"
_PREFIX = "expectations_"
_ROWS_AT_ONCE = 500_000


class ViewExpectations(Derivation):
    """The table of held days has a provenance of its own, which no warning is part of."""

    group = "quality"

    def __init__(self, view: Definition) -> None:
        self.view, self.suite = view, f"{view.name}_v{view.version}"
        self.name, self.gates = _PREFIX + self.suite, view.table_name
        self.results = replace(
            QUALITY_RESULTS,
            name=self.name,
            description=f"One of your expectations on one day of {view.name}.",
        )
        self.held_back = replace(
            HELD_BACK,
            name=hold_table(view),
            description=f"A failure that keeps a day of {view.name} unserved.",
        )
        self.tables, self.upstream = (self.results, self.held_back), (Upstream(view.table_name),)
        self.checks = (CheckSpec(self.name, CHECK, f"Each day of {view.name} meets your expectations."),)
        self.selected_with = (view.name,)

    def expectations(self, lake: Lake) -> list[Expectation]:
        return Holds.of(lake).settings.on(self.view.name, str(self.view))

    def wanted(self, lake: Lake, among: Among) -> Wanted:
        holds, wanted = Holds.of(lake), {}
        for day in filter(among, lake.files(self.view.table_name)):
            if every := holds.provenance(self.view, day, holding_only=False):
                holding = holds.provenance(self.view, day)
                wanted[day] = {self.name: every} | ({self.held_back.name: holding} if holding else {})
        return wanted

    @contextmanager
    def session(self, lake: Lake, keys: Sequence[Day], progress: Progress) -> Iterator[Callable[[Day], Made]]:
        files, expectations, holds = lake.files(self.view.table_name), self.expectations(lake), Holds.of(lake)

        def judge(days: Sequence[Day]) -> dict[Day, Made | DepthstoreError]:
            progress(f"Judging {len(days):,} instrument-days of {self.view}, from {days[0]}")
            table, judged = Versions(lake).table(self.view), dict[Day, Made | DepthstoreError]()
            columns, batch, total = columns_read(expectations, table), dict[Day, pa.Table](), 0
            schema = table.schema.empty_table().select(columns).schema
            for day in days:
                if (total := total + files[day].rows) > _ROWS_AT_ONCE and batch:
                    break
                try:
                    batch[day] = pa.Table.from_batches(row_groups(lake, files[day], columns), schema)
                except DepthstoreError as error:
                    judged[day] = error
            for day, results in own_results(lake, self.suite, expectations, table, batch).items():
                judged[day] = as_tables(results, *self.tables)[: 2 if holds.provenance(self.view, day) else 1]
            return judged

        yield in_batches(keys, judge)

    def findings(self, lake: Lake, month: Month | None) -> Mapping[str, Finding]:
        failed = failures_in(lake, self.results, month)
        return {CHECK: Finding(list(map(self.explain, failed)), any(map(holds_back, failed)))}

    def held(self, lake: Lake) -> list[tuple[Day, str]]:
        """Each day that is held back, with the name of each expectation that does it."""
        rows = lake.scan(self.held_back).collect().to_dicts()
        return [(day_of_result(row), row["check_name"]) for row in rows]

    def explain(self, result: Row) -> str:
        day, failure = day_of_result(result), f"{result['check_name']}: {result['detail']}"
        if not holds_back(result):
            return f"{self.view} for {day} fails {failure}. This does not hold it back."
        return (
            f"{self.view} for {day} is held back by {failure}. Correct the source or the expectation, or add "
            f'"{day}" to `accept` under [quality] in depthstore.toml.'
        )


def view_expectations(lake: Lake, declared: Iterable[Definition] = ()) -> list[ViewExpectations]:
    """One for each declared or stored version that has expectations, or results of some that are to be removed."""
    settings = lake.settings.section("quality", QualitySettings)
    if not any(each.on != HOURLY for each in settings.expectations) and not any(
        name.startswith(_PREFIX) for name in lake.versions
    ):
        return []
    views = {str(view): view for view in (*Versions(lake).all(), *declared)}
    found = map(ViewExpectations, views.values())
    return [each for each in found if each.expectations(lake) or lake.files(each.name)]
