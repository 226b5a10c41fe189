"""The rows past the end of a recording. More lines may come, so their windows have not closed."""

import numpy as np

from depthstore.feature_store.build.plan import ViewPlan
from depthstore.feature_store.build.reach import InstrumentFeed
from depthstore.features.view import Definition
from depthstore.ingest.sources.readings import readings
from depthstore.ingest.sources.registry import RECORDINGS, SOURCES, Source, registry
from depthstore.lake import Day, Lake


def are_finished(plan: ViewPlan, view: Definition, day: Day, times: np.ndarray) -> np.ndarray:
    """False from a recording's last line until its feed counts as silent, and for the window that holds that time."""
    finished = np.ones(len(times), np.bool_)
    for feed in plan.open_ended(view, day):
        if (end := _recorded_until(plan.lake, feed, day)) is not None:
            spans = plan.feeds.timeline(feed.table, [feed.on(day).shifted(-1), feed.on(day)]).spans
            finished &= (times <= end) | (times > spans[:, 1].max(initial=end) + (view.cadence or 0))
    return finished


def _recorded_until(lake: Lake, feed: InstrumentFeed, day: Day) -> int | None:
    """The time of the last line, if the feed's newest source is a recording. A zip cannot grow."""
    files = lake.files(feed.table)
    stored = files.get(feed.on(day)) or files.get(feed.on(day).shifted(-1))
    made_from = lake.provenance(stored).inputs.values() if stored else ()
    sources = filter(None, map(lake.cached(_by_fingerprint, SOURCES.name).get, made_from))
    ends = [
        (max(piece.last_at for piece in each.pieces), each.format in RECORDINGS and each.path[-4:] != ".zip")
        for each in sources
        if each.pieces
    ]
    end, may_grow = max(ends, default=(0, False))
    return end if may_grow else None


def _by_fingerprint(lake: Lake) -> dict[str, Source]:
    """A source whose file is gone takes a new latency, and so a new fingerprint, without being registered again."""
    return registry(lake).by_fingerprint | {each.fingerprint: each for each in readings(lake).sources}
