"""The tables of quality results and of views' profiles."""

import pyarrow as pa

from depthstore.lake import TIME, Table
from depthstore.market.thresholds import HOURLY
from depthstore.market.verdicts import HELD_BACK
from depthstore.quality.suites import LEVELS

QUALITY_RESULTS = Table(
    "quality_results",
    "One check on one instrument-day. A failure of severity error holds the day back, unless it is accepted.",
    pa.schema(
        [
            ("table_name", pa.string()),
            ("suite", pa.string()),
            ("check_name", pa.string()),
            ("severity", pa.string()),
            ("passed", pa.bool_()),
            ("observed", pa.float64()),
            ("threshold", pa.float64()),
            # When the first offending row became available, for checks that have such rows.
            ("first_at", TIME),
            ("accepted", pa.bool_()),
            ("detail", pa.string()),
        ]
    ),
)

LEVEL_COMPLETENESS = Table(
    HOURLY,
    "One UTC hour that has books, with the share of them that have so many levels on both sides.",
    pa.schema(
        [
            ("hour", pa.int32()),
            ("books", pa.int64()),
            ("source_depth", pa.int32()),
            *[(f"levels_{k}", pa.float64()) for k in (*LEVELS, "full")],
        ]
    ),
)

TABLES = (LEVEL_COMPLETENESS, QUALITY_RESULTS, HELD_BACK)
"""In commit order. `held_back` is last, since a day counts as judged once it has a partition there."""

QUANTILES = {"p01": 0.01, "p05": 0.05, "p25": 0.25, "p50": 0.5, "p75": 0.75, "p95": 0.95, "p99": 0.99}
PROFILED = ("venue", "symbol", "view", "column_name")
_PROFILED = [(name, pa.string()) for name in PROFILED]
_COUNTS = [("rows", pa.int64()), ("nulls", pa.int64())]

VIEW_SKETCHES = Table(
    "view_sketches",
    "One column of a view on one instrument-day: its counts, and evenly spaced quantiles from which months are merged.",
    pa.schema([*_PROFILED, ("made_from", pa.string()), *_COUNTS, ("points", pa.list_(pa.float64()))]),
    partition_by=("date",),
    parquet={"write_statistics": ["symbol"]},
)

VIEW_PROFILES = Table(
    "view_profiles",
    "One column of a view for one instrument and month: its share of nulls and its quantiles.",
    pa.schema([*_PROFILED, *_COUNTS, *((name, pa.float64()) for name in ("null_share", *QUANTILES))]),
    partition_by=("month",),
)

VIEW_DRIFT = Table(
    "view_drift",
    "A column of a view whose share of nulls or quantiles moved far from those of the month before. It only warns.",
    pa.schema(
        [*_PROFILED, ("drift", pa.float64()), ("null_share_change", pa.float64()), ("detail", pa.string())]
    ),
    partition_by=("month",),
)
