"""Keeps each calendar file's rows in the lake, and merges them into `calendar` and `calendar_coverage`."""

import logging
from collections.abc import Iterator
from contextlib import closing
from datetime import timedelta

import polars as pl
from pydantic import Field

from depthstore.errors import InputError
from depthstore.ingest.calendar.anchors import wrong_weekday
from depthstore.ingest.calendar.disagreements import disagreements
from depthstore.ingest.calendar.merge import SAME_MOMENT, merge_releases
from depthstore.ingest.calendar.scheduled import is_scheduled
from depthstore.ingest.calendar.tables import CALENDAR_SOURCES
from depthstore.ingest.days.inputs import DayInputs, Spools
from depthstore.ingest.sources import registry
from depthstore.ingest.sources.readings import readings
from depthstore.ingest.sources.registry import SOURCES, Source
from depthstore.lake import Derivation, Key, Lake, Provenance, Upstream, fingerprint
from depthstore.lake.derivation import Among, Made, Wanted
from depthstore.lake.settings import Section
from depthstore.market.schemas import CALENDAR, CALENDAR_COVERAGE

_READING, _MERGING = "calendar_sources@2", "calendar@2"
_END_OF_DATE_EVERYWHERE = timedelta(hours=36)


class CalendarSettings(Section):
    lead_hours: float = Field(24.0, ge=0, le=24 * 366)
    """How long before a scheduled release it counts as known."""
    scheduled: tuple[str, ...] = ()
    unscheduled: tuple[str, ...] = ()
    """Names of releases that were, or were not, announced beforehand. `*` stands for any text."""
    latency_ms: float = Field(1000.0, ge=0.001, le=86_400_000)
    """How long after a release its actual counts as known."""


def derivations(lake: Lake, spools: Spools | None = None) -> list[Derivation]:
    return [CalendarFiles(spools or {}), MergedCalendar()]


class CalendarFiles(Derivation):
    name, group, monthly = CALENDAR_SOURCES.name, "market", False
    tables, upstream = (CALENDAR_SOURCES,), (Upstream(SOURCES.name),)

    def __init__(self, spools: Spools) -> None:
        self._spools = spools

    def wanted(self, lake: Lake, among: Among) -> Wanted:
        """A file that is gone keeps the rows that it has, or stays without any."""
        inputs, wanted = DayInputs(lake, self._spools), {}
        for name, source in _calendars(lake).items():
            provenance = Provenance(_READING, {"source": name})
            possible = lake.is_current(self.name, (name,), provenance) or inputs.has_file(source)
            wanted[name,] = provenance if possible else None
        return wanted | dict.fromkeys((name,) for name in _unaccounted(lake))

    def make(self, lake: Lake, key: Key) -> Made:
        try:
            with closing(DayInputs(lake, self._spools)) as inputs:
                releases = inputs.of_file(_calendars(lake)[key[0]]).releases
        except InputError:
            # An earlier release took a file that is refused today. Its rows stay, and `problems` names it.
            stored = lake.files(self.name).get(key)
            if stored is None or stored.path in lake.damaged:
                raise
            yield CALENDAR_SOURCES, lake.scan(CALENDAR_SOURCES, [key]).drop("fingerprint").collect()
        else:
            assert releases is not None
            yield CALENDAR_SOURCES, releases.frame


class MergedCalendar(Derivation):
    name, group, monthly = CALENDAR.name, "market", False
    tables, upstream = (CALENDAR, CALENDAR_COVERAGE), (Upstream(CALENDAR_SOURCES.name),)

    def wanted(self, lake: Lake, among: Among) -> Wanted:
        calendars, settings = _calendars(lake), lake.settings.section("calendar", CalendarSettings)
        if _unaccounted(lake) and not calendars:
            return {(): None}
        if not calendars and not lake.files(CALENDAR.name):
            return {}
        kept = {key[0]: stored.fingerprint for key, stored in lake.files(CALENDAR_SOURCES.name).items()}
        inputs = {name: f"{each.source_id} {kept.get(name, 'absent')}" for name, each in calendars.items()}
        inputs |= {name: kept[name] for name in _unaccounted(lake)}
        if replaced := _replacements(lake):
            inputs["replaced"] = fingerprint(replaced)
        choices = settings.model_dump_json(include=set(settings.choices("lead_hours latency_ms")))
        return {(): Provenance(_MERGING, {**inputs, "reading": _READING, "settings": choices})}

    def make(self, lake: Lake, key: Key) -> Made:
        rows = _source_rows(lake)
        for _, problem in _problems(lake, rows):
            logging.getLogger(__name__).warning("%s", problem)
        settings = lake.settings.section("calendar", CalendarSettings)
        yield CALENDAR, _with_availability(merge_releases(rows), settings)
        yield CALENDAR_COVERAGE, _coverage(rows)


