"""Score each cell of the study from the held-out predictions and the shuffles' losses."""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from depthstore.models.evaluation.losses import brier, joint, log_loss
from depthstore.models.liquidity import resampling
from depthstore.models.liquidity.fold import PROBABILITIES
from depthstore.models.liquidity.layers import Layer, ladder
from depthstore.models.liquidity.settings import LiquiditySettings
from depthstore.models.liquidity.state import STATES
from depthstore.models.liquidity.tables import FOLD_SCORES, SCORES, frame_of

ALL = "all"
PANELS = ("events", ALL)
MIN_MONTHS = 3
"""The fewest test months for a bootstrap interval over months."""
FLOW_CELL = (pl.col("model") == "tree_flow") & (pl.col("symbol") != ALL) & (pl.col("regime") != ALL)


class Scored(NamedTuple):
    cells: pl.DataFrame
    by_fold: pl.DataFrame
    too_small: pl.DataFrame
    """The cells that have no score, by `venue, symbol`."""


def score(predictions: pl.DataFrame, nulls: pl.DataFrame, settings: LiquiditySettings) -> Scored:
    """Both frames are as stored, with their partition columns. Symbols are pooled within a venue."""
    layers = ladder(settings)
    cells, by_fold, too_small = [], [], []
    for key, rows, shuffled in _cells(_with_losses(predictions), nulls):
        by_model = rows.partition_by("model", as_dict=True)
        shuffled_by_model = shuffled.partition_by("model", as_dict=True)
        for layer in (layer for layer in layers.values() if (layer.name,) in by_model):
            for baseline in layer.baselines:
                cell = key | {"model": layer.name, "baseline": baseline}
                pair = _paired(by_model[layer.name,], by_model[baseline,])
                if pair["cluster_at"].n_unique() < settings.min_scored_events:
                    too_small.append(cell)
                    continue
                cells.append(cell | _cell_scores(pair, layer, shuffled_by_model[layer.name,], settings))
                if key["regime"] == ALL:
                    by_fold += [
                        cell | {"fold": fold} | _gains(part)
                        for (fold,), part in pair.group_by("fold", maintain_order=True)
                    ]
    return Scored(
        _with_q_values(frame_of(SCORES, cells), settings),
        frame_of(FOLD_SCORES, by_fold),
        frame_of(SCORES, too_small).select("venue", "symbol"),
    )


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
        for symbol, panel, regime in product([ALL, *part["symbol"].unique().sort()], PANELS, (ALL, *STATES)):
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
        "majority_rate": np.bincount(column["label"]).max() / len(pair),
        "shuffles": settings.shuffles,
    }
    cell["ci_low"], cell["ci_high"] = resampling.interval(gains, column["cluster_at"], settings)
    if cell["folds"] >= MIN_MONTHS:
        cell["month_ci_low"], cell["month_ci_high"] = resampling.interval(gains, column["month"], settings)
    for blocks in layer.blocks:
        null, suffix = shuffled.filter(blocks=blocks), "_hour" if blocks == "hour" else ""
        losses = np.bincount(null["shuffle"].to_numpy(), null["joint_loss"].to_numpy())
        found = resampling.against(float(cell["joint_gain"]), (below.sum() - losses) / len(pair))
        cell |= {
            f"null_p95{suffix}": found.p95,
            f"p_value{suffix}": found.p_value,
            f"admitted{suffix}": cell["ci_low"] > 0 and found.clears,
            f"permutable{suffix}": null["permutable"].to_numpy().sum() / null["n"].to_numpy().sum(),
        }
    return cell


def _with_q_values(cells: pl.DataFrame, settings: LiquiditySettings) -> pl.DataFrame:
    """Add Benjamini-Hochberg q-values. A family is one venue's and panel's flow cells: symbols, horizons, regimes."""
    from scipy.stats import false_discovery_control

    q_values = np.full(len(cells), np.nan)
    for _, family in cells.with_row_index().filter(FLOW_CELL).group_by("venue", "panel"):
        q_values[family["index"].to_numpy()] = false_discovery_control(family["p_value"].to_numpy())
    q_value = pl.Series(q_values, nan_to_null=True)
    return cells.with_columns(q_value=q_value, discovery=q_value <= settings.false_discovery_rate)
