"""The tables of event windows and controls, and keeping them up to date with the calendar."""

import polars as pl
import pyarrow as pa
from filelock import FileLock

from depthstore.features.events.matching import Matched, match
from depthstore.features.events.settings import EventSettings
from depthstore.lake import TIME, Lake, Provenance, Table, fingerprint
from depthstore.lake.delta_log import TableLog
from depthstore.market.schemas import CALENDAR, CALENDAR_COVERAGE

DEFINITION = "event_windows@1"

EVENT_WINDOWS = Table(
    "event_windows",
    "One event or control window, for all symbols.",
    pa.schema(
        [
            ("window_id", pa.string()),
            ("kind", pa.string()),
            ("window_at", TIME),
            ("country", pa.string()),
            ("releases", pa.int64()),
            # The time of the event, or of a control's first event: what the bootstrap draws.
            ("cluster_at", TIME),
        ]
    ),
    partition_by=("month",),
)
EVENT_CONTROLS = Table(
    "event_controls",
    "One event matched to one control, in the month of the control.",
    pa.schema([("event_id", pa.string()), ("control_id", pa.string()), ("week_shift", pa.int64())]),
    partition_by=("month",),
)
EVENT_MATCHING = Table(
    "event_matching",
    "A month's events, how many have no control, and whether its calendar lists only important releases.",
    pa.schema(
        [
            ("month", pa.string()),
            *[(name, pa.int64()) for name in ("events", "unmatched", "controls")],
            ("high_only", pa.bool_()),
        ]
    ),
    partition_by=(),
)
"""It is committed last and records the calendar. The monthly tables record only their own contents, so that a
new calendar file leaves the months that it does not change, and all that was made from them, up to date."""


def windows_are_current(lake: Lake) -> bool:
    if not lake.files(CALENDAR.name) and not lake.files(EVENT_WINDOWS.name):
        return True
    return lake.is_current(EVENT_MATCHING.name, (), _provenance(lake))


def window_fingerprints(lake: Lake) -> dict[str, str]:
    """Of each month's windows as they are or, if the calendar has changed, as they are about to be."""
    if windows_are_current(lake):
        found = {key: stored.fingerprint for key, stored in lake.files(EVENT_WINDOWS.name).items()}
    else:
        found = {
            key: made.fingerprint for key, (made, _) in _months(EVENT_WINDOWS, _match(lake).windows).items()
        }
    return {month: mark for (month,), mark in found.items()}


def update_windows(lake: Lake) -> None:
    """Rewrite the months whose windows or controls the calendar has changed."""
    if windows_are_current(lake):
        return
    with FileLock(lake.storage.workspace / "event_windows.lock"):
        lake.refresh()
        if windows_are_current(lake):
            return
        matched = _match(lake)
        for table, rows in ((EVENT_WINDOWS, matched.windows), (EVENT_CONTROLS, matched.controls)):
            months = _months(table, rows)
            staged = [
                lake.stage(table, key, made, part)
                for key, (made, part) in months.items()
                if not lake.is_current(table.name, key, made)
            ]
            TableLog.ensure(lake.storage, table)
            lake.commit(table, staged, remove=lake.files(table.name).keys() - months.keys())
        lake.commit(EVENT_MATCHING, [lake.stage(EVENT_MATCHING, (), _provenance(lake), matched.summary)])


def matching_warnings(lake: Lake) -> list[str]:
    months = lake.scan(EVENT_MATCHING).filter("high_only").collect()["month"]
    if months.is_empty():
        return []
    return [
        f"In {len(months)} months, from {months[0]} to {months[-1]}, the calendar lists only high-importance "
        "releases, so a control may fall on a release that is not listed. Ingest a calendar of all importances."
    ]


def _match(lake: Lake) -> Matched:
    return match(
        lake.scan(CALENDAR).collect(), lake.scan(CALENDAR_COVERAGE).collect(), EventSettings.of(lake)
    )


def _provenance(lake: Lake) -> Provenance:
    """It has the monthly tables too, so that a month that goes missing is noticed."""
    inputs = {
        table.name: fingerprint([(key, stored.fingerprint) for key, stored in lake.files(table.name).items()])
        for table in (CALENDAR, CALENDAR_COVERAGE, EVENT_WINDOWS, EVENT_CONTROLS)
    }
    return Provenance(DEFINITION, inputs | {"settings": fingerprint(EventSettings.of(lake).matching)})


def _months(table: Table, rows: pl.DataFrame) -> dict[tuple[str, ...], tuple[Provenance, pl.DataFrame]]:
    parts = rows.select("month", *table.schema.names).partition_by("month", as_dict=True)
    return {
        key: (Provenance(DEFINITION, {"rows": fingerprint(part.rows())}), part) for key, part in parts.items()
    }
