"""The spans of a day in which trades were lost, or may have been. Liquidations go by the same rules."""

from itertools import repeat
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from depthstore.lake import TIME, Day, Lake, Provenance, Stored, Table
from depthstore.market.companions import companion
from depthstore.market.lookup import micros
from depthstore.market.timeline import NO_SPANS, SHORTEST_MAX_AGE, in_gap
from depthstore.market.venues import Venues
from depthstore.times import DAY, MILLISECOND, midnight

TRADE_GAPS = Table(
    "trade_gaps",
    "A half-open span of a day in which trades were lost, or may have been. Windows that touch it are null.",
    pa.schema([("start_at", TIME), ("end_at", TIME), ("cause", pa.string()), ("missing_ids", pa.int64())]),
)
SKIPPED_IDS, BOOK_GAP, SILENCE, NO_DATA = "skipped_ids", "book_gap", "silence", "no_data"
FAULTS = (SKIPPED_IDS, BOOK_GAP)
"""The causes that prove a loss."""
LOST_FRAMES = ("sequence_break", "missed_messages", "checksum_mismatch")
TICK = 100 * MILLISECOND
"""The fills of one order come together, and count once in the pace."""
PACE_TICKS, _PATIENCE = 256, 20


class TradeRun(NamedTuple):
    times: np.ndarray
    ids: np.ndarray | None
    aggregated: bool


def skipped_ids_allowed(lake: Lake, day: Day, table: str) -> int | None:
    """None where ids need not run on. No id of an aggregate may be missing, whatever this says."""
    return Venues.of(lake).facts(day).skipped_trade_ids if table == "trades" else None


def provenance(lake: Lake, day: Day, table: str = "trades") -> Provenance:
    """A gap across midnight shows only in the next day's first trade."""
    inputs = {"skipped ids allowed": str(skipped_ids_allowed(lake, day, table))}
    for near in (day.shifted(-1), day, day.shifted(1)):
        if trades := lake.files(table).get(near):
            inputs[f"{table} {near.date}"] = trades.fingerprint
            if (gaps := lake.files("gaps").get(near)) and gaps.rows:
                inputs[f"gaps {near.date}"] = gaps.fingerprint
    return Provenance("trade_gaps@1", inputs)


def find_gaps(lake: Lake, day: Day, table: str = "trades") -> pa.Table:
    start, allowed = midnight(day.date), skipped_ids_allowed(lake, day, table)
    parts = [
        _read(lake, stored, groups, with_ids=allowed is not None)
        for by, groups in ((-1, slice(-2, None)), (0, slice(None)), (1, slice(1)))
        if (stored := lake.files(table).get(day.shifted(by))) and stored.rows
    ]
    rows = gaps_in(parts, _lost_frames(lake, day, table), allowed, start, start + DAY)
    return pa.Table.from_pylist(
        [dict(zip(TRADE_GAPS.schema.names, row, strict=True)) for row in rows], TRADE_GAPS.schema
    )


