"""The study's tables."""

from typing import Any

import polars as pl
import pyarrow as pa

from depthstore.lake import TIME, Table

_TEXT, _COUNT, _NUMBER, _FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()
Columns = dict[str, pa.DataType]
"""Names, separated by spaces, with their type."""


def _table(name: str, description: str, columns: Columns, partition_by: tuple[str, ...] = ()) -> Table:
    fields = [(each, kind) for names, kind in columns.items() for each in names.split()]
    return Table(f"liquidity_{name}", description, pa.schema(fields), partition_by)


def _by_fold(name: str, description: str, columns: Columns) -> Table:
    return _table(name, description, {"horizon": _TEXT} | columns, ("venue", "symbol", "fold"))


def frame_of(table: Table, rows: list[dict[str, Any]]) -> pl.DataFrame:
    """A column that a row does not have is null."""
    return pl.DataFrame(pa.Table.from_pylist(rows, table.schema))


FOLDS = _by_fold(
    "folds",
    "One walk-forward fold, named for its test month: its sizes, and what it lacks if it could not be trained.",
    {"train_windows purged_windows test_windows": _COUNT, "trained": _FLAG, "missing": _TEXT},
)
MODELS = _by_fold(
    "models",
    "One array of a fitted model.",
    {"model name dtype": _TEXT, "shape": pa.list_(_COUNT), "numbers": pa.list_(_NUMBER)},
)
PREDICTIONS = _by_fold(
    "predictions",
    "One model's held-out probabilities for one window.",
    {
        "model window_id kind": _TEXT,
        "window_at cluster_at": TIME,
        "pre_state label": _TEXT,
        "p_calm p_mixed p_stressed": _NUMBER,
    },
)
CUTS = _by_fold(
    "cuts",
    "A descriptor's cut, and the share of pre-windows that it flags. Depth is severe at or below its cut.",
    {"descriptor": _TEXT, "cut train_share test_share": _NUMBER},
)
TRANSITIONS = _by_fold(
    "transitions",
    "One cell of a transition matrix: its smoothed training probability, and its counts.",
    {"pre_state post_state": _TEXT, "probability": _NUMBER, "train_count test_count": _COUNT},
)
SHARES = _by_fold(
    "shares",
    "A state's share of a fold's training or test windows, before or after the window's time.",
    {"sample side state": _TEXT, "n": _COUNT, "share": _NUMBER},
)
NULLS = _by_fold(
    "nulls",
    "The summed joint loss of a model refitted on one shuffle, over a fold's test windows of one kind and regime.",
    {
        "model blocks": _TEXT,
        "shuffle": _COUNT,
        "kind regime": _TEXT,
        "n permutable": _COUNT,
        "joint_loss": _NUMBER,
    },
)
_GAINS = {"n": _COUNT, "nll_gain brier_gain joint_gain": _NUMBER}
SCORES = _table(
    "scores",
    "One cell of the liquidity study: a model's held-out gain over its baseline, and whether it is admitted.",
    {
        "venue symbol horizon panel regime model baseline": _TEXT,
        **_GAINS,
        "ci_low ci_high null_p95 p_value q_value": _NUMBER,
        "admitted discovery": _FLAG,
        "month_ci_low month_ci_high nll brier accuracy majority_rate permutable": _NUMBER,
        "null_p95_hour p_value_hour permutable_hour": _NUMBER,
        "admitted_hour": _FLAG,
        "events folds shuffles": _COUNT,
    },
)
FOLD_SCORES = _table(
    "fold_scores",
    "A model's gain over its baseline in one test month.",
    {"venue symbol horizon panel model baseline fold": _TEXT, **_GAINS},
)
NOTES = _table("notes", "What the study lacks, in plain words.", {"venue symbol note": _TEXT})

FOLD_TABLES = (MODELS, PREDICTIONS, CUTS, TRANSITIONS, SHARES, FOLDS)
SCORE_TABLES = (NOTES, FOLD_SCORES, SCORES)
