"""The ladder: each model, its inputs, and the layers that it must beat."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from depthstore.errors import DepthstoreError
from depthstore.features.events.columns import BOOK_SUMMARIES, CONTEXT, FLOW_SUMMARIES
from depthstore.models.liquidity.estimators import (
    BestTerciles,
    Boosted,
    Estimator,
    Frequencies,
    Logit,
    Terciles,
    UserClassifier,
)
from depthstore.models.liquidity.releases import release_columns
from depthstore.models.liquidity.settings import FitSettings
from depthstore.models.liquidity.state import DESCRIPTORS, PRE_COLUMNS
from depthstore.times import DAY, MINUTE

BOOK, FLOW = BOOK_SUMMARIES, FLOW_SUMMARIES
TRADE_DATA = "signed_volume_5m"
"""It is null exactly where a window has no trade data."""
CONTEXT_MODEL = "context"
_CONTEXT = ("last_mid", "minute_of_day", "weekday", *CONTEXT)


@dataclass(frozen=True)
class Layer:
    name: str
    estimator: Estimator
    inputs: tuple[str, ...] = ()
    baselines: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    """The inputs that its null shuffles."""
    blocks: tuple[str, ...] = ()
    """For each of its nulls, the finest grouping that rows are shuffled within: `month`, `state` or `hour`."""
    required: tuple[str, ...] = ()
    """It leaves out the windows in which any of these is null."""
    counterpart: str | None = CONTEXT_MODEL
    """The model that has the context as well as its inputs. None for such a model itself."""
    last_month_only: bool = False

    @property
    def is_stored(self) -> bool:
        return self.counterpart is not None and not isinstance(self.estimator, UserClassifier)

    def rows(self, windows: pl.DataFrame) -> pl.DataFrame:
        return windows.drop_nulls(self.required) if self.required else windows

    def matrix(self, windows: pl.DataFrame) -> np.ndarray:
        """Where nothing traded, imbalances, VWAP and return are undefined, and enter as zero. So does lost context."""
        if not self.inputs:
            return np.empty((len(windows), 0))
        return windows.select(pl.col(self.inputs).cast(pl.Float64).fill_null(0.0)).to_numpy(order="c")


def ladder(settings: FitSettings, columns: Sequence[str] = ()) -> dict[str, Layer]:
    """Every model by name. A view that is an input stands for those of `columns` that are named `view:feature`."""
    counts, tree = Frequencies(settings.smoothing), Boosted(settings.tree)
    layers = {
        "marginal": Layer("marginal", counts),
        "recent_marginal": Layer("recent_marginal", counts, last_month_only=True),
        "best_descriptor": Layer("best_descriptor", BestTerciles(settings.smoothing), PRE_COLUMNS),
    }
    counterparts = {CONTEXT_MODEL: Layer(CONTEXT_MODEL, tree, _CONTEXT, counterpart=None)}

    def add(layer: Layer, counterpart: str | None = None) -> None:
        """A counterpart keeps the earlier state once its baseline's has it, since a tree could not rebuild that."""
        name, below = (
            f"context+{counterpart or layer.name}",
            counterparts[str(layers[layer.baselines[0]].counterpart)],
        )
        kept = [column for column in below.inputs if column in (*_CONTEXT, "pre_state")]
        estimator = layer.estimator if isinstance(layer.estimator, UserClassifier) else tree
        inputs = tuple(dict.fromkeys([*kept, *layer.inputs]))
        counterparts[name] = Layer(name, estimator, inputs, required=layer.required, counterpart=None)
        layers[layer.name] = replace(layer, counterpart=name)

    def single(name: str, estimator: Estimator, column: str, *baselines: str) -> None:
        add(Layer(name, estimator, (column,), baselines, (column,), ("month",)))

    def above(baseline: str, name: str, estimator: Estimator, inputs: tuple[str, ...]) -> Layer:
        below = layers[baseline]
        added = tuple(column for column in inputs if column not in below.inputs) or inputs
        blocks = ("state", "hour") if added == FLOW else ("state",)
        required = (*below.required, *(each for each in inputs if each == TRADE_DATA or ":" in each))
        return Layer(name, estimator, inputs, (baseline,), added, blocks, tuple(dict.fromkeys(required)))

    for name, column in (("volatility", "volatility_bps_5m"), *zip(DESCRIPTORS, PRE_COLUMNS, strict=True)):
        single(name, Terciles(settings.smoothing), column, "marginal")
    single("state", counts, "pre_state", "marginal", "recent_marginal", "volatility", "best_descriptor")
    add(above("state", "multinomial_logit", Logit(ordered=False, l2=settings.logit_l2), BOOK), "tree")
    add(above("state", "ordered_logit", Logit(ordered=True, l2=settings.logit_l2), BOOK), "tree")
    add(above("state", "tree", tree, BOOK))
    add(above("tree", "tree_flow", tree, BOOK + FLOW))
    # Flow replaces the book's inputs here and does not add to them, so the stricter hourly null does not apply.
    add(replace(above("tree", "flow_only", tree, FLOW), blocks=("state",)))
    groups = {"book": BOOK, "flow": FLOW, "release": release_columns(settings)}
    add(above("tree", "tree_release", tree, BOOK + groups["release"]))
    for name, own in settings.layers.items():
        if name in layers or name in counterparts:
            raise DepthstoreError(f"liquidity.layers.{name}: that is a built-in model. Choose another name.")
        if own.baseline not in layers:
            raise DepthstoreError(
                f"liquidity.layers.{name}.baseline must be one of {', '.join(layers)}; got {own.baseline!r}."
            )
        inputs = (
            column for each in own.references for column in groups.get(each) or _features(each, columns)
        )
        estimator = UserClassifier(name, own, settings.seed) if own.classifier else tree
        add(above(own.baseline, name, estimator, tuple(dict.fromkeys(inputs))))
    return layers | counterparts


def with_clock(windows: pl.DataFrame) -> pl.DataFrame:
    """Add the part of the context that follows from `window_at`, in UTC."""
    at = pl.col("window_at")
    return windows.with_columns(minute_of_day=at.dt.epoch("us") % DAY // MINUTE, weekday=at.dt.weekday())


def _features(reference: str, columns: Sequence[str]) -> list[str]:
    return sorted(each for each in columns if each.startswith(f"{reference}:")) or [reference]
