"""Taking frames out of what a recorder put around them, into lines of `[receive time] frame ["origin"]`."""

import re

import numpy as np

from depthstore.ingest.parsing.recordings import scan_wrappers
from depthstore.ingest.parsing.recordings.layout import RecordingLayout
from depthstore.ingest.parsing.recordings.scan_text import FEED, hash_of
from depthstore.ingest.parsing.source_file import MAX_LINE_BYTES, SourceFile

_ORIGINS = ("url", "conn")
_LOG = re.compile(rb"(?:\A|\n)(?:wss?://|https?://|configuration: )")
_LOG_LINE = re.compile(
    rb"\n(?:(https?://[^\s\"\\]+) -> ([\d.]+): ([\[{].*)|(?:wss?://|https?://|configuration: ).*)"
)


class Wrapper:
    """A line that is written stands for one line of the file or, in a document, for one frame."""

    def __init__(self, file: SourceFile, layout: RecordingLayout) -> None:
        self._file, self._layout = file, layout
        self._is_log = bool(_LOG.search(layout.opening))
        self._state, self._rest = np.zeros(scan_wrappers.STATE_SIZE, np.int64), np.empty(0, np.uint8)
        keys = (layout.payload, layout.received_at, *_ORIGINS)
        self._names = np.array([-2 if key is None else hash_of(key) for key in keys])

    @property
    def is_unfinished(self) -> bool:
        """Whether a document has been begun and not ended."""
        return bool(self._state.any() or self._rest.tobytes().strip())

    def unwrap(self, block: memoryview) -> memoryview:
        """`block` is whole lines or, of a document, its next bytes."""
        data = np.frombuffer(block, np.uint8)
        if self._layout.is_document:
            data = self._split(data)
        elif self._is_log:
            data = np.frombuffer(bytearray(_LOG_LINE.sub(_reply, b"\n" + block)), np.uint8)[1:]
        if self._layout.payload or self._layout.received_at:
            room = len(data) + scan_wrappers.TIME_ROOM * (np.count_nonzero(data == FEED) + 1)
            out = np.empty(room, np.uint8)
            data = out[: scan_wrappers.unwrap_objects(data, self._names, out)]
        return data.data

    def _split(self, data: np.ndarray) -> np.ndarray:
        held = len(self._rest)
        out = np.empty(held + 2 * len(data), np.uint8)
        out[:held] = self._rest
        out = out[: held + scan_wrappers.split_documents(data, self._state, out[held:])]
        last = out[held:].tobytes().rfind(b"\n")
        whole = 0 if last < 0 else held + last + 1
        self._rest = out[whole:]
        if len(self._rest) > MAX_LINE_BYTES:
            raise self._file.error(
                f"a frame is longer than the limit of {MAX_LINE_BYTES >> 20} MiB. Check that its brackets and "
                "quotes close."
            )
        return out[:whole]


def _reply(line: re.Match[bytes]) -> bytes:
    """cryptofeed's older format logs connections, requests and HTTP replies. The last can be snapshots."""
    if line[1] is None:
        return b"\n"
    return b'\n%s %s "%s"' % (line[2], line[3].partition(b" header: {")[0].rstrip(), line[1])
