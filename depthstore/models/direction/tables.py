"""The tables of the direction study. All but the notes have a partition for each instrument-month."""

from typing import NamedTuple

import pyarrow as pa

from depthstore.lake import TIME, Table

FEATURE_VERSIONS = {"direction_inputs": 1}
"""Raise when the same books give other input rows. A model is served only on the version that it learnt."""


class Study(NamedTuple):
    """An instrument-month, which is studied on its own days alone."""

    venue: str
    symbol: str
    month: str

    def __str__(self) -> str:
        return " ".join(self)


def _of(kind: pa.DataType, names: str) -> list[tuple[str, pa.DataType]]:
    return [(name, kind) for name in names.split()]


_ARM = [
    *_of(pa.string(), "model inputs smoother"),
    ("leaky", pa.bool_()),
    ("task", pa.string()),
    *_of(pa.int32(), "horizon_ms depth history"),
]
ARM = [name for name, _ in _ARM]
_FIT = [
    *_of(pa.float64(), "epsilon epsilon_bps"),
    *_of(pa.int64(), "train_down train_flat train_up"),
    *_of(pa.float64(), "kalman_q kalman_r kalman_size_q kalman_size_r train_seconds forward_latency_us"),
]
FIT = [name for name, _ in _FIT]
_MARKOUTS = _of(
    pa.float64(),
    "markout_gross_bps markout_gross_bps_low markout_gross_bps_high markout_net_spread_bps markout_net_bps "
    "fee_bps entry_latency_ms",
)

SAMPLES = Table(
    "direction_samples",
    "One part of an instrument-month's rows: train, test or last_day.",
    pa.schema(
        [
            ("part", pa.string()),
            *_of(pa.int64(), "n days"),
            *_of(TIME, "first_at last_at"),
            ("embargo_ms", pa.float64()),
            ("notes", pa.list_(pa.string())),
        ]
    ),
    Study._fields,
)

MODELS = Table(
    "direction_models",
    "One fitted model of the direction study. A leaky one has no weights.",
    pa.schema(
        [
            *_ARM,
            *_FIT,
            ("entry_latency_ms", pa.float64()),
            ("decile_cuts", pa.list_(pa.float64())),
            ("trained_until", TIME),
            ("feature_versions", pa.string()),
            ("weights", pa.binary()),
        ]
    ),
    Study._fields,
)

PREDICTIONS = Table(
    "direction_predictions",
    "One held-out prediction. The label is -1, 0 or 1, and null for an unchanged mid in the binary task.",
    pa.schema(
        [
            ("fold", pa.string()),
            *_ARM,
            ("test_set", pa.string()),
            ("ts", TIME),
            ("complete", pa.bool_()),
            *_of(pa.int8(), "label decile"),
            *_of(pa.float32(), "p_down p_flat p_up markout_bps spread_bps"),
        ]
    ),
    Study._fields,
)

SCORES = Table(
    "direction_scores",
    "One cell of the direction study: an arm on one sample of one test set.",
    pa.schema(
        [
            *_ARM,
            *_of(pa.string(), "sample test_set"),
            ("n", pa.int64()),
            *_of(pa.float64(), "accuracy majority_rate ci_low ci_high standard_error"),
            *_of(pa.float64(), "balanced_accuracy balanced_ci_low balanced_ci_high"),
            *_of(pa.float64(), "f1_down f1_flat f1_up log_loss unchanged_share"),
            *_of(pa.int64(), "n_down n_flat n_up blocks"),
            *_of(pa.float64(), "accuracy_gain accuracy_gain_low accuracy_gain_high"),
            *_of(pa.float64(), "log_loss_gain log_loss_gain_low log_loss_gain_high"),
            ("markout_n", pa.int64()),
            *_MARKOUTS,
            *_FIT,
            ("note", pa.string()),
        ]
    ),
    Study._fields,
)

MARKOUTS = Table(
    "direction_markouts",
    "The mean markout of an arm's signal in one confidence decile of one test set.",
    pa.schema([*_ARM, ("test_set", pa.string()), ("decile", pa.int32()), ("n", pa.int64()), *_MARKOUTS]),
    Study._fields,
)

NOTES = Table(
    "direction_notes",
    "A plain statement of what the direction study left out or could not do.",
    pa.schema(_of(pa.string(), "venue symbol month statement")),
    partition_by=(),
)

FITTED = (PREDICTIONS, MODELS, SAMPLES)
SCORED = (MARKOUTS, SCORES)
