"""The study on many simulated markets whose truth is known.

A trial runs the product's own views, folds, shuffles and scores on frames, and leaves out only the lake. To save
time it has the main steps of the ladder alone, and shuffles a layer only if some interval of it is above zero:
otherwise it cannot be admitted.
"""

from dataclasses import replace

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
from depthstore.models.evaluation.losses import joint_loss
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
        self.windows = _windows(self._market, true_releases(market))
        self._folds = [
            LiquidityFold(self.windows.filter(horizon=self.horizon), month, settings) for month in later
        ]
        with threadpool_limits(1):
            self._fitted = [
                {name: fold.fit(each) for name, each in self._layers.items()} for fold in self._folds
            ]
            self.cells = self._scores()

    def other_events(self) -> pl.DataFrame:
        """The windows of a much fuller calendar in the same market, each moved a little from the usual slots."""
        releases = true_releases(replace(self._market, releases_a_month=4_000))
        moves = pl.Series(np.random.default_rng(0).integers(-15, 15, len(releases)))
        moved = releases.with_columns(pl.col("time") + pl.duration(minutes=moves)).sort("time")
        return _windows(self._market, moved).filter(kind="event")

    def true_gains(self, fresh: pl.DataFrame) -> pl.DataFrame:
        """Its cells, with the gains that its fitted models have on fresh windows of the same months."""
        fresh, rows = fresh.filter(horizon=self.horizon), []
        for fold, fitted in zip(self._folds, self._fitted, strict=True):
            earlier = fold.windows.filter(pl.col("month") < str(fold.month))
            test = replace(fold, windows=pl.concat([earlier, fresh.filter(month=str(fold.month))])).test
            losses, regimes = {}, state_names(test["pre_state"].to_numpy())
            for name, layer in self._layers.items():
                probabilities = np.column_stack(list(predict(layer, fitted[name], test).values()))
                losses[name] = joint_loss(probabilities, test["label"].to_numpy())
            for model, baseline in HEADLINE:
                below, above = (losses[self._layers[name].counterpart] for name in (baseline, model))
                gains = {"true_gain": losses[baseline] - losses[model], "true_context_gain": below - above}
                rows.append(test.select("kind", regime=regimes, model=pl.lit(model), **gains))
        each = pl.concat(rows).with_columns(panel=pl.lit(ALL))
        each = pl.concat([each, each.filter(kind="event").with_columns(panel=pl.lit("events"))])
        each = pl.concat([each, each.with_columns(regime=pl.lit(ALL))])
        cell = ["panel", "regime", "model"]
        return self.cells.join(each.group_by(cell).agg(pl.col("^true_.*$").mean()), on=cell)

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


def covered(trials: list[Trial], drifting: bool = False) -> pl.DataFrame:
    """For each cell of each trial, whether each of its intervals holds the true gain.

    That is the gain on the other seeds. Where a level drifts those are other markets, so it is the gain on other
    events of the same seed.
    """
    if drifting:
        cells = pl.concat(one.true_gains(one.other_events()) for one in trials).filter(panel="events")
    else:
        cells = pl.concat(
            one.true_gains(pl.concat(each.windows for each in trials if each is not one)) for one in trials
        )
    truths = {"ci": "true_gain", "month_ci": "true_gain", "context_ci": "true_context_gain"}
    return cells.select(
        "model",
        "regime",
        **{name: pl.col(truth).is_between(f"{name}_low", f"{name}_high") for name, truth in truths.items()},
    )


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
