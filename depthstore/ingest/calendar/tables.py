"""Keeps each calendar file's rows in the lake, and merges them into `calendar` and `calendar_coverage`."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta

import polars as pl
from pydantic import Field

from depthstore.errors import InputError
from depthstore.ingest.calendar.merge import SAME_MOMENT, merge_releases
from depthstore.ingest.calendar.releases import SCHEMA
from depthstore.lake import Lake, Provenance, Table
from depthstore.lake.settings import Section
from depthstore.market.schemas import CALENDAR, CALENDAR_COVERAGE

CALENDAR_SOURCES = Table(
    "calendar_sources",
    "One release as one calendar file lists it, before overlapping files are merged.",
    SCHEMA,
    partition_by=("fingerprint",),
)
_READING, _MERGING = "calendar_sources@1", "calendar@1"
_END_OF_DATE_EVERYWHERE = timedelta(hours=36)


class CalendarSettings(Section):
    lead_hours: float = Field(24.0, ge=0, le=24 * 366)
    """How long before a release its schedule counts as known."""
    latency_ms: float = Field(1000.0, ge=0.001, le=86_400_000)
    """How long after a release its actual counts as known."""


def calendar_is_current(lake: Lake, source_ids: Mapping[str, str]) -> bool:
    """Whether the tables hold all these sources, by fingerprint, under the present settings."""
    kept = lake.files(CALENDAR_SOURCES.name)
    return all((source,) in kept for source in source_ids) and _is_merged(lake, source_ids)


def _is_merged(lake: Lake, source_ids: Mapping[str, str]) -> bool:
    if not source_ids and not lake.files(CALENDAR.name):
        return True
    provenance = _provenance(lake, source_ids)
    return all(lake.is_current(table.name, (), provenance) for table in (CALENDAR, CALENDAR_COVERAGE))


def update_calendar(
    lake: Lake, source_ids: Mapping[str, str], releases_of: Callable[[str], pl.DataFrame]
) -> None:
    """Make the tables those of the registered sources. A file that can no longer be read keeps its rows."""
    staged = []
    for source in sorted(source_ids):
        provenance = Provenance(_READING, {"source": source})
        if not lake.is_current(CALENDAR_SOURCES.name, (source,), provenance):
            with suppress(InputError):
                staged.append(lake.stage(CALENDAR_SOURCES, (source,), provenance, releases_of(source)))
    superseded = [key for key in lake.files(CALENDAR_SOURCES.name) if key[0] not in source_ids]
    if staged or superseded:
        lake.commit(CALENDAR_SOURCES, staged, superseded)
    if _is_merged(lake, source_ids):
        return

    source_id = pl.col("fingerprint").replace(dict(source_ids))
    rows = (
        lake.scan(CALENDAR_SOURCES, [(source,) for source in source_ids])
        .with_columns(source_id=source_id)
        .collect()
    )
    calendar = _with_availability(merge_releases(rows), lake.settings.section("calendar", CalendarSettings))
    provenance = _provenance(lake, source_ids)
    for table, frame in ((CALENDAR, calendar), (CALENDAR_COVERAGE, _coverage(rows))):
        lake.commit(table, [lake.stage(table, (), provenance, frame.select(table.schema.names))])


def _provenance(lake: Lake, source_ids: Mapping[str, str]) -> Provenance:
    kept = {key[0]: stored.fingerprint for key, stored in lake.files(CALENDAR_SOURCES.name).items()}
    inputs = {source: f"{name} {kept.get(source, 'absent')}" for source, name in sorted(source_ids.items())}
    settings = lake.settings.section("calendar", CalendarSettings).model_dump_json()
    return Provenance(_MERGING, {**inputs, "reading": _READING, "settings": settings})


def _with_availability(rows: pl.DataFrame, settings: CalendarSettings) -> pl.DataFrame:
    at = pl.col("release_at")
    # ForexFactory lists a delayed month's figure a minute before the one that it really came out with.
    following = at.shift(-1).over("country", "identity")
    published = pl.when(following - at <= SAME_MOMENT).then(following).otherwise(at)
    latest = pl.when("timed").then(published).otherwise(at + _END_OF_DATE_EVERYWHERE)
    return rows.with_columns(
        known_at=at - timedelta(hours=settings.lead_hours),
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
