"""Which days of which views the user's own expectations hold back, from the table logs.

A view is built and committed whatever its expectations say, and only reads are stopped. So no view waits for a verdict
on itself, and releasing a day rebuilds no view. What is made from a held day is held with it.
"""

from collections.abc import Iterator
from functools import cached_property

from depthstore.errors import DepthstoreError
from depthstore.feature_store.build.plan import ViewPlan
from depthstore.feature_store.build.reach import days_in_reach
from depthstore.feature_store.registry.versions import Versions
from depthstore.features.view import Definition
from depthstore.lake import Day, Lake, Provenance, Stored
from depthstore.market.thresholds import QualitySettings, expectations_mark

DEFINITION = "expectations@1"
_PREFIX = "held_back_"


def hold_table(view: Definition) -> str:
    """It has a partition for each day that an expectation could hold back, with no rows if the day is served."""
    return f"{_PREFIX}{view.name}_v{view.version}"


def hold_tables(lake: Lake) -> list[str]:
    return [name for name in lake.versions if name.startswith(_PREFIX)]


class Holds:
    def __init__(self, lake: Lake) -> None:
        self.lake, self._versions = lake, Versions(lake)
        self.settings = lake.settings.section("quality", QualitySettings)
        self._watched: dict[str, bool] = {}
        self._deciding: dict[tuple[str, Day], dict[tuple[str, Day], Definition]] = {}

    @classmethod
    def of(cls, lake: Lake) -> "Holds":
        return lake.cached(cls)

    def is_held(self, view: Definition | str, day: Day) -> bool:
        """By the last verdicts. A view may be given as `name@version`."""
        return any(stored.rows for _, _, stored in self._verdicts(view, day) if stored)

    def held_days(self, view: Definition) -> list[Day]:
        """The stored days that are held back by verdicts that still stand."""
        days = self.lake.files(view.table_name) if self._is_watched(view) else ()
        return [day for day in days if self.is_held(view, day) and not self.unjudged(view, day)]

    def failed(self, view: Definition, day: Day) -> list[str]:
        """The names of the expectations that hold a day back."""
        files = (stored for _, _, stored in self._verdicts(view, day) if stored and stored.rows)
        names = (self.lake.parquet(each).read(["check_name"])["check_name"].to_pylist() for each in files)
        return sorted(set().union(*names))

    def unjudged(self, view: Definition, day: Day) -> str | None:
        """The view and day whose verdict it waits for, if any."""
        for each, near, stored in self._verdicts(view, day):
            if stored is None or not self._stands(each, near, stored):
                return f"{each} for {near}"
        return None

    def provenance(self, view: Definition, day: Day, holding_only: bool = True) -> Provenance | None:
        """What a verdict on a stored day would be made from now. None if no expectation applies."""
        chosen = (self.settings.holding if holding_only else self.settings.on)(view.name, str(view))
        if not (mark := expectations_mark(chosen, day)):
            return None
        rows, accepted = self.lake.files(view.table_name)[day], str(day) in self.settings.accept
        return Provenance(
            DEFINITION, {"rows": rows.fingerprint, "expectations": mark, "accepted": str(accepted)}
        )

    def _stands(self, view: Definition, day: Day, verdict: Stored) -> bool:
        if self.lake.as_of is not None:
            return (
                self.lake.provenance(verdict).inputs["rows"]
                == self.lake.files(view.table_name)[day].fingerprint
            )
        wanted = self.provenance(view, day)
        return wanted is not None and verdict.fingerprint == wanted.fingerprint

    def _verdicts(self, view: Definition | str, day: Day) -> Iterator[tuple[Definition, Day, Stored | None]]:
        """Each view and day whose expectations decide on this one, with its last verdict."""
        known = self._stored.get(view) if isinstance(view, str) else view
        for (_, near), each in (self._behind(known, day) if known else {}).items():
            yield each, near, self.lake.files(hold_table(each)).get(near)

    def _behind(self, view: Definition, day: Day) -> dict[tuple[str, Day], Definition]:
        if not self._is_watched(view):
            return {}
        if (key := (str(view), day)) not in self._deciding:
            found = {key: view} if self._needs_verdict(view, day) else {}
            for read in view.inputs.values():
                if upstream := self._stored.get(read.source):
                    for near in days_in_reach(view, day, read):
                        found |= self._behind(upstream, near)
            self._deciding[key] = found
        return self._deciding[key]

    def _needs_verdict(self, view: Definition, day: Day) -> bool:
        """A read of the past goes by the expectations of that time, which only the table shows."""
        if day not in self.lake.files(view.table_name):
            return False
        if self.lake.as_of is not None:
            return day[:2] in self._judged_instruments.get(hold_table(view), ())
        return any(each.applies_to(day) for each in self.settings.holding(view.name, str(view)))

    def _is_watched(self, view: Definition) -> bool:
        """Whether an expectation could hold back the view, or one that it reads."""
        if not self._stored:
            return False
        if (key := str(view)) not in self._watched:
            own = (
                self.lake.files(hold_table(view))
                if self.lake.as_of
                else self.settings.holding(view.name, key)
            )
            upstream = (self._stored[each] for each in view.upstream if each in self._stored)
            self._watched[key] = bool(own) or any(map(self._is_watched, upstream))
        return self._watched[key]

    @cached_property
    def _stored(self) -> dict[str, Definition]:
        """The lake's views. They are not read where nothing can be held."""
        any_holds = hold_tables(self.lake) or any(each.hold_back for each in self.settings.expectations)
        return {str(view): view for view in self._versions.all()} if any_holds else {}

    @cached_property
    def _judged_instruments(self) -> dict[str, set[tuple[str, str]]]:
        return {name: {day[:2] for day in self.lake.files(name)} for name in hold_tables(self.lake)}


class ServingPlan(ViewPlan):
    """A reader's plan. It serves no day that has not passed the expectations that could hold it back."""

    @cached_property
    def _holds(self) -> Holds:
        return Holds.of(self.lake)

    def served(self, view: Definition, day: Day) -> Stored | None:
        stored = super().served(view, day)
        if stored and (waiting := self._holds.unjudged(view, day)):
            raise DepthstoreError(
                f"{waiting} has not been through the expectations that can hold it back. Run `depthstore build`."
            )
        return None if stored and self._holds.is_held(view, day) else stored
