"""The tables of each window's summaries and outcomes, for every instrument."""

from collections.abc import Callable

import polars as pl
import pyarrow as pa

from depthstore.features.events.inputs import InstrumentMonth, WindowInputs
from depthstore.features.events.market import WindowMarket
from depthstore.features.events.settings import HORIZONS
from depthstore.features.events.summaries import BOOK_OUTCOMES, BOOK_SUMMARIES, FLOW_SUMMARIES
from depthstore.features.events.windows import EVENT_WINDOWS, update_windows
from depthstore.lake import TIME, Lake, Table
from depthstore.times import Month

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
    "A window that is left out at one horizon, and why: held_back, few_books_before or few_books_after.",
    pa.schema([(name, pa.string()) for name in ("window_id", "kind", "horizon", "reason")]),
    InstrumentMonth._fields,
)
TABLES = (SUMMARIES, OUTCOMES, EXCLUSIONS)


def stale_measures(inputs: WindowInputs) -> list[InstrumentMonth]:
    """Partitions that are missing or stale, or whose books or windows have left the lake."""
    lake, wanted = inputs.lake, {key: inputs.measures(key) for key in inputs.partitions}
    stored = {InstrumentMonth(*key) for table in TABLES for key in lake.files(table.name)}
    return sorted(
        key
        for key in stored | wanted.keys()
        if key not in wanted or not all(lake.is_current(table.name, key, wanted[key]) for table in TABLES)
    )


def update_measures(lake: Lake, wanted: Callable[[Month], bool]) -> int:
    """Bring the windows up to date, then the measures of the wanted months. Returns how many were stale."""
    update_windows(lake)
    inputs = WindowInputs(lake)
    stale = [key for key in stale_measures(inputs) if wanted(Month.parse(key.month))]
    staged = [
        [
            lake.stage(table, key, inputs.measures(key), rows)
            for table, rows in zip(TABLES, _measure(inputs, key), strict=True)
        ]
        for key in stale
        if key in inputs.partitions
    ]
    for position, table in enumerate(TABLES if stale else ()):
        lake.commit(table, [files[position] for files in staged], remove=set(stale) - set(inputs.partitions))
    return len(stale)


def _measure(inputs: WindowInputs, key: InstrumentMonth) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    windows = (
        inputs.lake.scan(EVENT_WINDOWS, [(key.month,)]).select("window_id", "kind", "window_at").collect()
    )
    times = windows["window_at"].dt.epoch("us").to_numpy()
    market = WindowMarket(inputs, key.venue, key.symbol, times, max(HORIZONS.values()))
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
