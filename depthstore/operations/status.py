"""What a lake has and lacks, from its table logs and its registry of sources."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, timedelta
from functools import cached_property
from itertools import groupby
from pathlib import Path

import pyarrow as pa

from depthstore.feature_store.build.derivations import StoredView
from depthstore.feature_store.registry.tables import unserved as unserved_views
from depthstore.feature_store.registry.versions import Versions
from depthstore.ingest import pipeline
from depthstore.ingest.days.plan import offered_plans
from depthstore.ingest.days.unused import describe, unused_sources
from depthstore.ingest.sources.readings import kept_latencies
from depthstore.ingest.sources.refusals import refusals
from depthstore.ingest.sources.registry import registered
from depthstore.lake import TIME, Day, Key, Lake
from depthstore.lake.period import month_of
from depthstore.market.schemas import CALENDAR_COVERAGE, is_synthetic
from depthstore.market.series import series_names
from depthstore.market.verdicts import JUDGED_TABLES, Verdicts
from depthstore.market.verification import METHODS, verified_by
from depthstore.operations.discovery import graph_of
from depthstore.operations.states import MonthState, States, month_states
from depthstore.quality.drift import drifted
from depthstore.quality.results import PROFILED
from depthstore.quality.view_expectations import ViewExpectations
from depthstore.times import Month

MISSING, UNBUILT, STALE, HELD_BACK = "missing", "unbuilt", "stale", "held back"
ACCEPTED, DAMAGED, NOT_SERVED = "accepted", "damaged", "not served"
_VIEWS_NAMED = 3
_ROWS, _TROUBLES = (
    ("book_days", "books", "trade_days", "trades"),
    ("missing", "unbuilt", "stale", "held_back"),
)
_COUNTS = (*_ROWS, "series_rows", *_TROUBLES)
_MONTHS = pa.schema(
    [
        *((name, pa.string()) for name in ("venue", "symbol", "month")),
        *((name, pa.int64()) for name in (*_ROWS, *_TROUBLES)),
        ("studies", pa.string()),
        ("synthetic", pa.bool_()),
        ("why", pa.string()),
        ("verified_by", pa.string()),
        ("series_rows", pa.int64()),
    ]
)
_VIEWS = pa.schema(
    [
        ("view", pa.string()),
        ("declared", pa.bool_()),
        *((name, pa.int64()) for name in ("built", "unbuilt", "stale")),
        ("problem", pa.string()),
    ]
)
_SOURCES = pa.schema([("state", pa.string()), ("path", pa.string()), ("problem", pa.string())])
_TABLES = pa.schema(
    [
        *((name, pa.string()) for name in ("name", "month", "state")),
        *((name, pa.int64()) for name in ("built", "unbuilt", "stale")),
    ]
)
_CALENDAR = pa.schema([("start_at", TIME), ("end_at", TIME), ("releases", pa.string())])

_Note = tuple[Key, str, str]
"""An instrument's day or month, its state, and the table or check that puts it there."""


