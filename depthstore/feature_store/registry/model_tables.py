"""The tables that all of the user's models share. `models/custom` writes them."""

import pyarrow as pa

from depthstore.lake import TIME, Table

MODEL_PREDICTIONS = Table(
    "model_predictions",
    "One out-of-sample prediction of a user's model, beside the baseline's and the label, if it has one.",
    pa.schema(
        [
            ("ts", TIME),
            *((name, pa.float64()) for name in ("prediction", "baseline", "label", "loss", "baseline_loss")),
            ("label_available_at", TIME),
            ("trained_until", TIME),
        ]
    ),
    partition_by=("venue", "symbol", "model", "version", "date"),
)

MODEL_SCORES = Table(
    "model_scores",
    "A user's model against its baseline on one instrument, in one month or, where that is null, in all.",
    pa.schema(
        [
            *((name, pa.string()) for name in ("model", "version", "venue", "symbol", "month", "metric")),
            *((name, pa.int64()) for name in ("n", "blocks", "block_days")),
            *((name, pa.float64()) for name in ("loss", "baseline_loss", "gain", "gain_low", "gain_high")),
            *((name, pa.float64()) for name in ("skill", "accuracy", "baseline_accuracy")),
            ("beats_baseline", pa.bool_()),
        ]
    ),
    partition_by=(),
)
