"""The table of each calendar file's own releases."""

import pyarrow as pa

from depthstore.lake import TIME, Table

VALUES = ("actual", "forecast", "previous")
SCHEMA = pa.schema(
    [
        ("release_at", TIME),
        ("timed", pa.bool_()),
        ("country", pa.string()),
        ("name", pa.string()),
        ("importance", pa.string()),
        *[(name, pa.float64()) for name in VALUES],
        *[(f"{name}_text", pa.string()) for name in VALUES],
        ("vendor", pa.string()),
        # The release's key within its vendor: its id, or else the letters and digits of its name.
        ("identity", pa.string()),
        ("covered_from", TIME),
        ("covered_to", TIME),
    ]
)
CALENDAR_SOURCES = Table(
    "calendar_sources",
    "One release as one calendar file lists it, before overlapping files are merged.",
    SCHEMA,
    partition_by=("fingerprint",),
)
