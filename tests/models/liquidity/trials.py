"""The study on many simulated markets whose truth is known.

A trial runs the product's own views, folds, shuffles and scores on frames, and leaves out only the lake. To save
time it has the main steps of the ladder alone, and shuffles a layer only if some interval of it is above zero:
otherwise it cannot be admitted.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from depthstore.features.arrays import TIME, micros
from depthstore.features.events.columns import CONTEXT
from depthstore.features.events.matching import match
from depthstore.features.events.settings import HORIZONS, EventSettings
from depthstore.features.library import windows as views
from depthstore.features.library.book_state import book_state
from depthstore.market.schemas import TRADES
from depthstore.models.evaluation.intervals import block_interval
from depthstore.models.evaluation.losses import joint_loss
from depthstore.models.liquidity import resampling
from depthstore.models.liquidity.fold import LiquidityFold, predict
from depthstore.models.liquidity.layers import CONTEXT_MODEL, Layer, ladder
from depthstore.models.liquidity.nulls import Null
from depthstore.models.liquidity.releases import release_inputs
from depthstore.models.liquidity.resampling import FEWEST_SHUFFLES
from depthstore.models.liquidity.scores import ALL, HEADLINE, score
from depthstore.models.liquidity.settings import LiquiditySettings
from depthstore.models.liquidity.state import state_names
from depthstore.models.liquidity.tables import NULLS
from depthstore.simulate import MinuteMarket
from depthstore.simulate.releases import true_releases
from depthstore.simulate.ticks import taker_side
from depthstore.times import DAY, MILLISECOND, MINUTE, Month, midnight

SYMBOL = "SYNTHETICBTC"
_CELL = ("panel", "regime", "model")
SETTINGS = LiquiditySettings(shuffles=FEWEST_SHUFFLES)

NOISE = MinuteMarket(symbols=(SYMBOL,), months=4, trades_a_minute=2, releases_a_month=250)
DRIFT = {"price_drift": 0.15, "spread_ticks": 0.1}
CYCLE = {"daily_cycle": 2.0}
ECHO = {"persistence": 0.9, "trade_echo": 1.0, "trades_a_minute": 12}
WANDERING = DRIFT | {"daily_cycle": 0.7, "depth_drift": 0.5}
PLANTED = {
    "persistence": 0.95,
    "nonlinear_effect": 0.6,
    "flow_effects": {SYMBOL: 0.8},
    "release_effect": 1.2,
}


class Trial:
    """One market with one seed. Every seed has the same calendar, so that one's windows can stand in for another's.

    Even seeds are scored at five minutes and odd seeds at one, since a seed's two horizons say much the same.
    """

    def __init__(self, market: MinuteMarket, seed: int, settings: LiquiditySettings = SETTINGS) -> None:
        first, *later = sorted(set(map(Month.of, market.dates)))
        self.horizon, self._settings, self._layers = ("5m", "1m")[seed % 2], settings, _main_steps(settings)
        self._market = replace(market, month_seeds={str(month): seed for month in (first, *later)})
        self.seed = seed
        self.windows = _windows(self._market, true_releases(market)).with_columns(sample=pl.lit(str(seed)))
        self._folds = [
            LiquidityFold(self.windows.filter(horizon=self.horizon), month, settings) for month in later
        ]
        with threadpool_limits(1):
            self._fitted = [
                {name: fold.fit(each) for name, each in self._layers.items()} for fold in self._folds
            ]

    @cached_property
    def cells(self) -> pl.DataFrame:
        with threadpool_limits(1):
            return self._scores()

    def other_events(self) -> pl.DataFrame:
        """The events of a much fuller calendar in the same market, each moved a little from the usual slots.

        They are dealt at random into samples of about the usual size.
        """
        releases, rng = true_releases(replace(self._market, releases_a_month=4_000)), np.random.default_rng(0)
        moves = pl.Series(rng.integers(-15, 15, len(releases)))
        moved = releases.with_columns(pl.col("time") + pl.duration(minutes=moves)).sort("time")
        events = _windows(self._market, moved).filter(kind="event")
        _, cluster = np.unique(micros(events, "cluster_at"), return_inverse=True)
        samples = rng.integers(12, size=cluster.max() + 1)[cluster]
        return events.with_columns(sample=pl.format(f"{self.seed}/{{}}", pl.Series(samples)))

    def gains(self, fresh: pl.DataFrame) -> pl.DataFrame:
        """What each step of its fitted models gains on each of these windows, which are of the same months."""
        fresh, rows = fresh.filter(horizon=self.horizon), []
        for fold, fitted in zip(self._folds, self._fitted, strict=True):
            earlier = fold.windows.filter(pl.col("month") < str(fold.month))
            test = replace(fold, windows=pl.concat([earlier, fresh.filter(month=str(fold.month))])).test
            losses, regimes = {}, state_names(test["pre_state"].to_numpy())
            for name, layer in self._layers.items():
                probabilities = np.column_stack(list(predict(layer, fitted[name], test).values()))
                losses[name] = joint_loss(probabilities, test["label"].to_numpy())
            about = test.select(
                "sample",
                "kind",
                cluster=pl.col("cluster_at").dt.epoch(),
                day=pl.col("window_at").dt.epoch("d"),
                month=fold.month.first.toordinal(),
                regime=regimes,
            )
            for model, baseline in HEADLINE:
                below, above = (losses[self._layers[name].counterpart] for name in (baseline, model))
                gains = {"gain": losses[baseline] - losses[model], "context_gain": below - above}
                rows.append(about.with_columns(model=pl.lit(model), **gains))
        return pl.concat(rows)

    def _scores(self) -> pl.DataFrame:
        predictions = pl.concat(
            self._as_stored(fold, fold.predictions(layer, fitted[name]))
            for fold, fitted in zip(self._folds, self._fitted, strict=True)
            for name, layer in self._layers.items()
        )
        unshuffled = {name: replace(layer, blocks=()) for name, layer in self._layers.items()}
        found = score(
            predictions, pl.DataFrame(NULLS.full_schema.empty_table()), unshuffled, self._settings
        ).cells
        if hopeful := {name: self._layers[name] for name in found.filter(pl.col("ci_low") > 0)["model"]}:
            nulls = pl.concat(self._null(fold, layer) for layer in hopeful.values() for fold in self._folds)
            found = score(predictions, nulls, unshuffled | hopeful, self._settings).cells
        return found.with_columns(pl.col("robust", "admitted").fill_null(False))

    def _null(self, fold: LiquidityFold, layer: Layer) -> pl.DataFrame:
        null = Null(fold, layer, layer.blocks[0], SYMBOL)
        return self._as_stored(fold, null.rows(list(map(null.losses, range(self._settings.shuffles)))))

    def _as_stored(self, fold: LiquidityFold, rows: pl.DataFrame) -> pl.DataFrame:
        """The one symbol is its own pool, so that its cells are scored once."""
        keys = {"venue": "simulated", "symbol": ALL, "horizon": self.horizon, "fold": str(fold.month)}
        return rows.with_columns(**{name: pl.lit(value) for name, value in keys.items()})


def _main_steps(settings: LiquiditySettings) -> dict[str, Layer]:
    """Each with one baseline and one null, and the models that they are compared with."""
    layers = ladder(settings)
    steps = {
        name: replace(layers[name], baselines=(baseline,), blocks=layers[name].blocks[:1])
        for name, baseline in HEADLINE
    }
    return steps | {
        name: layers[name]
        for name in ("marginal", CONTEXT_MODEL, *(each.counterpart for each in steps.values()))
    }


def intervals(trials: list[Trial], drifting: bool = False) -> pl.DataFrame:
    """The study's intervals for each trial's models on many samples of test windows, with the true gains.

    A trial's own windows are one sample, and those of the other seeds are more. Where a level drifts, the other
    seeds are other markets, so the samples are other events of the same seed. The truth is the gain on all samples
    but the one judged. `market_gain` is that of the other trials' models: the gain in other months like these.
    """
    everything = pl.concat(each.windows for each in trials)
    cells = pl.concat(
        _sample_intervals(one, pl.concat([one.windows, one.other_events()]), ["events"])
        if drifting
        else _sample_intervals(one, everything, ["events", ALL])
        for one in trials
    )
    return cells.with_columns(market_gain=_of_others("true_gain", pl.len(), "seed", "horizon", *_CELL))


def _sample_intervals(trial: Trial, windows: pl.DataFrame, panels: list[str]) -> pl.DataFrame:
    """Cells of one earlier state are judged on the trial's own windows alone, to save time."""
    gains, own = trial.gains(windows), pl.col("sample") == str(trial.seed)
    rows = pl.concat(
        (gains if panel == ALL else gains.filter(kind="event")).with_columns(panel=pl.lit(panel))
        for panel in panels
    )
    whole = rows.with_columns(regime=pl.lit(ALL))
    sums = pl.concat([rows, whole]).group_by("sample", *_CELL).agg(pl.col("^.*gain$").sum(), n=pl.len())
    truths = {
        f"true_{name}": _of_others(name, pl.col("n").sum(), "sample", *_CELL)
        for name in ("gain", "context_gain")
    }
    judged = pl.concat([whole, rows.filter(own)]).partition_by("sample", *_CELL, as_dict=True)
    found = pl.DataFrame(
        dict(zip(("sample", *_CELL), key, strict=True)) | _intervals(judged[key]) for key in sorted(judged)
    )
    found = found.join(sums.select("sample", *_CELL, **truths), on=["sample", *_CELL])
    return found.with_columns(own=own, seed=trial.seed, horizon=pl.lit(trial.horizon))


