"""Which instrument-days have been judged and which are held back, from the table logs."""

from collections.abc import Iterable
from functools import cached_property

import pyarrow as pa

from depthstore.errors import DepthstoreError
from depthstore.lake.delta_log import Stored
from depthstore.lake.lake import Lake
from depthstore.lake.provenance import Provenance, fingerprint
from depthstore.lake.tables import Day, Table
from depthstore.market.schemas import SNAPSHOT_CHECKS
from depthstore.market.thresholds import BOUNDS, QualitySettings

DEFINITION = "quality@2"
"""Raise its version when the checks give other results for the same rows and settings."""
_EARLIER = ("quality@1",)
"""Their verdicts stay in service until the days are judged again."""
JUDGED_TABLES = ("books", "trades")
VERDICT_TABLES = (*JUDGED_TABLES, "snapshot_checks", "quality_results", "held_back")
"""All that `Verdicts` reads."""
ERROR, WARNING = "error", "warning"

HELD_BACK = Table(
    "held_back",
    "A failed check that keeps an instrument-day out of features and studies.",
    pa.schema([("table_name", pa.string()), ("check_name", pa.string()), ("detail", pa.string())]),
)
"""Every judged day has a partition, with no rows if it is served. So one log entry is the whole verdict."""


def next_snapshot_checks(lake: Lake, day: Day) -> Stored | None:
    """The next day's comparisons of replay and snapshot, if it has any: the first tests this day's closing book."""
    files = lake.files(SNAPSHOT_CHECKS.name)
    stored = files.get(day.shifted(1)) if files else None
    return stored if stored is not None and stored.rows else None


class Verdicts:
    """Methods that take `days` look at all that have books or trades if given none."""

    def __init__(self, lake: Lake) -> None:
        self.lake = lake
        self.settings = lake.settings.section("quality", QualitySettings)
        self._judged: dict[Day, bool] = {}

    @classmethod
    def of(cls, lake: Lake) -> "Verdicts":
        return lake.cached(cls, *VERDICT_TABLES)

    def days(self) -> list[Day]:
        return self._days

    def require_judged(self, days: Iterable[Day]) -> None:
        if unjudged := self.unjudged(days):
            raise DepthstoreError(
                f"{unjudged[0]} is new or changed, so it has not been through the quality checks, and what is made "
                "from it is unbuilt or stale. Run `depthstore build`."
            )

    def unjudged(self, days: Iterable[Day] | None = None) -> list[Day]:
        """Those that have books or trades, and no verdict that still says whether to serve them."""
        days = self.days() if days is None else list(days)
        self._judged |= {day: self._is_judged(day) for day in days if day not in self._judged}
        return [day for day in days if not self._judged[day]]

    def is_held_back(self, day: Day) -> bool:
        """By its last verdict. This opens no Parquet file."""
        stored = self.lake.files(HELD_BACK.name).get(day)
        return stored is not None and stored.rows > 0

    def held_back(self, days: Iterable[Day] | None = None) -> dict[Day, tuple[str, ...]]:
        """Each day that its last verdict holds back, with the names of the checks that do."""
        files = self.lake.files(HELD_BACK.name)
        return {
            day: tuple(self.lake.parquet(files[day]).read(["check_name"])["check_name"].to_pylist())
            for day in (self.days() if days is None else days)
            if self.is_held_back(day)
        }

    def failed_book_checks(self, day: Day) -> list[str]:
        """Those for which the day's books, as they are now, are held back."""
        if not self.is_held_back(day):
            return []
        stored = self.lake.files(HELD_BACK.name)[day]
        if self.lake.provenance(stored).inputs.get("books") != self._data(day).get("books"):
            return []
        failed = self.lake.parquet(stored).read(["table_name", "check_name"]).to_pylist()
        return [row["check_name"] for row in failed if row["table_name"] == "books"]

    def is_accepted(self, day: Day) -> bool:
        return str(day) in self.settings.accept

    def provenance(self, day: Day) -> Provenance:
        """What a verdict on the day would be made from now."""
        choices = {"thresholds": self._thresholds, "accepted": str(self.is_accepted(day))}
        if following := next_snapshot_checks(self.lake, day):
            choices["next snapshot"] = following.fingerprint
        return Provenance(DEFINITION, self._data(day) | choices | self.settings.choices_for(day))

    @cached_property
    def _thresholds(self) -> str:
        return fingerprint(self.settings.bounds)

    @cached_property
    def _days(self) -> list[Day]:
        return sorted({day for name in JUDGED_TABLES for day in self.lake.files(name)})

    def _data(self, day: Day) -> dict[str, str]:
        found = {name: self.lake.files(name).get(day) for name in JUDGED_TABLES}
        return {name: stored.fingerprint for name, stored in found.items() if stored is not None}

    def _is_judged(self, day: Day) -> bool:
        data = self._data(day)
        if not data or self.lake.is_current(HELD_BACK.name, day, self.provenance(day)):
            return True
        stored = self.lake.files(HELD_BACK.name).get(day)
        if stored is None:
            return False
        now = self.provenance(day).inputs
        if any(Provenance(each, now).fingerprint == stored.fingerprint for each in _EARLIER):
            return True
        then = self.lake.provenance(stored).inputs
        if self.lake.as_of is not None:
            # A read of the past takes the verdict of that time, whatever the settings have become since.
            return all(then.get(name) == now.get(name) for name in JUDGED_TABLES)
        return {**then, "thresholds": now["thresholds"]} == now and self._would_stand(day, stored)

    def _would_stand(self, day: Day, verdict: Stored) -> bool:
        """Whether judging the day again under today's bounds could change only its warnings."""
        results = self.lake.written_with(verdict, "quality_results", day)
        if results is None:
            return False
        columns = ["check_name", "severity", "passed", "observed", "threshold"]
        for row in self.lake.parquet(results).read(columns, use_threads=False).to_pylist():
            bound = getattr(self.settings, BOUNDS.get(row["check_name"], ""), row["threshold"])
            if bound == row["threshold"]:
                continue
            if row["severity"] == ERROR and row["passed"] != (row["observed"] <= bound):
                return False
            # `frozen_side` counts only in standstills that pass this bound, so a lower one can add to it.
            if row["check_name"] == "still_side" and bound < min(row["observed"], row["threshold"]):
                return False
        return True
