"""The study's tables."""

import pyarrow as pa

from depthstore.lake import TIME, Table
from depthstore.models.columns import COUNT, FLAG, NUMBER, TEXT, Columns, schema_of


def _table(
    name: str,
    description: str,
    columns: Columns,
    partition_by: tuple[str, ...] = (),
    added: Columns | None = None,
) -> Table:
    """`added` has the last columns, which the first release's table lacks."""
    later = tuple(schema_of(added or {}).names)
    return Table(
        f"liquidity_{name}", description, schema_of(columns | (added or {})), partition_by, added=later
    )


def _by_fold(name: str, description: str, columns: Columns) -> Table:
    return _table(name, description, {"horizon": TEXT} | columns, ("venue", "symbol", "fold"))


FOLDS = _by_fold(
    "folds",
    "One walk-forward fold, named for its test month: its sizes, and what it lacks if it could not be trained.",
    {"train_windows purged_windows test_windows": COUNT, "trained": FLAG, "missing": TEXT},
)
MODELS = _by_fold(
    "models",
    "One array of a fitted model.",
    {"model name dtype": TEXT, "shape": pa.list_(COUNT), "numbers": pa.list_(NUMBER)},
)
CUTS_MODEL = "state.cuts"
"""The name under which a fold's cuts are kept beside its models."""
PREDICTIONS = _by_fold(
    "predictions",
    "One model's held-out probabilities for one window.",
    {
        "model window_id kind": TEXT,
        "window_at cluster_at": TIME,
        "pre_state label": TEXT,
        "p_calm p_mixed p_stressed": NUMBER,
    },
)
CUTS = _by_fold(
    "cuts",
    "A descriptor's cut, and the share of pre-windows that it flags. Depth is severe at or below its cut.",
    {"descriptor": TEXT, "cut train_share test_share": NUMBER},
)
TRANSITIONS = _by_fold(
    "transitions",
    "One cell of a transition matrix: its smoothed training probability, and its counts.",
    {"pre_state post_state": TEXT, "probability": NUMBER, "train_count test_count": COUNT},
)
SHARES = _by_fold(
    "shares",
    "A state's share of a fold's training or test windows, before or after the window's time.",
    {"sample side state": TEXT, "n": COUNT, "share": NUMBER},
)
NULLS = _by_fold(
    "nulls",
    "The summed joint loss of a model refitted on one shuffle, over a fold's test windows of one kind and regime.",
    {
        "model blocks": TEXT,
        "shuffle": COUNT,
        "kind regime": TEXT,
        "n permutable": COUNT,
        "joint_loss": NUMBER,
    },
)
_GAINS = {"n": COUNT, "nll_gain brier_gain joint_gain": NUMBER}
SCORES = _table(
    "scores",
    "One cell of the liquidity study: a model's held-out gain over its baseline. `robust` is the verdict.",
    {
        "venue symbol horizon panel regime model baseline": TEXT,
        **_GAINS,
        "ci_low ci_high null_p95 p_value q_value": NUMBER,
        "admitted discovery": FLAG,
        "month_ci_low month_ci_high nll brier accuracy majority_rate permutable": NUMBER,
        "null_p95_hour p_value_hour permutable_hour": NUMBER,
        "admitted_hour": FLAG,
        "events folds shuffles": COUNT,
    },
    added={"robust": FLAG, "context_gain context_ci_low context_ci_high win_share": NUMBER},
)
FOLD_SCORES = _table(
    "fold_scores",
    "A model's gain over its baseline in one test month.",
    {"venue symbol horizon panel model baseline fold": TEXT, **_GAINS},
)
COUNTS = _table(
    "counts",
    "How many event windows of one country and importance were tested.",
    {"venue symbol horizon country importance": TEXT, "windows": COUNT},
)
INPUTS = _table(
    "inputs",
    "A feature that one of your layers reads, at one window.",
    {"window_id feature": TEXT, "value": NUMBER},
    ("venue", "symbol", "month"),
)
NOTES = _table("notes", "What the study lacks, in plain words.", {"venue symbol note": TEXT})

FOLD_TABLES = (MODELS, PREDICTIONS, CUTS, TRANSITIONS, SHARES, FOLDS)
SCORE_TABLES = (NOTES, COUNTS, FOLD_SCORES, SCORES)
