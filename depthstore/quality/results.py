"""The tables that judging a day writes."""

import pyarrow as pa

from depthstore.lake import TIME, Table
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
    "level_completeness",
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