def _of_others(name: str, count: pl.Expr, unit: str, *cell: str) -> pl.Expr:
    """The mean of a column over a cell, without the row's own `unit`."""
    total = pl.col(name).sum()
    return (total.over(cell) - total.over(*cell, unit)) / (count.over(cell) - count.over(*cell, unit))


def _intervals(rows: pl.DataFrame) -> dict[str, float | None]:
    gain, context_gain, cluster, day, month = (
        rows[name].to_numpy() for name in ("gain", "context_gain", "cluster", "day", "month")
    )
    found = {
        "ci": resampling.interval(gain, cluster, SETTINGS),
        "context_ci": block_interval(context_gain, day, SETTINGS.interval),
        "month_ci": block_interval(gain, month, SETTINGS.interval),
    }
    return {f"{name}_{end}": at for name, ends in found.items() for end, at in ends._asdict().items()}


HOLDS = {
    "ci": pl.col("true_gain").is_between("ci_low", "ci_high"),
    "context_ci": pl.col("true_context_gain").is_between("context_ci_low", "context_ci_high"),
    "month_ci": pl.col("true_gain").is_between("month_ci_low", "month_ci_high"),
    "month_ci of the market's gain": pl.col("market_gain").is_between("month_ci_low", "month_ci_high"),
}
"""For a row of `intervals`, whether each holds its truth."""


