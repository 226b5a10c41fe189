"""Which rows each fit of a study trains on, and which it is scored on."""

from typing import NamedTuple

import numpy as np

from depthstore.errors import DepthstoreError
from depthstore.feature_store.training import splits
from depthstore.models.direction.dataset import Dataset
from depthstore.models.direction.settings import DirectionSettings
from depthstore.models.direction.tables import LAST_DAY, LATER_MONTH, TEST, WALK_FORWARD
from depthstore.times import DAY, SECOND, Month, day_of, midnight

FEWEST_TRAINING_ROWS = 500


class Fit(NamedTuple):
    name: str
    """The month, for the fit whose models are kept. For any other, the first day that it predicts."""
    start: int
    """It has learnt nothing from this time on."""
    train: np.ndarray
    tests: dict[str, np.ndarray]
    """Row numbers by test set."""


def fits_of(data: Dataset, month: str, settings: DirectionSettings, notes: list[str]) -> list[Fit]:
    """The article's split of the month, and a walk forward over its days."""
    own = np.flatnonzero(data.times >= midnight(Month.parse(month).first))
    days = np.split(own, np.flatnonzero(np.diff(data.times[own] // DAY)) + 1)
    article = _article_split(data, month, days, notes)
    fits, current = [article] if article else [], None
    for rows in filter(len, days):
        start = int(data.times[rows[0]]) // DAY * DAY
        if article and (current.start if current else 0) < article.start <= start:
            current = article
        if current is None or start - current.start >= settings.refit_days * DAY:
            train, _ = splits.Fold(start, start + DAY).rows(data.times, data.known_at)
            if len(train) < FEWEST_TRAINING_ROWS:
                continue
            fits.append(current := Fit(str(day_of(start)), start, train[-settings.rows_a_month :], {}))
            if rows is days[0]:
                current.tests.update({LATER_MONTH: own} | ({LAST_DAY: own} if len(days) == 1 else {}))
        current.tests[WALK_FORWARD] = np.append(current.tests.get(WALK_FORWARD, rows[:0]), rows)
    return fits


def _article_split(data: Dataset, month: str, days: list[np.ndarray], notes: list[str]) -> Fit | None:
    """The last of several days is held out, and the rest is split 80/20 in time."""
    rows = np.concatenate(days[:-1] or days)
    try:
        split = splits.chronological(data.times[rows], data.known_at[rows] + data.reach.back)
    except DepthstoreError:
        notes.append(f"Too little data: the embargo of {data.reach.embargo / SECOND:g} s leaves no row.")
        return None
    ((train, test),) = split
    if len(train) < FEWEST_TRAINING_ROWS:
        notes.append(
            f"Too little data: {len(train):,} training rows, and the study needs {FEWEST_TRAINING_ROWS}."
        )
        return None
    tests = {TEST: rows[test]} | ({LAST_DAY: days[-1]} if len(days) > 1 else {})
    return Fit(month, split.folds[0].test_start, rows[train], tests)
