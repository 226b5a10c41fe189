"""What the direction study's tables should be made from, by the table logs alone."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from depthstore.feature_store.holds import Holds, hold_tables
from depthstore.lake import Day, Lake, Provenance, fingerprint
from depthstore.market.verdicts import VERDICT_TABLES, Verdicts
from depthstore.models.direction.settings import settings_of
from depthstore.models.direction.tables import FEATURE_VERSIONS, FITTED, SAMPLES, STATE, STATE_TABLE, Study
from depthstore.times import Month

FIT_DEFINITION, SCORE_DEFINITION = "direction_models@2", "direction_scores@2"
FEWEST_BOOKS = 1_500
"""Two and a half minutes at 100 ms. It rules out a day of minute snapshots without opening it."""
Wanted = Mapping[Study, Provenance | None]


class FitPlan:
    def __init__(self, lake: Lake) -> None:
        self.lake, self.settings, self.verdicts = lake, settings_of(lake), Verdicts.of(lake)
        self.days: dict[Study, list[Day]] = defaultdict(list)
        self._short: dict[Study, list[Day]] = defaultdict(list)
        self._held_back: dict[Study, list[Day]] = defaultdict(list)
        holds = Holds.of(lake)
        for day, stored in lake.files("books").items():
            kind = (
                self._held_back if self.verdicts.is_held_back(day) or holds.is_held(STATE, day) else self.days
            )
            kind = self._short if stored.rows < FEWEST_BOOKS else kind
            kind[Study(day.venue, day.symbol, str(Month.of(day.date)))].append(day)
        self._unchecked = {study for study in self.days if self.verdicts.unjudged(self._days_in_reach(study))}

    @classmethod
    def of(cls, lake: Lake) -> "FitPlan":
        return lake.cached(
            cls, *VERDICT_TABLES, STATE_TABLE, *hold_tables(lake), *(table.name for table in FITTED)
        )

    def earlier(self, study: Study) -> list[Day]:
        """The days of the instrument's latest month before it, on which its first days' models are trained."""
        before = [each for each in self.days if each[:2] == study[:2] and each.month < study.month]
        return self.days[max(before)] if before else []

    def fits(self) -> Wanted:
        """A study with an unchecked day waits."""
        choices = fingerprint(self.settings.fitting, FEATURE_VERSIONS)
        fits = {
            study: Provenance(
                FIT_DEFINITION,
                {"settings": choices}
                | {str(day.date): self._mark(day) for day in [*self.earlier(study), *days]},
            )
            for study, days in self.days.items()
        }
        return fits | dict.fromkeys(self._unchecked)

    def scores(self) -> Wanted:
        """A study waits until its fitted tables come from one fit."""
        choices = fingerprint(self.settings.fee_bps, self.settings.maker_fee_bps)
        wanted: dict[Study, Provenance | None] = {}
        for key, stored in self.lake.files(SAMPLES.name).items():
            others = (self.lake.files(table.name).get(key) for table in FITTED)
            whole = all(other and other.fingerprint == stored.fingerprint for other in others)
            inputs = {"settings": choices, "fit": stored.fingerprint}
            wanted[Study(*key)] = Provenance(SCORE_DEFINITION, inputs) if whole else None
        return wanted

    def _mark(self, day: Day) -> str:
        files = (self.lake.files(name).get(day) for name in ("books", STATE_TABLE))
        return " ".join(stored.fingerprint for stored in files if stored)

    def _days_in_reach(self, study: Study) -> list[Day]:
        """The store reads a label only once the days on both sides are checked."""
        return [day.shifted(by) for day in [*self.earlier(study), *self.days[study]] for by in (-1, 0, 1)]

    def statements(self) -> list[tuple[Study, str]]:
        """Why days are in no study."""
        waiting = "Not up to date: a day has not been through the quality checks. Run depthstore build."
        found = [(study, waiting) for study in self._unchecked]
        for study, days in self._short.items():
            books = f"fewer than {FEWEST_BOOKS:,} books"
            if study in self.days or study in self._held_back:
                found.append((study, f"Left out, with {books}: {dates(days)}."))
            else:
                found.append(
                    (study, f"Too little data: every day has {books}. The study needs a 100 ms feed.")
                )
        for study, days in self._held_back.items():
            found.append((study, f"Left out, as held back by a quality check: {dates(days)}."))
        return sorted(found)

    def notes(self) -> Provenance:
        fits = [(key, stored.fingerprint) for key, stored in self.lake.files(SAMPLES.name).items()]
        return Provenance(
            SCORE_DEFINITION, {"days": fingerprint(self.statements()), "fits": fingerprint(fits)}
        )


def dates(days: Iterable[Day]) -> str:
    return ", ".join(str(day.date) for day in days)
