"""What is missing or stale in the direction study, from the table logs alone."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from depthstore.lake import Day, Lake, Provenance, Table, fingerprint
from depthstore.market.verdicts import Verdicts
from depthstore.models.direction.settings import settings_of
from depthstore.models.direction.tables import FEATURE_VERSIONS, FITTED, NOTES, SAMPLES, SCORED, Study
from depthstore.times import Month

FIT_DEFINITION, SCORE_DEFINITION = "direction_models@1", "direction_scores@1"
FEWEST_BOOKS = 1_500
"""Two and a half minutes at 100 ms. It rules out a day of minute snapshots without opening it."""
Wanted = Mapping[Study, Provenance]


class FitPlan:
    def __init__(self, lake: Lake) -> None:
        self.lake, self.settings, self.verdicts = lake, settings_of(lake), Verdicts(lake)
        self.days: dict[Study, list[Day]] = defaultdict(list)
        self._short: dict[Study, list[Day]] = defaultdict(list)
        self._held_back: dict[Study, list[Day]] = defaultdict(list)
        for day, stored in lake.files("books").items():
            kind = self._held_back if self.verdicts.is_held_back(day) else self.days
            kind = self._short if stored.rows < FEWEST_BOOKS else kind
            kind[Study(day.venue, day.symbol, str(Month.of(day.date)))].append(day)
        self._unchecked = {study for study, days in self.days.items() if self.verdicts.unjudged(days)}

    def fits(self) -> Wanted:
        books = self.lake.files("books")
        choices = fingerprint(self.settings.model_dump(exclude={"fee_bps"}), FEATURE_VERSIONS)
        return {
            study: Provenance(
                FIT_DEFINITION,
                {"settings": choices} | {str(day.date): books[day].fingerprint for day in days},
            )
            for study, days in self.days.items()
        }

    def stale_fits(self) -> list[Study]:
        """Those to fit, and those to remove because they no longer have a day. An unchecked day makes one wait."""
        return [study for study in self._stale(FITTED, self.fits()) if study not in self._unchecked]

    def months_to_fit(self) -> set[Month]:
        return {Month.parse(study.month) for study in self.stale_fits()}

    def scores(self) -> Wanted:
        """For each study whose fitted tables come from one fit."""
        choices = fingerprint(self.settings.fee_bps, self.settings.seed)
        return {
            Study(*key): Provenance(SCORE_DEFINITION, {"settings": choices, "fit": stored.fingerprint})
            for key, stored in self.lake.files(SAMPLES.name).items()
            if all(
                (other := self.lake.files(table.name).get(key)) and other.fingerprint == stored.fingerprint
                for table in FITTED
            )
        }

    def stale_scores(self) -> list[Study]:
        return self._stale(SCORED, self.scores())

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

    def notes_are_stale(self) -> bool:
        started = self.lake.files("books") or self.lake.files(NOTES.name)
        return bool(started) and not self.lake.is_current(NOTES.name, (), self.notes())

    def needs_scoring(self) -> bool:
        return bool(self.stale_scores()) or self.notes_are_stale()

    def _stale(self, tables: Iterable[Table], wanted: Wanted) -> list[Study]:
        stale: set[Study] = set()
        for name in (table.name for table in tables):
            stale |= {Study(*key) for key in self.lake.files(name) if key not in wanted}
            stale |= {study for study in wanted if not self.lake.is_current(name, study, wanted[study])}
        return sorted(stale)


def dates(days: Iterable[Day]) -> str:
    return ", ".join(str(day.date) for day in days)
