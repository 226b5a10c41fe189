"""Reading a venue's frames as they arrive, through the same code as a recording's."""

from __future__ import annotations

from copy import deepcopy
from pathlib import Path

from depthstore.errors import InputError
from depthstore.ingest import readers
from depthstore.ingest.batches import Batch
from depthstore.ingest.parsing.lone_snapshots import LoneSnapshots
from depthstore.ingest.parsing.recordings import Recording, Undecided
from depthstore.ingest.parsing.recordings.layout import layout_in
from depthstore.ingest.parsing.source_file import BOM, LONG_HEAD_BYTES, SourceFile
from depthstore.ingest.sources.options import Options


class FrameStream:
    """Lines wait until they show their venue and wrapper. From then on, only a message with no time waits."""

    def __init__(self, name: str, options: Options) -> None:
        """`name` is for errors, and for the `files` of a mapping."""
        self._file, self._options = SourceFile(Path(name)), options
        self._waiting = b""
        self._recording: Recording | None = None

    def push(self, block: bytes) -> tuple[list[Batch], list[InputError]]:
        """Take whole lines. Return their batches, and an error for each line that was skipped."""
        block = block if block.endswith(b"\n") else block + b"\n"
        if self._recording is None:
            self._waiting = block = (self._waiting + block).removeprefix(BOM)
            self._recording = self._open(block)
            if self._recording is None:
                return [], []
            self._waiting = b""
        return self._read(self._recording, self._recording.wrapper.unwrap(memoryview(bytearray(block))))

    def _open(self, opening: bytes) -> Recording | None:
        """Garbled lines show nothing, and are reported when they are read."""
        while layout := layout_in(opening, self._file, self._options, readers.venues()):
            dialect = readers.reader(layout.reader).DIALECT
            try:
                recording = Recording(
                    dialect, self._file, self._options, layout._replace(opening=opening), is_live=True
                )
            except Undecided:
                if len(opening) > LONG_HEAD_BYTES:
                    raise
                return None
            except InputError as error:
                if not error.line or (mended := _blanked(opening, error.line - 1)) == opening:
                    raise
                opening = mended
            else:
                # Snapshots with no time or symbol wait for the diffs.
                return None if isinstance(recording.frames, LoneSnapshots) else recording
        if len(opening) > LONG_HEAD_BYTES:
            raise self._file.error(f"no frame of a known venue is in its first {LONG_HEAD_BYTES >> 20} MiB.")
        return None

    def _read(self, recording: Recording, block: memoryview) -> tuple[list[Batch], list[InputError]]:
        """After a fault, the block is read again without that line, from the state that came before it."""
        first = recording.scanner.line
        errors: list[InputError] = []
        while True:
            before = deepcopy(recording.frames, {id(each): each for each in (self._file, self._options)})
            try:
                scanned = recording.scanner.scan(block)
                return [batch for lines in scanned for batch in recording.frames.feed(lines)], errors
            except InputError as error:
                recording.frames, recording.scanner.line = before, first
                if not error.line or (mended := _blanked(bytes(block), error.line - first)) == block:
                    raise
                errors.append(error)
                block = memoryview(bytearray(mended))


def _blanked(block: bytes, index: int) -> bytes:
    return b"\n".join(b"" if i == index else line for i, line in enumerate(block.split(b"\n")))