def problems(lake: Lake) -> list[tuple[str, str]]:
    """The path of each stored calendar that is misdated or disagrees with another, with a sentence on it."""
    return list(_problems(lake, _source_rows(lake))) if lake.files(CALENDAR_SOURCES.name) else []


def _problems(lake: Lake, rows: pl.DataFrame) -> Iterator[tuple[str, str]]:
    paths = {name: source.path for name, source in _calendars(lake).items()}
    rows = rows.with_columns(pl.col("fingerprint").replace(paths).alias("path"))
    for (path,), own in rows.group_by("path", maintain_order=True):
        if found := wrong_weekday(own):
            yield path, f"{path}: {found[0]} Correct the file, or run `depthstore forget` on it."
    yield from disagreements(rows)


def _source_rows(lake: Lake) -> pl.DataFrame:
    """The rows of every calendar that counts, with its `fingerprint` and `source_id`."""
    source_ids = {name: source.source_id for name, source in _calendars(lake).items()}
    rows = lake.scan(CALENDAR_SOURCES, [(name,) for name in (*source_ids, *_unaccounted(lake))]).collect()
    rows = _not_replaced(rows, _replacements(lake))
    return rows.with_columns(source_id=pl.col("fingerprint").replace(source_ids))


def _calendars(lake: Lake) -> dict[str, Source]:
    """By fingerprint, in order."""
    found = {each.fingerprint: each for each in readings(lake).sources if each.format == registry.CALENDAR}
    return dict(sorted(found.items()))


def _unaccounted(lake: Lake) -> list[str]:
    """The stored calendars that were not forgotten, and that no stored reading of the same bytes stands for."""
    known, calendars = registry.registry(lake).by_fingerprint, _calendars(lake)
    stored = [key[0] for key in lake.files(CALENDAR_SOURCES.name)]
    waiting = {each.source_id for name, each in calendars.items() if name not in stored}
    return [
        name
        for name in stored
        if name not in calendars and (name not in known or known[name].source_id in waiting)
    ]


def _replacements(lake: Lake) -> list[tuple[str, str]]:
    """The fingerprints of each calendar and of an earlier one at its path."""
    found = readings(lake)
    shared = {name: each for name, each in _calendars(lake).items() if each.source_id in found.paths}
    return [(new, old) for new in shared for old in shared if found.replaces(shared[new], shared[old])]


def _not_replaced(rows: pl.DataFrame, replacements: list[tuple[str, str]]) -> pl.DataFrame:
    """A calendar replaces an earlier one at its path only in the spans that it covers."""
    if not replacements:
        return rows
    pairs = pl.DataFrame(replacements, ["fingerprint", "older"], orient="row")
    at = pl.col("release_at")
    covered = rows.select("fingerprint", start="covered_from", end="covered_to")
    listed = rows.group_by("fingerprint").agg(start=at.min(), end=at.max() + timedelta(microseconds=1))
    spans = (
        pl.concat(
            [
                covered,
                listed.filter(~pl.col("fingerprint").is_in(covered.drop_nulls()["fingerprint"].implode())),
            ]
        )
        .unique()
        .join(pairs, on="fingerprint")
        .drop("fingerprint")
    )
    replaced = (
        rows.select("fingerprint", "release_at")
        .unique()
        .join(spans, left_on="fingerprint", right_on="older")
        .filter(at.is_between("start", "end", "left"))
    )
    return rows.join(replaced, on=["fingerprint", "release_at"], how="anti", maintain_order="left")


def _with_availability(rows: pl.DataFrame, settings: CalendarSettings) -> pl.DataFrame:
    at = pl.col("release_at")
    # ForexFactory lists a delayed month's figure a minute before the one that it really came out with.
    following = at.shift(-1).over("country", "identity")
    rows = rows.with_columns(published=pl.when(following - at <= SAME_MOMENT).then(following).otherwise(at))
    published = pl.max_horizontal(pl.col("published").max().over("country", "identity", at), "actual_at")
    latest = pl.when("timed").then(published).otherwise(at + _END_OF_DATE_EVERYWHERE)
    scheduled = is_scheduled(rows, settings.scheduled, settings.unscheduled)
    happened = pl.when("timed").then(at).otherwise(latest)
    return rows.with_columns(
        known_at=pl.when(scheduled).then(at - timedelta(hours=settings.lead_hours)).otherwise(happened),
        available_at=latest + timedelta(milliseconds=settings.latency_ms),
    )


def _coverage(rows: pl.DataFrame) -> pl.DataFrame:
    high_only = pl.col("importance").eq_missing("high").all()
    spans = rows.filter("timed").select(
        start_at="covered_from",
        end_at="covered_to",
        high_only=high_only.over("fingerprint"),
        source_id="source_id",
    )
    return spans.unique().sort(pl.all())