def gaps_in(
    parts: list[TradeRun], lost_frames: np.ndarray, allowed: int | None, start: int, end: int
) -> list[tuple[int, int, str, int | None]]:
    """Rows of `trade_gaps` from `start` to `end`. `allowed` ids of single trades in a row may be missing."""
    times = np.concatenate([np.empty(0, np.int64), *(part.times for part in parts)])
    explained = np.zeros(len(times), np.bool_)
    found: list[tuple[str, int, int, int | None]] = [(NO_DATA, start, times[:1].min(initial=end), None)]
    first = 0
    for run in _runs(parts):
        own = slice(first, first := first + len(run.times))
        if run.ids is None:
            edges = run.times[0] // DAY * DAY, run.times[-1] // DAY * DAY + DAY
            found += [(BOOK_GAP, a, b + 1, None) for a, b in lost_frames.clip(*edges) if a < b]
            continue
        order = np.argsort(run.ids, kind="stable")
        skipped, at = np.diff(run.ids[order]) - 1, run.times[order]
        skips = np.flatnonzero(skipped > 0)
        lower, upper = np.sort([at[skips], at[skips + 1]], axis=0)
        lost = (skipped[skips] > (0 if run.aggregated else allowed or 0)) | in_gap(lost_frames, upper, lower)
        found += zip(repeat(SKIPPED_IDS), lower[lost], upper[lost] + 1, skipped[skips][lost].tolist())
        explained[own] = in_gap(np.column_stack([lower, upper])[lost], run.times + 1, run.times)
        explained[own][:-1] |= np.diff(np.maximum.accumulate(run.ids)) <= 1
    # A silence that ids do not explain is lost from the moment that it outlasts the trailing pace.
    following = np.append(times[1:], end + DAY)
    doubtful = np.flatnonzero((following - times > SHORTEST_MAX_AGE) & ~explained)
    for i, patience in zip(doubtful, _patience(times, doubtful), strict=True):
        found.append((SILENCE if i + 1 < len(times) else NO_DATA, times[i] + patience, following[i], None))
    clipped = ((max(int(a), start), min(int(b), end), cause, ids) for cause, a, b, ids in found)
    return sorted((row for row in clipped if row[0] < row[1]), key=lambda row: row[:3])


def _patience(times: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """How long a silence after each of these trades is taken to be real: 20 times the mean of the last steps."""
    ticks = times[np.diff(times // TICK, prepend=-1) > 0]
    last = np.searchsorted(ticks, times[rows], "right") - 1
    first = (last - PACE_TICKS).clip(0)
    return np.asarray(
        (_PATIENCE * (ticks[last] - ticks[first]) // (last - first).clip(1)).clip(SHORTEST_MAX_AGE, DAY)
    )


def _read(lake: Lake, stored: Stored, groups: slice, with_ids: bool) -> TradeRun:
    file, times, ids, aggregated = lake.parquet(stored), [], [], False
    for group in range(file.num_row_groups)[groups]:
        rows = file.read_row_group(group, ["available_at", *["aggregated", "trade_id"] * with_ids])
        times.append(micros(rows["available_at"]))
        aggregated = with_ids and rows["aggregated"][0].as_py()
        if with_ids := with_ids and (whole := whole_ids(rows["trade_id"])) is not None:
            ids.append(whole)
    return TradeRun(np.concatenate(times), np.concatenate(ids) if with_ids else None, aggregated)


def whole_ids(trade_ids: pa.ChunkedArray) -> np.ndarray | None:
    """None unless every one is a whole number."""
    if pc.all(pc.ascii_is_decimal(trade_ids), skip_nulls=False).as_py() is not True:
        return None
    try:
        return np.asarray(trade_ids.cast(pa.int64()).to_numpy())
    except pa.ArrowInvalid:
        return None


def _runs(parts: list[TradeRun]) -> list[TradeRun]:
    """Join the days whose ids count the same thing. Those of aggregates and of single trades are unrelated."""
    runs: list[TradeRun] = []
    for part in parts:
        if (
            runs
            and (ids := runs[-1].ids) is not None
            and part.ids is not None
            and runs[-1].aggregated == part.aggregated
        ):
            last = runs.pop()
            part = part._replace(times=np.append(last.times, part.times), ids=np.append(ids, part.ids))
        runs.append(part)
    return runs


def _lost_frames(lake: Lake, day: Day, table: str) -> np.ndarray:
    """The spans in which a recording that has both books and trades is known to have dropped messages."""
    spans = [NO_SPANS]
    for near in (day.shifted(-1), day, day.shifted(1)):
        trades, gaps = lake.files(table).get(near), lake.files("gaps").get(near)
        if trades and gaps and gaps.rows and (gaps := companion(lake, "gaps", near)):
            shared = lake.provenance(trades).inputs.keys() & lake.provenance(gaps).inputs.keys()
            rows = lake.parquet(gaps).read()
            rows = rows.filter(pc.is_in(rows["cause"], pa.array(LOST_FRAMES)))
            if any(name.startswith("source ") for name in shared):
                spans.append(np.column_stack([micros(rows["start_at"]), micros(rows["detected_at"])]))
    return np.concatenate(spans)
