"""The tables of the direction study. All but the notes have a partition for each instrument-month."""

from typing import NamedTuple

import pyarrow as pa

from depthstore.lake import TIME, Table
from depthstore.models.columns import COUNT, FLAG, NUMBER, TEXT, Columns, schema_of

FEATURE_VERSIONS = {"direction_inputs": 1}
"""Increase when the same books would give different inputs. A model is served only on its training version."""


class Study(NamedTuple):
    """An instrument-month, which is studied on its own days alone."""

    venue: str
    symbol: str
    month: str

    def __str__(self) -> str:
        return " ".join(self)


def _by_study(name: str, description: str, columns: Columns) -> Table:
    return Table(name, description, schema_of(columns), Study._fields)


_ARM = {"model inputs smoother": TEXT, "leaky": FLAG, "task": TEXT, "horizon_ms depth history": pa.int32()}
ARM = schema_of(_ARM).names
_FIT = {
    "epsilon epsilon_bps": NUMBER,
    "train_down train_flat train_up": COUNT,
    "kalman_q kalman_r kalman_size_q kalman_size_r train_seconds forward_latency_us": NUMBER,
}
FIT = schema_of(_FIT).names
_MARKOUTS = {
    "markout_gross_bps markout_gross_bps_low markout_gross_bps_high": NUMBER,
    "markout_net_spread_bps markout_net_bps fee_bps entry_latency_ms": NUMBER,
}

SAMPLES = _by_study(
    "direction_samples",
    "One part of an instrument-month's rows: train, test or last_day.",
    {"part": TEXT, "n days": COUNT, "first_at last_at": TIME, "embargo_ms": NUMBER, "notes": pa.list_(TEXT)},
)

MODELS = _by_study(
    "direction_models",
    "One fitted model of the direction study. A leaky one has no weights.",
    {
        **_ARM,
        **_FIT,
        "entry_latency_ms": NUMBER,
        "decile_cuts": pa.list_(NUMBER),
        "trained_until": TIME,
        "feature_versions": TEXT,
        "weights": pa.binary(),
    },
)

PREDICTIONS = _by_study(
    "direction_predictions",
    "One held-out prediction. The label is -1, 0 or 1, and null for an unchanged mid in the binary task.",
    {
        "fold": TEXT,
        **_ARM,
        "test_set": TEXT,
        "ts": TIME,
        "complete": FLAG,
        "label decile": pa.int8(),
        "p_down p_flat p_up markout_bps spread_bps": pa.float32(),
    },
)

SCORES = _by_study(
    "direction_scores",
    "One cell of the direction study: an arm on one sample of one test set.",
    {
        **_ARM,
        "sample test_set": TEXT,
        "n": COUNT,
        "accuracy majority_rate ci_low ci_high standard_error": NUMBER,
        "balanced_accuracy balanced_ci_low balanced_ci_high": NUMBER,
        "f1_down f1_flat f1_up log_loss unchanged_share": NUMBER,
        "n_down n_flat n_up blocks": COUNT,
        "accuracy_gain accuracy_gain_low accuracy_gain_high": NUMBER,
        "log_loss_gain log_loss_gain_low log_loss_gain_high": NUMBER,
        "markout_n": COUNT,
        **_MARKOUTS,
        **_FIT,
        "note": TEXT,
    },
)

MARKOUTS = _by_study(
    "direction_markouts",
    "The mean markout of an arm's signal in one confidence decile of one test set.",
    {**_ARM, "test_set": TEXT, "decile": pa.int32(), "n": COUNT, **_MARKOUTS},
)

NOTES = Table(
    "direction_notes",
    "A plain statement of what the direction study left out or could not do.",
    schema_of({"venue symbol month statement": TEXT}),
    partition_by=(),
)

FITTED = (PREDICTIONS, MODELS, SAMPLES)
SCORED = (MARKOUTS, SCORES)
