"""Markets whose truth is known, and how the study's verdicts and intervals fare on them. The benchmark uses it too.

Each seed is an instrument with a February of its own, which is the month judged. An interval is about the models
that were fitted, so all seeds of a run share their few days of January, and with them their first models.
A day has some short bursts of 100 ms books, at hours that are spread over it. Volatility and depth vary by day in
every market, and so does each market's own effect.
"""

from datetime import date, timedelta

import numpy as np
import polars as pl

from depthstore.features.arrays import TIME
from depthstore.lake import Day, Provenance
from depthstore.market.schemas import books_table
from depthstore.models.direction.tables import ARM
from depthstore.times import DAY, MILLISECOND, midnight
from tests.deriving import derive, give_verdicts
from tests.models.direction.markets import VENUE, configure

NULL_MARKETS = ("noise", "drift", "daily cycle", "trade echo")
MARKETS = (*NULL_MARKETS, "planted", "planted, not linear")
SETTINGS = {
    "smoothers": ["raw"],
    "horizons_ms": [500],
    "depths": [2],
    "histories": [1],
    "rows_a_month": 12_000,
    "rounds": 20,
}
INTERVALS = {"accuracy": "ci", "balanced_accuracy": "balanced_ci"} | {
    name: name
    for name in ("accuracy_gain", "log_loss_gain", "edge_bps", "markout_gross_bps", "passive_markout_bps")
}
BURSTS, BURST_BOOKS, LEVELS, TICK = 6, 280, 5, 0.1


def day_of_books(market, day, variation, rng):
    """`variation` scales how much the day differs from others: in its effect, its volatility and its depth."""
    effect, volatility, depth = variation * rng.normal(size=3)
    count, step = BURSTS * BURST_BOOKS, 100 * MILLISECOND
    starts = (np.arange(BURSTS) + rng.uniform(0.05, 0.9, BURSTS)) * DAY / BURSTS // step * step
    since = (starts[:, None] + np.arange(BURST_BOOKS) * step).ravel().astype(np.int64)
    ts = midnight(day) + since + rng.integers(20, 40, count) * MILLISECOND
    cycle = np.sin(2 * np.pi * since / DAY) * (market == "daily cycle")
    # The touch is drawn anew about once a second.
    sizes = rng.lognormal(0, 0.8, (count, LEVELS, 2))
    sizes[:, 0] = sizes[np.cumsum(rng.random(count) < 0.1), 0]
    imbalance = (sizes[:, 0, 0] - sizes[:, 0, 1]) / sizes[:, 0].sum(axis=1)
    lean = {
        "drift": np.full(count, 0.25 + 0.12 * effect),
        "planted": (0.6 + 0.2 * effect) * imbalance,
        "planted, not linear": (0.7 + 0.15 * effect) * np.sign(np.abs(imbalance) - 0.36),
    }.get(market, np.zeros(count))
    moves = rng.random(count) < 0.12 * np.exp(0.25 * volatility - 0.8 * cycle)
    moves = moves * np.where(rng.uniform(-1, 1, count) < lean, 1, -1) * rng.geometric(0.6, count)
    if market == "trade echo":
        # A trade has eaten most of one side, and the very next book shows its move. No order can get there first.
        eaten = np.flatnonzero((moves != 0) & (rng.random(count) < 0.7 + 0.15 * effect))
        sizes[eaten, 0, (moves[eaten] > 0).astype(int)] *= 0.01
    sizes *= np.exp(0.2 * depth + cycle)[:, None, None]
    bid, levels = 650_000 + np.cumsum(moves) - moves, {}
    for k in range(LEVELS):
        levels |= {f"bid_price_{k + 1}": (bid - k) * TICK, f"bid_size_{k + 1}": sizes[:, k, 0]}
        levels |= {f"ask_price_{k + 1}": (bid + 1 + k) * TICK, f"ask_size_{k + 1}": sizes[:, k, 1]}
    stamps = pl.DataFrame({"ts": ts, "available_at": ts + MILLISECOND}).cast(TIME)
    return stamps.hstack(pl.DataFrame(levels)).with_columns(
        sequence=pl.int_range(count),
        replayed=False,
        after_gap=False,
        **dict.fromkeys(("bid_levels", "ask_levels", "proven_levels", "source_depth"), LEVELS),
    )


def studied(folder, market, seeds, days=12, days_before=3, variation=1, **settings):
    """A lake with the study of each seed's February."""
    lake, table = configure(folder, **SETTINGS | settings), books_table(20)
    staged = []
    for seed in seeds:
        for number in range(-days_before, days):
            rng = np.random.default_rng(
                [seeds[0] if number < 0 else seed, MARKETS.index(market), number + 31]
            )
            day = Day(VENUE, f"SYNTHETIC{seed}", date(2025, 2, 1) + timedelta(number))
            rows = day_of_books(market, day.date, variation, rng)
            rows = rows.with_columns(
                pl.lit(None).alias(name) for name in table.schema.names if name not in rows
            )
            staged.append(
                lake.stage(table, day, Provenance("simulated", {"day": str(day), "tables": "books"}), rows)
            )
    lake.commit(table, staged)
    derive(give_verdicts(lake), "book_state")
    derive(lake, "direction_models", "direction_scores", among=lambda study: study[-1] == "2025-02")
    return lake.latest()


def verdicts(scores):
    """How many cells were judged, and the share with each verdict and with each plainer sign of one."""
    judged = scores.filter(pl.col("robust").is_not_null(), sample="all")
    return judged.select(
        pl.col("robust", "beats_logistic").mean(),
        (pl.col("markout_gross_bps_low", "log_loss_gain_low") > 0).mean().name.replace("_low$", " above 0"),
        cells=pl.len(),
    ).row(0, named=True)


def coverage(scores, market, *keys):
    """A row for each stated interval, and whether it `holds` the truth.

    That is zero for the edge in a null market, and otherwise the mean of the same cell over the other seeds.
    """
    cell, found = [*ARM, "test_set", *keys], []
    for name, start in INTERVALS.items():
        if f"{start}_low" in scores:
            rows = scores.drop_nulls(f"{start}_low")
            truth = (pl.col(name).sum().over(cell) - pl.col(name)) / (pl.len().over(cell) - 1)
            truth = pl.lit(0.0) if name == "edge_bps" and market in NULL_MARKETS else truth
            holds = truth.is_between(f"{start}_low", f"{start}_high")
            found.append(rows.select("symbol", "test_set", "interval_basis", score=pl.lit(name), holds=holds))
    return pl.concat(found)
