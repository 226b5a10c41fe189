"""What the calendar says that the tables of event windows and controls should hold."""

import polars as pl

from depthstore.features.events.matching import Matched, match
from depthstore.features.events.settings import EventSettings
from depthstore.features.events.tables import EVENT_CONTROLS, EVENT_MATCHING, EVENT_WINDOWS
from depthstore.lake import Key, Lake, Provenance, Table, fingerprint
from depthstore.market.schemas import CALENDAR, CALENDAR_COVERAGE

DEFINITION = "event_windows@1"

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
