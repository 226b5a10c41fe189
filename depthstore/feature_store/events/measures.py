"""Each instrument's summaries and outcomes at the event windows: rows of the window views, by `window_id`."""

import polars as pl

from depthstore.feature_store.events.inputs import WindowInputs
from depthstore.feature_store.events.reader import VIEWS, WindowReader
from depthstore.feature_store.events.tables import EXCLUSIONS, OUTCOMES, SUMMARIES, InstrumentMonth
from depthstore.features.arrays import micros
from depthstore.features.events.derivations import WINDOWS
from depthstore.features.events.settings import HORIZONS
from depthstore.features.events.tables import EVENT_MATCHING, EVENT_WINDOWS
from depthstore.lake import Derivation, Lake, Upstream
from depthstore.lake.derivation import Among, Made, Wanted
from depthstore.lake.pending import require_built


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
