"""The ladder: each model, its inputs, and the layers that it must beat."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from depthstore.errors import DepthstoreError
from depthstore.features.events.summaries import BOOK_SUMMARIES, FLOW_SUMMARIES
from depthstore.models.liquidity.estimators import (
    Boosted,
    Estimator,
    Frequencies,
    Logit,
    Terciles,
    UserClassifier,
)
from depthstore.models.liquidity.settings import FitSettings
from depthstore.models.liquidity.state import DESCRIPTORS, PRE_COLUMNS

BOOK, FLOW = tuple(BOOK_SUMMARIES), tuple(FLOW_SUMMARIES)
_INPUTS = {"book": BOOK, "flow": FLOW, "book+flow": BOOK + FLOW}
HAS_TRADES = pl.col("signed_volume_5m").is_not_null()


@dataclass(frozen=True)
class Layer:
    """No input comes from the calendar: a model never knows which release a window is, or that it is one."""

    name: str
    estimator: Estimator
    inputs: tuple[str, ...] = ()
    baselines: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    """The inputs that its null shuffles."""
    blocks: tuple[str, ...] = ()
    """For each of its nulls, the finest grouping that rows are shuffled within: `month`, `state` or `hour`."""
    needs_trades: bool = False
    last_month_only: bool = False

    def rows(self, windows: pl.DataFrame) -> pl.DataFrame:
        return windows.filter(HAS_TRADES) if self.needs_trades else windows

    def matrix(self, windows: pl.DataFrame) -> np.ndarray:
        """Where nothing traded, imbalances, VWAP and return are undefined, and enter as zero."""
        if not self.inputs:
            return np.empty((len(windows), 0))
        return windows.select(pl.col(self.inputs).cast(pl.Float64).fill_null(0.0)).to_numpy(order="c")


def ladder(settings: FitSettings) -> dict[str, Layer]:
    counts, tree = Frequencies(settings.smoothing), Boosted(settings.tree)
    layers = {
        "marginal": Layer("marginal", counts),
        "recent_marginal": Layer("recent_marginal", counts, last_month_only=True),
    }

    def single(name: str, estimator: Estimator, column: str, *baselines: str) -> None:
        layers[name] = Layer(name, estimator, (column,), baselines, (column,), ("month",))

    def above(baseline: str, name: str, estimator: Estimator, inputs: tuple[str, ...]) -> None:
        below = layers[baseline]
        added = tuple(column for column in inputs if column not in below.inputs) or inputs
        blocks = ("state", "hour") if added == FLOW else ("state",)
        needs_trades = below.needs_trades or FLOW[0] in inputs
        layers[name] = Layer(name, estimator, inputs, (baseline,), added, blocks, needs_trades)

    for name, column in (("volatility", "volatility_bps_5m"), *zip(DESCRIPTORS, PRE_COLUMNS, strict=True)):
        single(name, Terciles(settings.smoothing), column, "marginal")
    single("state", counts, "pre_state", "marginal", "recent_marginal", "volatility")
    above("state", "multinomial_logit", Logit(ordered=False, l2=settings.logit_l2), BOOK)
    above("state", "ordered_logit", Logit(ordered=True, l2=settings.logit_l2), BOOK)
    above("state", "tree", tree, BOOK)
    above("tree", "tree_flow", tree, BOOK + FLOW)
    # Flow replaces the book's inputs here and does not add to them, so the stricter hourly null does not apply.
    layers["flow_only"] = Layer("flow_only", tree, FLOW, ("tree",), FLOW, ("state",), needs_trades=True)
    for name, layer in settings.layers.items():
        if name in layers:
            raise DepthstoreError(f"liquidity.layers.{name}: that is a built-in model. Choose another name.")
        if layer.baseline not in layers:
            raise DepthstoreError(
                f"liquidity.layers.{name}.baseline must be one of {', '.join(layers)}; got {layer.baseline!r}."
            )
        above(layer.baseline, name, UserClassifier(name, layer, settings.seed), _INPUTS[layer.inputs])
    return layers
