"""What the first lines of a Binance recording show of all of it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from depthstore.ingest.parsing.binance_series import EVENTS
from depthstore.ingest.parsing.instruments import settle
from depthstore.ingest.parsing.recordings import Undecided
from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.ingest.sources.options import Options

if TYPE_CHECKING:
    from depthstore.ingest.parsing.recordings.lines import Lines

_PARTIAL_DEPTHS = (5, 10, 20)
_ALL_MARKS = ("!markPrice@arr", "!markPrice@arr@1s")


def is_futures(file: SourceFile, lines: Lines, options: Options) -> bool:
    diffs, trades = lines.has("U"), lines.has("m")
    if diffs.any():
        return bool(lines.has("pu").any())
    if trades.any():
        return not lines.has("M").any()
    if lines.has("lastUpdateId").any():
        return bool(lines.has("T").any())
    if lines.says("e", "bookTicker", *EVENTS).any() or lines.says("stream", *_ALL_MARKS).any():
        return True
    remedy = (
        "its first lines do not say whether it is spot or futures. Pass --venue binance-spot or binance-usdm."
    )
    if not options.venue:
        raise Undecided(file.path, remedy)
    return settle(file, "venue", None, options.venue) != "binance-spot"


def unnamed_partial_depth(lines: Lines) -> int | None:
    """Detect the depth of a top-N stream saved without its name. On futures it has the same keys as a diff."""
    rows = np.flatnonzero(
        lines.has("#bids") & ~lines.has("stream") & (lines.has("U") | lines.has("lastUpdateId"))
    )
    if lines.has("U").any():
        rows = rows[lines.has("U")[rows]]
    if not len(rows):
        return None
    messages, _, size = lines.messages(rows)
    counts = np.concatenate([messages["bids"], messages["asks"]])
    depth = int(counts.max())
    return depth if depth in _PARTIAL_DEPTHS and size.all() and (counts == depth).mean() > 0.5 else None
