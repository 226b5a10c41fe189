"""The tables of event windows and controls, and what the calendar says that they should hold."""

import polars as pl
import pyarrow as pa

from depthstore.features.events.matching import Matched, match
from depthstore.features.events.settings import EventSettings
from depthstore.lake import TIME, Key, Lake, Provenance, Table, fingerprint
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


_CALENDAR = (CALENDAR.name, CALENDAR_COVERAGE.name)
_Months = dict[Key, tuple[Provenance, pl.DataFrame]]


def has_calendar(lake: Lake) -> bool:
    return bool(lake.files(CALENDAR.name) or lake.files(EVENT_WINDOWS.name))


def windows_are_current(lake: Lake) -> bool:
    """Tells from the logs, without matching the calendar again."""
    return not has_calendar(lake) or lake.is_current(EVENT_MATCHING.name, (), matching_provenance(lake))


def window_fingerprints(lake: Lake) -> dict[str, str]:
    """Of each month's windows as they are or, if the calendar has changed, as they are about to be."""
    if windows_are_current(lake):
        return {key[0]: stored.fingerprint for key, stored in lake.files(EVENT_WINDOWS.name).items()}
    return {
        key[0]: provenance.fingerprint for key, (provenance, _) in months(lake)[EVENT_WINDOWS.name].items()
    }


def matched(lake: Lake) -> Matched:
    return lake.cached(_match, *_CALENDAR)


def months(lake: Lake) -> dict[str, _Months]:
    """For `event_windows` and `event_controls`, the provenance and rows that each month should have."""
    return lake.cached(_split, *_CALENDAR)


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


def matching_provenance(lake: Lake) -> Provenance:
    """It has the monthly tables too, so that a month that goes missing is noticed."""
    inputs = {
        table.name: fingerprint([(key, stored.fingerprint) for key, stored in lake.files(table.name).items()])
        for table in (CALENDAR, CALENDAR_COVERAGE, EVENT_WINDOWS, EVENT_CONTROLS)
    }
    return Provenance(DEFINITION, inputs | {"settings": fingerprint(EventSettings.of(lake).matching)})


def _split(lake: Lake) -> dict[str, _Months]:
    tables = (EVENT_WINDOWS, matched(lake).windows), (EVENT_CONTROLS, matched(lake).controls)
    return {table.name: _by_month(table, rows) for table, rows in tables}


def _by_month(table: Table, rows: pl.DataFrame) -> _Months:
    parts = rows.select("month", *table.schema.names).partition_by("month", as_dict=True)
    return {
        key: (Provenance(DEFINITION, {"rows": fingerprint(part.rows())}), part) for key, part in parts.items()
    }
