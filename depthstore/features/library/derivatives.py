"""Funding, open interest and liquidations."""

import numpy as np
import polars as pl

from depthstore.features import trades
from depthstore.features.arrays import micros, null_unless, rows_at, timeline_of
from depthstore.features.declare import feature_view
from depthstore.features.view import Span
from depthstore.market import series_ages
from depthstore.market.timeline import NEVER
from depthstore.times import HOUR, MINUTE, SECOND

_FUNDING_ROWS_FOR = series_ages.LONGEST_INTERVAL + HOUR
"""Null rows follow the last good one for long enough that no read reaches back to it."""
_OLDEST_INTEREST = 2 * HOUR
_CHANGES = {"5m": 5 * MINUTE, "1h": HOUR}


@feature_view(
    version=1,
    inputs={"series.funding": [*series_ages.FUNDING_COLUMNS, "funding_at", "mark_price", "index_price"]},
    lookback="17h",
    cadence="1m",
    per_second={"seconds_to_funding": -1},
    handles_gaps=True,
)
def funding(funding: pl.DataFrame, span: Span) -> pl.DataFrame:
    """A perpetual's funding, on each minute and whenever a settlement happens or becomes known.

    Rates are fractions of the position for one interval, and longs pay when they are positive.

    - `settled_rate`: of the last settlement. Null from a minute after the next one was due, and where the lake has
      only predictions.
    - `predicted_rate`: the venue's latest figure for the next settlement. Null once its feed falls silent, and where
      the lake has only settlements.
    - `seconds_to_funding`: until that settlement, counted on to the time asked for. With no prediction, it goes by the
      last settlement's interval.
    - `premium`: mark price / index price - 1.
    """
    times = {name: micros(funding, name) for name in ("ts", "available_at", "funding_at")}
    columns = {each.name: each.to_numpy() for each in funding.drop(*times)} | times
    settlements, predictions = series_ages.settlements(columns), series_ages.predictions(columns)
    known_at, due = times["available_at"], times["funding_at"].copy()
    interval = series_ages.intervals(columns, settlements.rows)
    pure = np.isnan(columns["predicted_rate"][settlements.rows])
    counted = pure & (interval > 0) & (due[settlements.rows] < NEVER)
    due[settlements.rows[pure & ~counted]] = NEVER
    due[settlements.rows[counted]] += interval[counted]

    moves = predictions.times[np.diff(due[predictions.rows], prepend=NEVER) != 0]
    coming = due[(known_at < due) & (due <= known_at + _FUNDING_ROWS_FOR)]
    at = np.unique(np.concatenate([span.grid(MINUTE), settlements.times[pure], moves, coming]))
    at = at[np.searchsorted(known_at, at, "right") > np.searchsorted(known_at, at - _FUNDING_ROWS_FOR)]

    due = np.append(due, NEVER)
    settled, predicted = settlements.last_good(at), predictions.last_good(at)
    ahead = np.where(due[predicted] > at, predicted, -1)
    next_at = np.where(due[ahead] < NEVER, due[ahead], due[settled])
    return rows_at(
        at,
        {
            "settled_rate": _taken(columns["settled_rate"], settled),
            "predicted_rate": _taken(columns["predicted_rate"], ahead),
            "seconds_to_funding": np.where(
                (at < next_at) & (next_at < NEVER), (next_at - at) / SECOND, np.nan
            ),
            "premium": _taken((funding["mark_price"] / funding["index_price"] - 1).to_numpy(), predicted),
        },
    )


@feature_view(
    version=1,
    inputs={"series.open_interest": ["open_interest", "size_unit"], "series.open_interest.coverage": None},
    lookback="3h",
    cadence="1m",
    handles_gaps=True,
)
def open_interest(
    open_interest: pl.DataFrame, open_interest_coverage: pl.DataFrame, span: Span
) -> pl.DataFrame:
    """Open interest and its changes, on each minute, in the series' `size_unit`.

    A change is null if data was lost within its window, or if the source is too slow to measure it: its two figures
    must lie a window apart, give or take half. A figure of zero, or one over two hours old, counts as missing.

    - `open_interest`: the latest figure.
    - `change_5m`, `change_1h`: that less the latest figure of so long before.
    - `log_change_5m`, `log_change_1h`: ln(the one / the other).
    """
    timeline, known_at = timeline_of(open_interest_coverage), np.append(micros(open_interest), 0)
    figures, units = open_interest["open_interest"].to_numpy(), open_interest["size_unit"]
    figures, unit = np.where(figures > 0, figures, np.nan), np.append(units.rank("dense").to_numpy(), 0)

    def latest(times: np.ndarray) -> np.ndarray:
        rows = timeline.last_good(known_at[:-1], times)
        return np.where(times - known_at[rows] <= _OLDEST_INTEREST, rows, -1)

    at = span.grid(MINUTE)
    at = at[timeline.covered(at - MINUTE, at + 1) > 0]
    now = latest(at)
    columns = {"open_interest": (level := _taken(figures, now))}
    for name, width in _CHANGES.items():
        then = latest(at - width)
        is_measured = (abs(known_at[now] - known_at[then] - width) <= width // 2) & (unit[now] == unit[then])
        earlier = _taken(figures, np.where(is_measured & timeline.unbroken(at - width, at), then, -1))
        columns |= {f"change_{name}": level - earlier, f"log_change_{name}": np.log(level / earlier)}
    return rows_at(at, columns)


@feature_view(
    version=1,
    inputs={"series.liquidations": trades.COLUMNS, "series.liquidations.coverage": None},
    lookback="1m",
    cadence="1m",
    handles_gaps=True,
)
def liquidation_flow(
    liquidations: pl.DataFrame, liquidations_coverage: pl.DataFrame, span: Span
) -> pl.DataFrame:
    """Forced orders over the minute before each row, in the series' `size_unit`.

    A quiet minute is zero. One that lost data is null, or has no row if it lost all. Binance publishes at most one
    order for each symbol and second, so there these are lower bounds.

    - `liquidation_count`: the forced orders.
    - `longs_liquidated`, `shorts_liquidated`: the size of forced sells, and of forced buys.
    - `signed_liquidations`: forced buys less forced sells. These three are null if an order's side is unknown.
    - `liquidation_turnover`: price x size in the quote currency, or the size itself where that counts quote or
      contracts.
    """
    ends, whole = timeline_of(liquidations_coverage).windows(span.grid(MINUTE), MINUTE)
    flow = trades.flow_before(liquidations, ends, MINUTE)
    columns = {
        "liquidation_count": flow["trade_count"],
        "longs_liquidated": (flow["volume"] - flow["signed_volume"]) / 2,
        "shorts_liquidated": (flow["volume"] + flow["signed_volume"]) / 2,
        "signed_liquidations": flow["signed_volume"],
        "liquidation_turnover": flow["turnover"],
    }
    return null_unless(rows_at(ends, columns), whole)


def _taken(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """NaN where the row is -1."""
    return np.asarray(np.append(values, np.nan)[rows])
