"""Each instrument's summaries and outcomes at the event windows: rows of the window views, by `window_id`."""

import polars as pl
import pyarrow as pa

from depthstore.feature_store.events.inputs import InstrumentMonth, WindowInputs
from depthstore.feature_store.events.reader import VIEWS, WindowReader
from depthstore.features.arrays import micros
from depthstore.features.events.derivations import WINDOWS
from depthstore.features.events.settings import HORIZONS
from depthstore.features.events.summaries import BOOK_OUTCOMES, CONTEXT, LAST_BOOK, SUMMARY_COLUMNS
from depthstore.features.events.windows import EVENT_MATCHING, EVENT_WINDOWS
from depthstore.lake import TIME, Derivation, Lake, Table, Upstream
from depthstore.lake.derivation import Among, Made, Wanted
from depthstore.lake.pending import require_built

_STAMPS = [("window_id", pa.string()), ("ts", TIME), ("available_at", TIME), ("books", pa.int64())]

SUMMARIES = Table(
    "features.event_summaries",
    "The views window_summaries and window_context at a window's time.",
    pa.schema([*_STAMPS, *[(name, pa.float64()) for name in (*SUMMARY_COLUMNS, *CONTEXT)]]),
    InstrumentMonth._fields,
    added=(*LAST_BOOK, *CONTEXT),
)
OUTCOMES = Table(
    "labels.event_outcomes",
    "The book over one horizon from a window's time. A label, never a feature.",
    pa.schema([*_STAMPS, ("horizon", pa.string()), *[(name, pa.float64()) for name in BOOK_OUTCOMES]]),
    InstrumentMonth._fields,
)
EXCLUSIONS = Table(
    "event_exclusions",
    "A window that is left out at one horizon, and why: held_back, few_books_before, few_books_after or gap.",
    pa.schema([(name, pa.string()) for name in ("window_id", "kind", "horizon", "reason")]),
    InstrumentMonth._fields,
)


class EventMeasures(Derivation):
    name, group = "event_measures", "events"
    tables = (SUMMARIES, OUTCOMES, EXCLUSIONS)
    upstream = (
        *(Upstream(table.name) for table in (EVENT_WINDOWS, EVENT_MATCHING)),
        *(Upstream(view.definition.table_name) for view in VIEWS),
    )

    def wanted(self, lake: Lake, among: Among) -> Wanted:
        inputs = WindowInputs.of(lake)
        return {key: inputs.measures(key) for key in inputs.partitions if among(key)}

    def make(self, lake: Lake, key: InstrumentMonth) -> Made:
        require_built(WINDOWS, lake)
        windows = lake.scan(EVENT_WINDOWS, [(key.month,)]).select("window_id", "kind", "window_at").collect()
        reader = WindowReader(lake, key.venue, key.symbol, micros(windows, "window_at"))
        before = windows.hstack(reader.before())
        after = pl.concat(
            windows.hstack(reader.after(horizon)).with_columns(
                horizon=pl.lit(horizon), earlier=before["reason"]
            )
            for horizon in HORIZONS
        ).sort("ts", "window_id", "horizon")
        usable = pl.col("reason").is_null()
        yield SUMMARIES, before.filter(usable)
        yield OUTCOMES, after.filter(usable)
        yield EXCLUSIONS, after.with_columns(reason=pl.coalesce("earlier", "reason")).filter(~usable)


EVENT_MEASURES = EventMeasures()
