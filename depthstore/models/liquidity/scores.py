"""Score each cell of the study from the held-out predictions and the shuffles' losses."""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from depthstore.lake import Table
from depthstore.models.evaluation.intervals import block_interval
from depthstore.models.evaluation.losses import brier, joint, log_loss
from depthstore.models.liquidity import resampling
from depthstore.models.liquidity.fold import PROBABILITIES
from depthstore.models.liquidity.layers import Layer
from depthstore.models.liquidity.settings import LiquiditySettings
from depthstore.models.liquidity.state import STATES
from depthstore.models.liquidity.tables import FOLD_SCORES, SCORES

ALL = "all"
PANELS = ("events", ALL)
HEADLINE = (("state", "marginal"), ("tree", "state"), ("tree_flow", "tree"), ("tree_release", "tree"))
"""The main steps of the ladder, as model and baseline."""
FLOW_CELL = (pl.col("model") == "tree_flow") & (pl.col("symbol") != ALL) & (pl.col("regime") != ALL)


class Scored(NamedTuple):
    cells: pl.DataFrame
    by_fold: pl.DataFrame
    too_small: pl.DataFrame
    """The cells that have no score, by `venue, symbol`."""


def score(
    predictions: pl.DataFrame, nulls: pl.DataFrame, layers: dict[str, Layer], settings: LiquiditySettings
) -> Scored:
    """Both frames are as stored, with their partition columns. Symbols are pooled within a venue."""
    cells, by_fold, too_small = [], [], []
    for key, rows, shuffled in _cells(_with_losses(predictions), nulls):
        by_model = rows.partition_by("model", as_dict=True)
        for layer in (layer for layer in layers.values() if (layer.name,) in by_model):
            for baseline in layer.baselines:
                cell = key | {"model": layer.name, "baseline": baseline}
                pair = _paired(by_model[layer.name,], by_model[baseline,])
                if pair["cluster_at"].n_unique() < settings.min_scored_events:
                    too_small.append(cell)
                    continue
                scores = _cell_scores(pair, layer, shuffled, settings)
                cells.append(
                    cell | scores | _over_context(by_model, layer, layers[layer.baselines[0]], settings)
                )
                if key["regime"] == ALL:
                    by_fold += [
                        cell | {"fold": fold} | _gains(part)
                        for (fold,), part in pair.group_by("fold", maintain_order=True)
                    ]
    return Scored(
        _with_q_values(_with_verdicts(_frame_of(SCORES, cells), settings), settings),
        _frame_of(FOLD_SCORES, by_fold),
        _frame_of(SCORES, too_small).select("venue", "symbol"),
    )


def _frame_of(table: Table, rows: list[dict[str, Any]]) -> pl.DataFrame:
    """A column that a row does not have is null."""
    return pl.DataFrame(pa.Table.from_pylist(rows, table.schema))


def _with_losses(predictions: pl.DataFrame) -> pl.DataFrame:
    predictions = predictions.sort("fold", "window_at", "symbol", "window_id")
    probabilities = predictions.select(PROBABILITIES).to_numpy()
    labels = predictions["label"].cast(pl.Enum(STATES)).to_physical().to_numpy()
    return predictions.select(
        "venue",
        "symbol",
        "horizon",
        "fold",
        "model",
        "kind",
        pl.col("cluster_at").dt.epoch("us"),
        row=pl.struct("symbol", "window_id").rank("dense"),
        day=pl.col("window_at").dt.date().cast(pl.Int64),
        month=pl.col("fold").rank("dense"),
        regime="pre_state",
        label=labels,
        right=probabilities.argmax(axis=1) == labels,
        nll=log_loss(probabilities, labels),
        brier=brier(probabilities, labels),
    )


def _cells(
    rows: pl.DataFrame, nulls: pl.DataFrame
) -> Iterator[tuple[dict[str, Any], pl.DataFrame, pl.DataFrame]]:
    for (venue, horizon), part in sorted(rows.partition_by("venue", "horizon", as_dict=True).items()):
        shuffled = nulls.filter(venue=venue, horizon=horizon).sort("fold", "symbol", maintain_order=True)
        symbols = dict.fromkeys([ALL, *part["symbol"].unique().sort()])
        for symbol, panel, regime in product(symbols, PANELS, (ALL, *STATES)):
            wanted = {"symbol": symbol, "kind": "event" if panel == "events" else ALL, "regime": regime}
            inside = {name: value for name, value in wanted.items() if value != ALL}
            key = {"venue": venue, "symbol": symbol, "horizon": horizon, "panel": panel, "regime": regime}
            yield key, part.filter(True, **inside), shuffled.filter(True, **inside)