def _windows(market: MinuteMarket, releases: pl.DataFrame) -> pl.DataFrame:
    """A row for each window and horizon, as `Fold` takes them."""
    days, start, end = (
        list(market.true_days(SYMBOL)),
        midnight(market.dates[0]),
        midnight(market.dates[-1]) + DAY,
    )
    stamps = {"ts": pl.col("ts").cast(TIME), "available_at": (pl.col("ts") + MILLISECOND).cast(TIME)}
    books = pl.concat(day.books for day in days).with_columns(
        **stamps, sequence=0, proven_levels=20, source_depth=20, after_gap=False
    )
    trades = pl.concat(day.trades for day in days).with_columns(
        taker_side(), **stamps, size_unit=pl.lit("base")
    )
    unfilled = pl.DataFrame(TRADES.schema.empty_table()).drop(trades.columns, strict=False)
    trades = pl.concat([trades, unfilled], how="diagonal")
    whole = pl.DataFrame({"start_at": [start], "end_at": [end]}).cast(TIME)
    releases = releases.rename({"time": "release_at"})
    releases = releases.with_columns(timed=True, known_at=pl.col("release_at") - pl.duration(days=1))
    windows = match(releases, whole.with_columns(high_only=False), EventSettings()).windows
    windows = windows.hstack(
        release_inputs(releases, micros(windows, "window_at"), EventSettings(), SETTINGS)
    )

    times, states = np.unique(micros(windows, "window_at")), book_state.function(books, whole)
    summaries = views.window_summaries.function(states, whole, trades, whole, np.arange(start, end, MINUTE))
    levels = summaries.select("available_at", *{summary for summary, _ in CONTEXT.values()})
    before = views.window_context.function(levels, times).join(summaries, on="available_at")
    after = pl.concat(
        view.function(states, whole, times).select(
            pl.col("^post_.*$"),
            window_at="ts",
            closed_at=pl.col("ts") + pl.duration(minutes=HORIZONS[horizon]),
            horizon=pl.lit(horizon),
        )
        for horizon, view in (("1m", views.window_outcomes_1m), ("5m", views.window_outcomes_5m))
    )
    return (
        windows.join(before, left_on="window_at", right_on="available_at")
        .join(after, on="window_at")
        .drop_nulls(["depth_5m", "post_depth"])
        .sort("window_at", "window_id")
    )
