"""How near the scheduled releases are."""

import numpy as np
import polars as pl

from depthstore.features.arrays import micros, rows_at
from depthstore.features.declare import feature_view
from depthstore.features.view import Span
from depthstore.market.timeline import NEVER
from depthstore.times import DAY, MINUTE, SECOND

_KINDS = ("release", "high_release")


@feature_view(
    version=1,
    inputs={"calendar": ["release_at", "known_at", "timed", "importance"], "calendar_coverage": None},
    lookback="7d",
    cadence="1m",
    per_second={f"seconds_{way}_{kind}": rate for kind in _KINDS for way, rate in (("to", -1), ("since", 1))},
)
def release_clock(calendar: pl.DataFrame, calendar_coverage: pl.DataFrame, span: Span) -> pl.DataFrame:
    """Time to and since timed releases, on each minute and whenever one happens or becomes known.

    A read counts on from the row to the time asked for. Each is null unless calendars cover all the time between.

    - `seconds_to_release`, `seconds_to_high_release`: until the next release, of any or of high importance. Null
      before its `known_at`.
    - `seconds_since_release`, `seconds_since_high_release`: since the last, and 0 at the release itself. Null
      after 7 days.
    """
    timed = calendar.filter("timed")
    every_at, every_known = micros(timed, "release_at"), micros(timed, "known_at")
    times = np.unique(np.concatenate([span.grid(MINUTE), every_at, every_known]))
    starts, ends = micros(calendar_coverage, "start_at"), np.append(micros(calendar_coverage, "end_at"), 0)
    within = np.searchsorted(starts, times, "right") - 1
    covered = times < ends[within]
    times, within, columns = times[covered], within[covered], {}
    high = (timed["importance"] == "high").fill_null(False).to_numpy()
    for kind, chosen in zip(_KINDS, (np.ones_like(high), high), strict=True):
        at, known = every_at[chosen], every_known[chosen]
        last = np.append(at, -1)[np.searchsorted(at, times, "right") - 1]
        # A release that is not known yet must not hide a later one that is: the null would give it away.
        coming = np.full(len(times), NEVER)
        for since, until, moment in zip(*np.searchsorted(times, [known, at]), at, strict=True):
            coming[since:until] = np.minimum(coming[since:until], moment)
        foreseen = coming < ends[within]
        recent = (last >= starts[within]) & (times - last <= 7 * DAY)
        columns[f"seconds_to_{kind}"] = np.where(foreseen, (coming - times) / SECOND, np.nan)
        columns[f"seconds_since_{kind}"] = np.where(recent, (times - last) / SECOND, np.nan)
    return rows_at(times, columns)