def _paired(model: pl.DataFrame, baseline: pl.DataFrame) -> pl.DataFrame:
    """Put the baseline's losses beside the model's. A baseline has all of the model's rows, in the same order."""
    if len(baseline) != len(model):
        baseline = baseline.filter(pl.col("row").is_in(model["row"].implode()))
    return model.hstack([baseline["nll"].alias("nll_below"), baseline["brier"].alias("brier_below")])


def _gains(pair: pl.DataFrame) -> dict[str, Any]:
    nll_gain, brier_gain = (
        (pair[f"{name}_below"].to_numpy() - pair[name].to_numpy()).mean() for name in ("nll", "brier")
    )
    return {
        "n": len(pair),
        "nll_gain": nll_gain,
        "brier_gain": brier_gain,
        "joint_gain": joint(nll_gain, brier_gain),
    }


def _cell_scores(
    pair: pl.DataFrame, layer: Layer, shuffled: pl.DataFrame, settings: LiquiditySettings
) -> dict[str, Any]:
    column = {name: pair[name].to_numpy() for name in pair.select(pl.exclude(pl.String)).columns}
    below = joint(column["nll_below"], column["brier_below"])
    gains = below - joint(column["nll"], column["brier"])
    cell = _gains(pair) | {
        "events": pair["cluster_at"].n_unique(),
        "folds": pair["month"].n_unique(),
        "nll": column["nll"].mean(),
        "brier": column["brier"].mean(),
        "accuracy": column["right"].mean(),
        "win_share": (gains > 0).mean(),
        "majority_rate": np.bincount(column["label"]).max() / len(pair),
        "shuffles": settings.shuffles,
    }
    cell["ci_low"], cell["ci_high"] = resampling.interval(gains, column["cluster_at"], settings)
    cell["month_ci_low"], cell["month_ci_high"] = block_interval(gains, column["month"], settings.interval)
    for blocks in layer.blocks:
        null, suffix = shuffled.filter(model=layer.name, blocks=blocks), "_hour" if blocks == "hour" else ""
        losses = np.bincount(null["shuffle"].to_numpy(), null["joint_loss"].to_numpy())
        found = resampling.against(float(cell["joint_gain"]), (below.sum() - losses) / len(pair))
        cell |= {
            f"null_p95{suffix}": found.p95,
            f"p_value{suffix}": found.p_value,
            f"admitted{suffix}": found.clears and cell["ci_low"] > 0,
            f"permutable{suffix}": null["permutable"].to_numpy().sum() / null["n"].to_numpy().sum(),
        }
    return cell


def _over_context(
    by_model: dict[Any, pl.DataFrame], layer: Layer, baseline: Layer, settings: LiquiditySettings
) -> dict[str, Any]:
    """The same step of the ladder, when both models also know the price level, the clock and the recent past."""
    pair = _paired(by_model[layer.counterpart,], by_model[baseline.counterpart,])
    gains = joint(*((pair[f"{name}_below"] - pair[name]).to_numpy() for name in ("nll", "brier")))
    low, high = block_interval(gains, pair["day"].to_numpy(), settings.interval)
    return {
        "context_gain": gains.mean(),
        "context_ci_low": low,
        "context_ci_high": high,
    }


def _with_verdicts(cells: pl.DataFrame, settings: LiquiditySettings) -> pl.DataFrame:
    """The context takes out most of an artefact but not all, so more than a sliver of the gain must be left."""
    survives = (pl.col("context_ci_low") > settings.surviving_share * pl.col("joint_gain")).fill_null(False)
    return cells.with_columns(
        robust=pl.when(pl.col("admitted").is_not_null()).then(pl.col("admitted") & survives)
    )


def _with_q_values(cells: pl.DataFrame, settings: LiquiditySettings) -> pl.DataFrame:
    """Add Benjamini-Hochberg q-values. A family is one venue's and panel's flow cells: symbols, horizons, regimes."""
    from scipy.stats import false_discovery_control

    q_values = np.full(len(cells), np.nan)
    for _, family in (
        cells.with_row_index().filter(FLOW_CELL).drop_nulls("p_value").group_by("venue", "panel")
    ):
        q_values[family["index"].to_numpy()] = false_discovery_control(family["p_value"].to_numpy())
    q_value = pl.Series(q_values, nan_to_null=True)
    # A layer that does harm can still beat shuffles that do more.
    discovery = pl.when(q_value.is_not_null()).then(
        (pl.col("joint_gain") > 0) & (q_value <= settings.false_discovery_rate)
    )
    return cells.with_columns(q_value=q_value, discovery=discovery)
