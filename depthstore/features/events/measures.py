"""The tables of each window's summaries and outcomes, for every instrument."""

import polars as pl
import pyarrow as pa

from depthstore.features.events.inputs import InstrumentMonth, WindowInputs
from depthstore.features.events.market import WindowMarket
from depthstore.features.events.settings import HORIZONS
from depthstore.features.events.summaries import BOOK_OUTCOMES, BOOK_SUMMARIES, FLOW_SUMMARIES
from depthstore.features.events.windows import EVENT_WINDOWS
from depthstore.lake import TIME, Table

_STAMPS = [("window_id", pa.string()), ("ts", TIME), ("available_at", TIME), ("books", pa.int64())]

SUMMARIES = Table(
    "features.event_summaries",
    "The book and the trade flow of the five minutes before a window's time.",
    pa.schema([*_STAMPS, *[(name, pa.float64()) for name in (*BOOK_SUMMARIES, *FLOW_SUMMARIES)]]),
    InstrumentMonth._fields,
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
TABLES = (SUMMARIES, OUTCOMES, EXCLUSIONS)


def measure(inputs: WindowInputs, key: InstrumentMonth) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    windows = (
        inputs.lake.scan(EVENT_WINDOWS, [(key.month,)]).select("window_id", "kind", "window_at").collect()
    )
    times = windows["window_at"].dt.epoch("us").to_numpy()
    market = WindowMarket(inputs, key.venue, key.symbol, times, max(HORIZONS.values()))
    market.require_judged()
    before = windows.hstack(market.before()).with_columns(available_at="ts")
    after = pl.concat(
        windows.hstack(market.after(minutes)).with_columns(
            ts="window_at", horizon=pl.lit(horizon), earlier=before["reason"]
        )
        for horizon, minutes in HORIZONS.items()
    ).sort("ts", "window_id", "horizon")
    usable = pl.col("reason").is_null()
    return (
        before.filter(usable),
        after.filter(usable),
        after.with_columns(reason=pl.coalesce("earlier", "reason")).filter(~usable),
    )
