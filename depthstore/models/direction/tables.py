"""The tables of the direction study. All but the notes have a partition for each instrument-month."""

from typing import NamedTuple

import pyarrow as pa

from depthstore.lake import TIME, Table
from depthstore.models.columns import COUNT, FLAG, NUMBER, TEXT, Columns, schema_of

STATE, STATE_TABLE = "book_state@1", "features.book_state_v1"
TEST_SETS = TEST, LAST_DAY, WALK_FORWARD, LATER_MONTH = ("test", "last_day", "walk_forward", "later_month")
KALMAN_COLUMNS = ("kalman_q", "kalman_r", "kalman_size_q", "kalman_size_r")
FEATURE_VERSIONS = {"direction_inputs": 2, "book_state": 1}
"""Increase when the same books would give different inputs. A model is served only on its training version."""


class Study(NamedTuple):
    """An instrument-month, which is scored on its own days."""

    venue: str
    symbol: str
    month: str

    def __str__(self) -> str:
        return " ".join(self)


def _by_study(name: str, description: str, columns: Columns, added: Columns | None = None) -> Table:
    later = schema_of(added or {})
    schema = pa.schema([*schema_of(columns), *later])
    return Table(name, description, schema, Study._fields, added=tuple(later.names))


_ARM = {"model inputs smoother": TEXT, "leaky": FLAG, "task": TEXT, "horizon_ms depth history": pa.int32()}
ARM = schema_of(_ARM).names
_FIT = {
    "epsilon epsilon_bps": NUMBER,
    "train_down train_flat train_up": COUNT,
    "kalman_q kalman_r kalman_size_q kalman_size_r train_seconds forward_latency_us": NUMBER,
}
_MARKOUTS = {
    "markout_gross_bps markout_gross_bps_low markout_gross_bps_high": NUMBER,
    "markout_net_spread_bps markout_net_bps fee_bps entry_latency_ms": NUMBER,
}
_PASSIVE = {
    "passive_fill_rate passive_markout_bps passive_markout_bps_low passive_markout_bps_high": NUMBER,
    "passive_net_bps maker_fee_bps": NUMBER,
}
_TRAINED_ON = {"complete_books_only": FLAG}

SAMPLES = _by_study(
    "direction_samples",
    "One part of an instrument-month's rows: those that train the kept models, or a test set.",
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
    _TRAINED_ON,
)

FOLDS = _by_study(
    "direction_folds",
    "What one arm of the direction study was fitted on in one fold.",
    {"fold": TEXT, **_ARM, **_FIT, **_TRAINED_ON, "entry_latency_ms": NUMBER, "trained_until": TIME},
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
    {"balanced_call": pa.int8(), "passive_markout_bps": pa.float32()},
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
    {
        "robust beats_logistic": FLAG,
        "edge_bps edge_bps_low edge_bps_high": NUMBER,
        "days": COUNT,
        "interval_basis": TEXT,
        **_PASSIVE,
        **_TRAINED_ON,
    },
)

DAY_SCORES = _by_study(
    "direction_day_scores",
    "An arm of the direction study on one day, as predicted by a model that was trained before it.",
    {
        **_ARM,
        "test_set": TEXT,
        "day": pa.date32(),
        "hours n markout_n": COUNT,
        "accuracy majority_rate balanced_accuracy log_loss accuracy_gain log_loss_gain": NUMBER,
        "edge_bps markout_gross_bps markout_net_spread_bps markout_net_bps": NUMBER,
        "passive_fill_rate passive_markout_bps passive_net_bps": NUMBER,
        "note": TEXT,
    },
)

MARKOUTS = _by_study(
    "direction_markouts",
    "The mean markout of an arm's signal in one confidence decile of one test set.",
    {**_ARM, "test_set": TEXT, "decile": pa.int32(), "n": COUNT, **_MARKOUTS},
    {"interval_basis": TEXT, **_PASSIVE},
)

NOTES = Table(
    "direction_notes",
    "A plain statement of what the direction study left out or could not do.",
    schema_of({"venue symbol month statement": TEXT}),
    partition_by=(),
)

FITTED = (PREDICTIONS, MODELS, FOLDS, SAMPLES)
SCORED = (MARKOUTS, DAY_SCORES, SCORES)
