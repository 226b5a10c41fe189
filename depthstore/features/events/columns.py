"""The names of a window's summaries and outcomes."""

from depthstore.times import DAY, HOUR

SCALES = {"spread": (1, 3, 5), "depth": (1, 3, 5), "imbalance": (1, 5), "abs_imbalance": (5,)}
"""The minutes over which each descriptor is averaged."""
BOOK_SUMMARIES = (
    *(f"{name}_{minutes}m" for name, scales in SCALES.items() for minutes in scales),
    *("mid_change_bps_1m", "mid_change_bps_5m", "volatility_bps_5m"),
)
FLOW_SUMMARIES = (
    *("signed_volume_1m", "signed_volume_5m", "volume_imbalance_5m", "count_imbalance_5m"),
    *("trade_count_5m", "volume_5m", "vwap_bps_5m", "return_bps_5m"),
)
LAST_BOOK = ("last_mid", "book_age")
SUMMARY_COLUMNS = (*BOOK_SUMMARIES, *FLOW_SUMMARIES, *LAST_BOOK)
CONTEXT = {
    "spread_1h": ("spread_5m", HOUR),
    "depth_1h": ("depth_5m", HOUR),
    "abs_imbalance_1h": ("abs_imbalance_5m", HOUR),
    "depth_24h": ("depth_5m", DAY),
}
"""The summary that each is the mean of, and how far back it goes."""
BOOK_OUTCOMES = tuple(f"post_{name}" for name in SCALES)
