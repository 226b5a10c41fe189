"""What a lake has and lacks, from its table logs and its registry of sources."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import date, timedelta
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from depthstore.feature_store.status import ViewStatus, view_status
from depthstore.ingest import pipeline
from depthstore.ingest.days import derivations
from depthstore.ingest.sources.registry import registered
from depthstore.lake import TIME, Day, Lake
from depthstore.lake.damage import recorded
from depthstore.market.schemas import CALENDAR_COVERAGE
from depthstore.market.verdicts import HELD_BACK as VERDICTS
from depthstore.market.verdicts import JUDGED_TABLES, Verdicts
from depthstore.times import Month

MISSING, UNBUILT, STALE, HELD_BACK = "missing", "unbuilt", "stale", "held back"
ACCEPTED, DAMAGED, NOT_SERVED = "accepted", "damaged", "not served"
_VIEWS_NAMED = 3
_COUNTS = ("book_days", "books", "trade_days", "trades", "missing", "unbuilt", "stale", "held_back")
_MONTHS = pa.schema(
    [
        *((name, pa.string()) for name in ("venue", "symbol", "month")),
        *((name, pa.int64()) for name in _COUNTS),
        ("synthetic", pa.bool_()),
        ("why", pa.string()),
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
_SOURCES = pa.schema([("state", pa.string()), ("path", pa.string())])
_CALENDAR = pa.schema([("start_at", TIME), ("end_at", TIME), ("releases", pa.string())])

Finding = tuple[Day, str, str]
"""A day, its state, and the table or check that puts it there."""


class Status:
    def __init__(self, lake: Lake, views: Callable[[], list[ViewStatus]] | None = None) -> None:
        """`views` gives `view_status` of the lake, if that is being worked out elsewhere."""
        self._find_views = views or (lambda: view_status(lake))
        self.lake, self._verdicts, self._known = lake, Verdicts(lake), registered(lake)

    def months(self) -> pa.Table:
        """A row for each instrument and month. `missing`, `unbuilt`, `stale` and `held_back` count days."""
        lake, synthetic = self.lake, self.lake.synthetic
        counts: dict[tuple, dict[str, int]] = defaultdict(lambda: dict.fromkeys(_COUNTS, 0))
        for table in JUDGED_TABLES:
            for day, stored in lake.files(table).items():
                row = counts[_month_of(day)]
                row[table] += stored.rows
                row[f"{table[:-1]}_days"] += stored.rows > 0
        found: dict[tuple, dict[tuple[str, str], set[int]]] = defaultdict(lambda: defaultdict(set))
        for day, state, subject in self._findings():
            found[_month_of(day)][state, subject].add(day.date.day)
        rows = []
        for key in sorted(counts.keys() | found.keys()):
            for state in (MISSING, UNBUILT, STALE, HELD_BACK):
                days = set().union(*(days for (each, _), days in found[key].items() if each == state))
                counts[key][state.replace(" ", "_")] = len(days)
            place = {"venue": key[0], "symbol": key[1], "month": str(key[2])}
            rows.append(place | counts[key] | {"synthetic": synthetic, "why": _why(found[key])})
        return pa.Table.from_pylist(rows, _MONTHS)

    def sources(self) -> pa.Table:
        """The files that are new or changed since they were read, and the files and folders that are gone."""
        rows = [
            {"state": "changed" if path in self._known else "new", "path": path} for path in self._changed
        ]
        rows += [{"state": "gone", "path": path} for path in self._known if not Path(path).exists()]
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
        rows = [
            view._asdict()
            | {"built": len(view.built), "unbuilt": len(view.missing), "stale": len(view.stale)}
            for view in self._views
        ]
        return pa.Table.from_pylist(rows, _VIEWS)

    @cached_property
    def _views(self) -> list[ViewStatus]:
        return self._find_views()

    @cached_property
    def _changed(self) -> list[str]:
        return list(map(str, pipeline.changed_files(self.lake)))

    def _findings(self) -> Iterator[Finding]:
        lake, verdicts = self.lake, self._verdicts
        for day, checks in verdicts.held_back().items():
            yield from ((day, HELD_BACK, check) for check in checks)
        if verdicts.settings.accept:
            yield from (
                (day, ACCEPTED, "by the settings") for day in verdicts.days() if verdicts.is_accepted(day)
            )
        if damaged := set(recorded(lake)):
            for name in lake.table_names():
                files = lake.files(name).items()
                yield from (
                    (day, DAMAGED, name)
                    for day, each in files
                    if each.path in damaged and isinstance(day, Day)
                )
        unbuilt = set(derivations.stale_days(lake))
        yield from ((day, STALE if day in lake.files(table) else UNBUILT, table) for table, day in unbuilt)
        for source in (self._known[path] for path in self._changed if path in self._known):
            yield from ((piece.day, STALE, "source file (changed)") for piece in source.pieces)
        judged = lake.files(VERDICTS.name)
        yield from ((day, STALE if day in judged else UNBUILT, "quality") for day in verdicts.unjudged())
        yield from ((day, MISSING, table) for table, day in self._absent() if (table, day) not in unbuilt)
        for view in self._views:
            if view.problem is not None:
                yield from (
                    (day, NOT_SERVED, f"{view.view} (leakage audit)") for day in view.built + view.stale
                )
            yield from ((day, STALE, view.view) for day in view.stale)
            yield from ((day, UNBUILT, view.view) for day in view.missing if view.declared)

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


def _month_of(day: Day) -> tuple[str, str, Month]:
    return day.venue, day.symbol, Month.of(day.date)


def _why(found: Mapping[tuple[str, str], set[int]]) -> str:
    """Such as `held back 7: level_order; missing 1-3, 9: books, trades`, with days of the month."""
    subjects = defaultdict(list)
    for (state, subject), days in sorted(found.items()):
        subjects[f"{state} {_ranges(days)}"].append(subject)
    return "; ".join(f"{opening}: {_listed(names)}" for opening, names in subjects.items())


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
