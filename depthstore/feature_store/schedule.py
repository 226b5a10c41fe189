"""Building views a month at a time, so that months give the same rows in any order."""

from collections.abc import Callable, Mapping
from datetime import date

from depthstore.feature_store.build.plan import ViewPlan
from depthstore.feature_store.registry.registration import is_registered, plan_for, verify
from depthstore.feature_store.registry.tables import leaks
from depthstore.features.view import View
from depthstore.lake import Day
from depthstore.lake.live import LiveLake
from depthstore.times import DAY, Month, day_of, midnight

_KEPT_BYTES = 128 << 20
"""Room for a month of minute snapshots, which several views read in turn."""
_PLANNED_FROM = ("books", "trades", "gaps", "book_messages", "held_back", "calendar", "calendar_coverage")


class Schedule:
    """It keeps one plan for many views and months, as reading the logs for each would be most of the cost."""

    def __init__(self, views: Mapping[str, View]) -> None:
        self.views = views
        self._lake: LiveLake | None = None
        self._plan: ViewPlan | None = None
        self.market_is_built = False
        """The caller sets it, and it is unset when the sources or market tables change."""

    def plan(self, address: str) -> ViewPlan:
        """For the lake as it is now."""
        if self._lake is None or self._lake.address != address or self._lake.is_replaced():
            self._lake, self._plan = LiveLake(address), None
        if self._lake.catch_up() & {"sources", *_PLANNED_FROM} or self._plan is None:
            self._plan, self.market_is_built = plan_for(self._lake, self.views, _KEPT_BYTES), False
            self._lake.log("sources")
        return self._plan

    def reach(self, view: View, month: Month) -> tuple[date, date]:
        """The first and last market day that a month's rows can depend on."""
        first, end = self._reach(view, midnight(month.first), midnight(month.last) + DAY)
        return day_of(first), day_of(end - 1)

    def pending(self, address: str, view: View) -> set[Month]:
        """It raises if a user's view has changed under its version."""
        plan = self.plan(address)
        enrolled = is_registered(plan.lake, view)
        if enrolled and not view.built_in:
            verify(plan.lake, view, self.views)
        todo = plan.work(view.definition)
        months = {Month.of(day.date) for day in (*todo.build, *todo.remove)}
        if not months and (not enrolled or view.definition.table_name in leaks(plan.lake)):
            # Any month will enter it in the lake, or audit it again.
            months = {Month.of(day.date) for day in plan.verdicts.days()[:1]}
        return months

    def _reach(self, view: View, start: int, end: int) -> tuple[int, int]:
        start, end = view.definition.reach(start, end)
        whole_days = start // DAY * DAY, -(-end // DAY) * DAY
        further = [self._reach(self.views[name], *whole_days) for name in view.definition.upstream]
        # Whether a day has a partition can depend on the day before.
        return min([whole_days[0] - DAY, *(each[0] for each in further)]), max(
            [end, *(each[1] for each in further)]
        )


def between(first: date, last: date) -> Callable[[Day], bool]:
    return lambda day: first <= day.date <= last
