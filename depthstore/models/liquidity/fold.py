"""One walk-forward fold of one symbol and horizon: everything is fitted before the month that tests it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from depthstore.feature_store.training import splits
from depthstore.features.arrays import micros
from depthstore.models.liquidity import state
from depthstore.models.liquidity.estimators import Arrays, Frequencies
from depthstore.models.liquidity.layers import TRADE_DATA, Layer, ladder, with_clock
from depthstore.models.liquidity.settings import FitSettings
from depthstore.models.liquidity.state import DESCRIPTORS, POST_COLUMNS, STATES, state_names
from depthstore.times import Month, midnight

PROBABILITIES = [f"p_{name}" for name in STATES]
MONTH = pl.col("window_at").dt.truncate("1mo").alias("month")


@dataclass(frozen=True)
class LiquidityFold:
    """`windows` has a row for each usable window in order of time: its summaries, its outcome, and
    `closed_at`, when that outcome was known."""

    windows: pl.DataFrame
    month: Month
    settings: FitSettings

    @cached_property
    def _parts(self) -> dict[str, pl.DataFrame]:
        split = splits.Fold(midnight(self.month.first), midnight(self.month.shift(1).first))
        times, closed_at = micros(self.windows, "window_at"), micros(self.windows, "closed_at")
        train, test = split.rows(times, closed_at)
        return {
            "train": self.windows[train],
            "purged": self.windows[np.setdiff1d(np.flatnonzero(times < split.test_start), train)],
            # A test window that reaches the next month would let that month's data change this fold.
            "test": self.windows[test[closed_at[test] < split.test_end]],
        }

    @cached_property
    def cuts(self) -> np.ndarray:
        return state.fit_cuts(state.oriented(self._parts["train"]), self.settings.severe_quantile)

    @cached_property
    def train(self) -> pl.DataFrame:
        return self._with_states(self._parts["train"])

    @cached_property
    def test(self) -> pl.DataFrame:
        return self._with_states(self._parts["test"])

    @cached_property
    def shortfall(self) -> str | None:
        """Why the fold cannot be trained, or None if it can."""
        count, least = len(self._parts["train"]), self.settings.min_training_windows
        if count < least:
            return f"earlier months have {count} usable windows, and training needs {least}"
        if self.train["label"].n_unique() == 1:
            return f"every training window ends {STATES[self.train['label'][0]]}"
        return None

    @cached_property
    def layers(self) -> list[Layer]:
        """The layers that this fold has enough data to train."""
        return [] if self.shortfall else [each for each in self._ladder if not self._lacks(each)]

    @cached_property
    def _ladder(self) -> list[Layer]:
        return list(ladder(self.settings, self.windows.columns).values())

    def _lacks(self, layer: Layer) -> str | None:
        """Why a fold that can be trained does not have this layer."""
        count, least = len(layer.rows(self.train)), self.settings.min_training_windows
        what = "trade data" if layer.required == (TRADE_DATA,) else f"every input of {layer.name}"
        return (
            f"earlier months have {count} windows with {what}, and training needs {least}"
            if count < least
            else None
        )

    def fit(self, layer: Layer) -> Arrays:
        rows = layer.rows(self.train)
        if layer.last_month_only:
            rows = rows.filter(MONTH.eq(MONTH.max()))
        inputs, estimator = layer.matrix(rows), layer.estimator
        coding = estimator.coding(inputs)
        return coding | estimator.fit(estimator.encode(coding, inputs), rows["label"].to_numpy())

    def predictions(self, layer: Layer, fitted: Arrays) -> pl.DataFrame:
        rows = layer.rows(self.test)
        return rows.select(
            "window_id",
            "kind",
            "window_at",
            "cluster_at",
            state_names(rows["pre_state"].to_numpy()).alias("pre_state"),
            state_names(rows["label"].to_numpy()).alias("label"),
        ).with_columns(**predict(layer, fitted, rows), model=pl.lit(layer.name))

    def summary(self) -> pl.DataFrame:
        counts = {f"{name}_windows": len(rows) for name, rows in self._parts.items()}
        scored = [layer for layer in self._ladder if layer.baselines]
        missing = self.shortfall or "; ".join(dict.fromkeys(filter(None, map(self._lacks, scored)))) or None
        return pl.DataFrame(
            [counts | {"trained": not self.shortfall, "missing": missing}],
            schema_overrides={"missing": pl.String},
        )

    def cut_rows(self) -> pl.DataFrame:
        """Each cut in its descriptor's own unit, with the share of pre-windows that it flags."""
        cuts = pl.DataFrame({"descriptor": DESCRIPTORS, "cut": self.cuts * state.ORIENTATION})
        for column, rows in (("train_share", self.train), ("test_share", self.test)):
            shares = state.flags(state.oriented(rows), self.cuts).mean(axis=0) if len(rows) else None
            cuts = cuts.with_columns(pl.lit(shares, pl.Float64).alias(column))
        return cuts

    def transitions(self) -> pl.DataFrame:
        """The `state` model's counts and probabilities, and the counts of the test month."""
        table = Frequencies(self.settings.smoothing)
        trained, tested = (
            table.fit(rows.select("pre_state").to_numpy(), rows["label"].to_numpy())
            for rows in (self.train, self.test)
        )
        return pl.DataFrame(
            {
                "pre_state": np.repeat(STATES, 3),
                "post_state": np.tile(STATES, 3),
                "probability": table.predict(trained, np.arange(3)[:, None]).ravel(),
                "train_count": trained["counts"].ravel(),
                "test_count": tested["counts"].ravel(),
            }
        )

    def shares(self) -> pl.DataFrame:
        rows = [
            (sample, side, name, count, count / len(windows))
            for sample, windows in (("train", self.train), ("test", self.test))
            for side, column in (("pre", "pre_state"), ("post", "label"))
            if len(windows)
            for name, count in zip(STATES, np.bincount(windows[column], minlength=3).tolist(), strict=True)
        ]
        return pl.DataFrame(rows, ["sample", "side", "state", "n", "share"], orient="row")

    def _with_states(self, windows: pl.DataFrame) -> pl.DataFrame:
        return with_clock(windows).with_columns(
            pre_state=state.states(state.oriented(windows), self.cuts),
            label=state.states(state.oriented(windows, POST_COLUMNS), self.cuts),
        )


def predict(layer: Layer, fitted: Arrays, rows: pl.DataFrame) -> dict[str, np.ndarray]:
    """Predict the probability of each state, as the columns named in `PROBABILITIES`."""
    probabilities = layer.estimator.predict(fitted, layer.estimator.encode(fitted, layer.matrix(rows)))
    return dict(zip(PROBABILITIES, probabilities.T, strict=True))
