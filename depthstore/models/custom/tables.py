"""The table that holds one version of a model's fitted folds."""

import pyarrow as pa

from depthstore.feature_store.build.folds import FoldKey
from depthstore.features.view import Definition
from depthstore.lake import TIME, Table

_FOLD = pa.schema(
    [
        ("rows", pa.int64()),
        # Those that had a label, and a null feature that the estimator could not take.
        ("rows_left_out", pa.int64()),
        ("trained_from", TIME),
        # When the last training label became known.
        ("trained_until", TIME),
        ("fit_seconds", pa.float64()),
        # Why it has no estimator.
        ("problem", pa.string()),
        ("features", pa.list_(pa.string())),
        ("feature_names", pa.list_(pa.string())),
        ("takes_nulls", pa.bool_()),
        # A classifier's classes, and those that training had. The estimator knows the latter by number.
        ("classes", pa.list_(pa.int64())),
        ("classes_seen", pa.list_(pa.int64())),
        # The mean training label, or the share of each class.
        ("baseline", pa.list_(pa.float64())),
        ("estimator", pa.binary()),
    ]
)


def folds_table(model: Definition) -> Table:
    return Table(
        f"{model.name}_folds_v{model.version}",
        f"The estimator of {model.name} for one instrument and month, fitted on what was known before that month.",
        _FOLD,
        partition_by=FoldKey._fields,
    )
