"""The tables of event windows and their controls."""

import pyarrow as pa

from depthstore.lake import TIME, Table

EVENT_WINDOWS = Table(
    "event_windows",
    "One event or control window, for all symbols.",
    pa.schema(
        [
            ("window_id", pa.string()),
            ("kind", pa.string()),
            ("window_at", TIME),
            ("country", pa.string()),
            ("releases", pa.int64()),
            # The time of the event, or of a control's first event: what the bootstrap draws.
            ("cluster_at", TIME),
        ]
    ),
    partition_by=("month",),
)
EVENT_CONTROLS = Table(
    "event_controls",
    "One event matched to one control, in the month of the control.",
    pa.schema([("event_id", pa.string()), ("control_id", pa.string()), ("week_shift", pa.int64())]),
    partition_by=("month",),
)
EVENT_MATCHING = Table(
    "event_matching",
    "A month's events, how many have no control, and whether its calendar lists only important releases.",
    pa.schema(
        [
            ("month", pa.string()),
            *[(name, pa.int64()) for name in ("events", "unmatched", "controls")],
            ("high_only", pa.bool_()),
        ]
    ),
    partition_by=(),
)
"""It is committed last and records the calendar. The monthly tables record only their own contents, so that a
new calendar file leaves the months that it does not change, and all that was made from them, up to date."""
