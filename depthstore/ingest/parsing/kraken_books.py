"""What the two versions of Kraken's book channel share."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from depthstore.book.messages import Rule
from depthstore.ingest.batches import Feed, Updates
from depthstore.ingest.parsing.recordings import Frames
from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.ingest.sources.options import Options

if TYPE_CHECKING:
    from depthstore.book.stretches import CodedMessages
    from depthstore.ingest.parsing.recordings.lines import Lines

VENUE = "kraken"


class KrakenFrames(Frames):
    """A snapshot need not say when it was taken. With no receive time, it waits for its pair's next message."""

    def __init__(self, file: SourceFile, options: Options, opening: Lines) -> None:
        super().__init__(file, options, opening)
        self._waiting: dict[tuple[str, int], CodedMessages] = {}

    def updates(self, pair: str, depth: int, new: CodedMessages) -> Iterator[Updates]:
        """The messages have their `ts` and `received_at`, or -1."""
        if (waiting := self._waiting.pop((pair, depth), None)) is not None:
            new = new.join([waiting, new])
        messages = new.messages
        seen_at = np.maximum(messages["ts"], messages["received_at"])
        timed = np.flatnonzero(seen_at > 0)
        known = timed[-1] + 1 if len(timed) else 0
        if known < len(messages):
            # Only the last counts, as it replaces those before it.
            self._waiting[pair, depth] = new.at(slice(-1, None))
            new = new.at(slice(known))
        if known:
            messages = new.messages
            messages["available_at"] = seen_at[timed[np.searchsorted(timed, np.arange(known))]]
            messages["ts"] = np.where(messages["ts"] < 0, messages["available_at"], messages["ts"])
            venue, symbol = self.instrument(VENUE, pair)
            yield Updates(venue, symbol, Feed("kraken-book", depth, Rule.KRAKEN), *new)

    def close(self) -> Iterator[Updates]:
        for pair, _ in self._waiting:
            self.file.warn(
                f"the last snapshot of {pair} is left out, as it has no time and no later message has one. Record "
                "each line with its receive time."
            )
        return iter(())