class Status:
    def __init__(self, lake: Lake) -> None:
        self.lake, self._verdicts, self._known = lake, Verdicts.of(lake), registered(lake)

    def months(self) -> pa.Table:
        """A row for each instrument and month. `missing`, `unbuilt`, `stale` and `held_back` count days.

        `studies` says whether the monthly tables (event measures, profiles, studies, folds) are unbuilt or stale.
        `verified_by` says how the books were verified, with the days of the month if they differ.
        """
        lake, synthetic = self.lake, is_synthetic(self.lake)
        counts: dict[tuple, dict[str, int]] = defaultdict(lambda: dict.fromkeys(_COUNTS, 0))
        for table in JUDGED_TABLES:
            for day, stored in lake.files(table).items():
                row = counts[_month_of(day)]
                row[table] += stored.rows
                row[f"{table[:-1]}_days"] += stored.rows > 0
        for table in series_names(lake):
            for day, stored in lake.files(table).items():
                counts[_month_of(day)]["series_rows"] += stored.rows
        found: dict[tuple, dict[tuple[str, str], set[int]]] = defaultdict(lambda: defaultdict(set))
        for key, state, subject in self._findings():
            found[_month_of(key)][state, subject].update([key[-1].day] if isinstance(key[-1], date) else [])
        methods: dict[tuple, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
        for day, method in verified_by(lake).items():
            methods[_month_of(day)][method].add(day.date.day)
        rows = []
        for key in sorted(counts.keys() | found.keys()):
            for state in (MISSING, UNBUILT, STALE, HELD_BACK):
                days = set().union(*(days for (each, _), days in found[key].items() if each == state))
                counts[key][state.replace(" ", "_")] = len(days)
            place = {"venue": key[0], "symbol": key[1], "month": str(key[2])}
            by_month = {state for (state, _), days in found[key].items() if not days}
            studies = STALE if STALE in by_month else UNBUILT if by_month else ""
            words = {"studies": studies, "why": _why(found[key]), "verified_by": _methods(methods[key])}
            rows.append(place | counts[key] | words | {"synthetic": synthetic})
        return pa.Table.from_pylist(rows, _MONTHS)

    def tables(self) -> pa.Table:
        """A row for each derivation and month, as the Dagster UI shows it. The counts are of partitions."""
        rows = [
            {"name": derivation.name, "month": month and str(month), "state": str(own.state)}
            | {
                "built": len(own.stored) - len(own.stale),
                "unbuilt": len(own.unbuilt),
                "stale": len(own.stale),
            }
            for derivation, by_month in self._states.items()
            for month, own in by_month.items()
        ]
        return pa.Table.from_pylist(rows, _TABLES)

    def sources(self) -> pa.Table:
        """The files that are new, changed, refused, unfinished, unused or gone, or that keep an old latency."""
        changed = pipeline.changed_files(self.lake)
        refused = refusals(self.lake, changed)
        rows = [
            {
                "state": "changed" if str(path) in self._known else "new",
                "path": str(path),
                "problem": refused.get(path),
            }
            for path in changed
        ]
        kept = kept_latencies(self.lake)
        rows += [{"state": "old latency", "path": path, "problem": why} for path, why in kept.items()]
        rows += [{"state": "gone", "path": path} for path in self._known if not Path(path).exists()]
        rows += [
            {"state": "unfinished", "path": path, "problem": pipeline.describe_unfinished(source)}
            for path, source in self._known.items()
            if source.unfinished
        ]
        unused = describe(unused_sources(self.lake))
        rows += [{"state": "unused", "path": path, "problem": why} for path, why in unused.items()]
        return pa.Table.from_pylist(rows, _SOURCES)

    def calendar(self) -> pa.Table:
        """The half-open spans for which the calendars list releases, joined where they touch."""
        files = self.lake.files(CALENDAR_COVERAGE.name).values()
        spans = [span for stored in files for span in self.lake.parquet(stored).read().to_pylist()]
        joined: list[dict] = []
        for span in sorted(spans, key=lambda span: (span["high_only"], span["start_at"])):
            span["releases"] = "high impact only" if span["high_only"] else "all"
            last = joined[-1] if joined else None
            if last and last["releases"] == span["releases"] and span["start_at"] <= last["end_at"]:
                last["end_at"] = max(last["end_at"], span["end_at"])
            else:
                joined.append(span)
        return pa.Table.from_pylist(joined, _CALENDAR)

    def views(self) -> pa.Table:
        """A row for each version of a view, with its counts of instrument-days."""
        rows = []
        for view, by_month in self._states.items():
            if isinstance(view, StoredView):
                stored, unbuilt, stale = (
                    sum(len(getattr(own, name)) for own in by_month.values())
                    for name in ("stored", "unbuilt", "stale")
                )
                about = {
                    "view": view.name,
                    "declared": type(view) is not StoredView,
                    "problem": view.problem(self.lake),
                }
                rows.append(about | {"built": stored - stale, "unbuilt": unbuilt, "stale": stale})
        return pa.Table.from_pylist(rows, _VIEWS)

    def drift(self) -> pa.Table:
        """The columns of views that drifted since the month before, latest month first."""
        return drifted(self.lake).select("month", *PROFILED, "detail").to_arrow()

    @cached_property
    def _states(self) -> States:
        """With the versions of views that the lake has and the settings no longer declare."""
        graph = graph_of(self.lake)
        kept = [StoredView(each) for each in Versions(self.lake).all(leave_out=graph.makers)]
        return month_states(graph, self.lake, [*graph.order, *kept])

    def _findings(self) -> Iterator[_Note]:
        lake, verdicts = self.lake, self._verdicts
        for day, checks in verdicts.held_back().items():
            yield from ((day, HELD_BACK, check) for check in checks)
        if verdicts.settings.accept:
            yield from (
                (day, ACCEPTED, "by the settings") for day in verdicts.days() if verdicts.is_accepted(day)
            )
        if damaged := lake.damaged:
            for name in lake.table_names():
                files = lake.files(name).items()
                yield from (
                    (day, DAMAGED, name)
                    for day, each in files
                    if each.path in damaged and isinstance(day, Day)
                )
        for view in (each for each in self._states if isinstance(each, ViewExpectations)):
            for day, name in view.held(lake):
                yield day, HELD_BACK, f"{name} (of {view.view})"
        for derivation, by_month in self._states.items():
            name, unserved = derivation.name, derivation.tables[0].name in unserved_views(lake)
            if derivation.monthly and "symbol" not in derivation.tables[0].partition_by:
                yield from self._of_all_instruments(name, by_month)
                continue
            for own in by_month.values() if derivation.monthly else ():
                yield from ((key, STALE, name) for key in own.stale)
                yield from ((key, STALE, "source file (changed)") for key in own.changed)
                yield from ((key, NOT_SERVED, f"{name} (leakage audit)") for key in own.stored if unserved)
                yield from ((key, UNBUILT, name) for key in own.unbuilt if type(derivation) is not StoredView)
        plans = offered_plans(lake)
        yield from (
            (day, MISSING, table)
            for table, day in self._absent()
            if day in lake.files(table) or (table, day) not in plans
        )

    def _of_all_instruments(self, name: str, by_month: Mapping[Month | None, MonthState]) -> Iterator[_Note]:
        """A month of a table that the instruments share, such as the profiles, is noted for each of them."""
        behind = {month: STALE if own.stale else UNBUILT for month, own in by_month.items() if own.has_work}
        for venue, symbol, month in set(map(_month_of, self._verdicts.days() if behind else ())):
            if month in behind:
                yield (venue, symbol, str(month)), behind[month], name

    def _absent(self) -> Iterator[tuple[str, Day]]:
        """Days between an instrument's first and last on which a table that has the instrument has no rows."""
        spans: dict[tuple[str, str], list[date]] = defaultdict(list)
        for day in self._verdicts.days():
            spans[day[:2]].append(day.date)
        for table in JUDGED_TABLES:
            files = self.lake.files(table)
            for venue, symbol in {day[:2] for day in files}:
                first, last = spans[venue, symbol][0], spans[venue, symbol][-1]
                days = (Day(venue, symbol, first + timedelta(days=n)) for n in range((last - first).days + 1))
                yield from ((table, day) for day in days if day not in files or not files[day].rows)


def folded(months: pa.Table) -> pa.Table:
    """`Status.months` with each run of an instrument's empty months as one row, and the long `why` last."""
    rows: list[dict] = []
    for (_, _, empty), group in groupby(
        months.to_pylist(), lambda row: (row["venue"], row["symbol"], _is_empty(row))
    ):
        run = list(group)
        if empty and len(run) > 1:
            span, missing = f"{run[0]['month']} to {run[-1]['month']}", sum(row["missing"] for row in run)
            run = [run[0] | {"month": span, "missing": missing, "why": "no data"}]
        rows += run
    names = ("venue", "symbol", "month", *_COUNTS, "verified_by", "studies", "synthetic", "why")
    return pa.Table.from_pylist(rows, _MONTHS).select(names)


def _is_empty(row: dict) -> bool:
    return not any(row[name] for name in (*_COUNTS, "studies") if name != MISSING)


def _month_of(key: Key) -> tuple[str, str, Month]:
    return key[0], key[1], month_of(key)


def _why(found: Mapping[tuple[str, str], set[int]]) -> str:
    """Such as `held back 7: level_order; missing 1-3, 9: books, trades`, with days of the month."""
    subjects = defaultdict(list)
    for (state, subject), days in sorted(found.items()):
        subjects[f"{state} {_ranges(days)}".rstrip()].append(subject)
    return "; ".join(f"{opening}: {_listed(names)}" for opening, names in subjects.items())


def _methods(days: Mapping[str, set[int]]) -> str:
    """Such as `ids`, or `checksum 1-6; none 7`."""
    named = (f"{name} {_ranges(days[name])}" if len(days) > 1 else name for name in METHODS if name in days)
    return "; ".join(named)


def _listed(names: list[str]) -> str:
    views = [name for name in names if re.fullmatch(r"\w+@\d+", name)]
    if len(views) > _VIEWS_NAMED:
        names = [*(name for name in names if name not in views), f"{len(views)} views"]
    return ", ".join(names)


def _ranges(numbers: Iterable[int]) -> str:
    present = set(numbers)
    starts = sorted(each for each in present if each - 1 not in present)
    ends = sorted(each for each in present if each + 1 not in present)
    return ", ".join(str(a) if a == b else f"{a}-{b}" for a, b in zip(starts, ends, strict=True))
