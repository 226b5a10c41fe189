"""Event windows and their controls, from the calendar."""

from collections.abc import Mapping

from depthstore.features.events import windows
from depthstore.features.events.tables import EVENT_CONTROLS, EVENT_MATCHING, EVENT_WINDOWS
from depthstore.lake import Derivation, Key, Lake, Table, Upstream
from depthstore.lake.delta_log import TableLog
from depthstore.lake.derivation import Among, CheckSpec, Finding, Made, Wanted
from depthstore.lake.pending import require_built
from depthstore.times import Month

_CALENDAR = (Upstream("calendar"), Upstream("calendar_coverage"))
_ALL_IMPORTANCES = "calendar_lists_all_importances"


class MatchedWindows(Derivation):
    """`event_windows` or `event_controls`. A calendar is matched whole, and only the months that differ are written."""

    group, upstream, monthly = "events", _CALENDAR, False

    def __init__(self, table: Table) -> None:
        self.name, self.tables = table.name, (table,)

    def wanted(self, lake: Lake, among: Among) -> Wanted:
        if windows.windows_are_current(lake) and not lake.damaged:
            return dict.fromkeys(lake.files(self.name))
        return {key: provenance for key, (provenance, _) in windows.months(lake)[self.name].items()}

    def make(self, lake: Lake, key: Key) -> Made:
        yield self.tables[0], windows.months(lake)[self.name][key][1]


class Matching(Derivation):
    name, group, monthly = EVENT_MATCHING.name, "events", False
    tables = (EVENT_MATCHING,)
    upstream = (*_CALENDAR, Upstream(EVENT_WINDOWS.name), Upstream(EVENT_CONTROLS.name))
    checks = (
        CheckSpec(
            name,
            _ALL_IMPORTANCES,
            "The calendar lists minor releases too, so that no control window falls on a release that is not listed.",
        ),
    )

    def wanted(self, lake: Lake, among: Among) -> Wanted:
        return {(): windows.matching_provenance(lake)} if windows.has_calendar(lake) else {}

    def make(self, lake: Lake, key: Key) -> Made:
        # This table's provenance vouches for the other two, so they are compared with the calendar itself.
        for each in (WINDOWS, CONTROLS):
            require_built(each, lake)
            TableLog.ensure(lake.storage, each.tables[0])
        yield EVENT_MATCHING, windows.matched(lake).summary

    def findings(self, lake: Lake, month: Month | None) -> Mapping[str, Finding]:
        return {_ALL_IMPORTANCES: Finding(windows.matching_warnings(lake))}


WINDOWS, CONTROLS = MatchedWindows(EVENT_WINDOWS), MatchedWindows(EVENT_CONTROLS)


def derivations(lake: Lake) -> list[Derivation]:
    return [WINDOWS, CONTROLS, Matching()]
