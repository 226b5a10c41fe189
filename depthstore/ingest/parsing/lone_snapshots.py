"""Binance REST snapshots that were saved in a file of their own, without a time or a symbol."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import takewhile
from operator import eq
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from depthstore.book.messages import Messages, bound_snapshots
from depthstore.errors import InputError
from depthstore.ingest.batches import Batch, Updates
from depthstore.ingest.parsing.recordings import Frames
from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.ingest.sources.discovery import is_sidecar
from depthstore.ingest.sources.options import Options

if TYPE_CHECKING:
    from depthstore.ingest.parsing.recordings.lines import Lines

MOST_NEIGHBOURS = 16
_REMEDY = (
    "Put the file beside the diffs that it goes with, or record each snapshot with its receive time and pass "
    "--symbol."
)


def symbol_in(lines: Lines, row: int) -> str:
    """That which a snapshot or the address that it came from names, if any."""
    asked = re.search(r"[?&]symbol=(\w+)", lines.text(row, "#origin") or "")
    return (lines.text(row, "symbol") or lines.text(row, "s") or (asked[1] if asked else "")).upper()


class LoneSnapshots(Frames):
    """Takes what a snapshot lacks from the first diff that reaches its id, in a file of the same folder."""

    def __init__(
        self,
        file: SourceFile,
        options: Options,
        opening: Lines,
        read: Callable[[SourceFile, Options], Iterator[Batch]],
    ) -> None:
        super().__init__(file, options, opening)
        self._read = read

    def feed(self, lines: Lines) -> Iterator[Updates]:
        from depthstore.book.stretches import CodedMessages

        if len(diffs := np.flatnonzero(lines.has("e") | lines.has("u"))):
            problem = "the snapshots above this line have no time or no symbol"
            raise lines.error(diffs[0], problem, "Save them in a file of their own.")
        rows = np.flatnonzero(lines.has("lastUpdateId"))
        snapshots = lines.messages(rows)
        messages = snapshots.messages
        messages["update_id"], messages["is_snapshot"] = lines.numbers(rows, "lastUpdateId"), True
        messages["ts"] = lines.times(rows, "T")
        messages["available_at"] = np.maximum(lines.times(rows, "E"), messages["received_at"])
        bound_snapshots(messages, snapshots.price)
        waiting = {i: snapshots.between(i, i + 1) for i in range(len(rows))}
        placed: dict[int, Updates] = {}
        for diffs_batch in self._neighbouring_diffs() if waiting else ():
            for i, snapshot in list(waiting.items()):
                is_its_own = symbol_in(lines, rows[i]) in ("", diffs_batch.symbol)
                if is_its_own and _take_time(snapshot, diffs_batch):
                    placed[i] = Updates(*diffs_batch[:3], *CodedMessages.of(waiting.pop(i)))
            if not waiting:
                break
        for i in waiting:
            problem = (
                f"the snapshot with lastUpdateId {messages['update_id'][i]} has no time or no symbol, and no diff in "
                "a neighbouring file reaches its id"
            )
            if not placed:
                raise lines.error(rows[i], problem, _REMEDY)
            self.file.warn(f"{problem}, so it is left out.", int(lines.line_numbers(rows)[i]))
        yield from (placed[i] for i in sorted(placed))

    def _neighbouring_diffs(self) -> Iterator[Updates]:
        wanted = (self.options.symbol or "").upper()
        for path in _neighbours(self.file.path):
            # A neighbour's own faults are reported when it is ingested.
            with suppress(InputError, OSError):
                file = SourceFile(path)
                file.recorded_bytes = path.stat().st_size
                for batch in self._read(file, self.options._replace(symbol=None)):
                    if isinstance(batch, Updates) and wanted in ("", batch.symbol):
                        yield batch


def _neighbours(path: Path) -> list[Path]:
    """Those whose names start most like its own: first in their digits, such as a date, then in all."""

    def shared(one: str, other: str) -> int:
        return len(list(takewhile(bool, map(eq, one, other))))

    def likeness(other: Path) -> tuple[int, int]:
        return shared(*(re.sub(r"\D", "", each.name) for each in (path, other))), shared(
            path.name, other.name
        )

    others = [each for each in sorted(path.parent.iterdir()) if each != path and not is_sidecar(each.name)]
    return sorted(others, key=likeness, reverse=True)[:MOST_NEIGHBOURS]


def _take_time(snapshot: Messages, batch: Updates) -> bool:
    """Whether a diff reaches the snapshot. Ids alone do not prove it, as all futures share them."""
    message, diffs = snapshot.messages[0], batch.messages
    reach = (diffs["previous_id"] <= message["update_id"]) & (message["update_id"] <= diffs["update_id"])
    if not len(found := np.flatnonzero(reach & ~diffs["is_snapshot"])):
        return False
    from depthstore.book.stretches import CodedMessages

    prices = CodedMessages(*batch[3:]).at(slice(found[0], found[0] + 20)).price.values()
    if not np.isin(prices, snapshot.price).any():
        return False
    diff = diffs[found[0]]
    if message["available_at"] < 0:
        message["available_at"] = diff["available_at"]
    if message["ts"] < 0:
        message["ts"] = min(diff["ts"], message["available_at"])
    return True
