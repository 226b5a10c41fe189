"""A vendor file's text: its first bytes, which tell its format, and all of it in blocks of whole lines."""

import itertools
import json
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from depthstore.errors import InputError
from depthstore.ingest.parsing.packed_file import PackedFile

MAX_LINE_BYTES = 16 << 20
HEAD_BYTES = 256 << 10
LONG_HEAD_BYTES = 32 << 20
BLOCK_BYTES = 4 << 20
_USUAL_LINE_BYTES = 64 << 10
_FEED = 10
BOM = b"\xef\xbb\xbf"
RECORDING = re.compile(
    rb"(?:%b)?(?:\s|pong)*(?:[-+\d:.,;|TZ \t]*[{\[]|wss?://|https?://|configuration: )" % BOM
)
"""How a file of JSON frames can start."""


class Block(NamedTuple):
    """Whole lines, each ending in a line feed."""

    data: memoryview
    first_line: int
    lines: int


class SourceFile(PackedFile):
    def __init__(self, path: Path, block_bytes: int = BLOCK_BYTES) -> None:
        super().__init__(path)
        self.block_bytes = block_bytes
        self.skipped_bytes = 0
        """For a plain file that was read in part before: the start of the line at which `whole_lines` begins."""

    @cached_property
    def head(self) -> bytes:
        """The first bytes after inflating, to recognise the format by."""
        try:
            with self.open() as stream:
                return stream.read(HEAD_BYTES)
        except InputError:
            with self.open(may_be_cut=True) as stream:
                if RECORDING.match(head := stream.read(HEAD_BYTES)) and b"\n" in head.lstrip():
                    return head
            raise

    @cached_property
    def long_head(self) -> bytes:
        """For a recording, whose recorder may first write megabytes of replies that list instruments."""
        with self.open(may_be_cut=True) as stream:
            return stream.read(LONG_HEAD_BYTES)

    def whole_lines(self) -> Iterator[memoryview]:
        """The file in pieces of about `block_bytes` that end in a line feed, without a UTF-8 byte-order mark."""
        with self.open() as stream:
            if self.skipped_bytes:
                stream.seek(self.skipped_bytes)
            elif self.head.startswith(BOM):
                stream.read(3)
            for given in itertools.count():
                data = np.empty(self.block_bytes + _USUAL_LINE_BYTES, np.uint8)
                size = stream.readinto(data[: self.block_bytes].data)  # type: ignore[attr-defined]
                if not size:
                    return
                rest = b"" if data[size - 1] == _FEED else stream.readline(MAX_LINE_BYTES + 1)
                if len(rest) >= _USUAL_LINE_BYTES:
                    if size + len(rest) - data[:size].tobytes().rfind(b"\n") - 2 >= MAX_LINE_BYTES:
                        raise self._too_long(given, data[:size])
                    data = np.resize(data, size + len(rest) + 1)
                data[size : size + len(rest)] = np.frombuffer(rest, np.uint8)
                size += len(rest)
                if data[size - 1] != _FEED and self.recorded_bytes is not None and not self.is_sealed:
                    start = data[:size].tobytes().rfind(b"\n") + 1
                    if not _is_whole_message(data[start:size].tobytes()):
                        self.unfinished, size = True, start
                    if not size:
                        return
                data[size] = _FEED
                yield data[: size + (data[size - 1] != _FEED)].data

    def pieces(self) -> Iterator[memoryview]:
        """The same, in pieces that end anywhere."""
        with self.open() as stream:
            stream.read(len(BOM) * self.head.startswith(BOM))
            while piece := bytearray(stream.read(self.block_bytes)):
                yield memoryview(piece)

    def blocks(self) -> Iterator[Block]:
        """`whole_lines`, with each piece's first line number and line count."""
        line = 1
        for data in self.whole_lines():
            yield Block(data, line, lines := _line_feeds(data))
            line += lines

    def _too_long(self, pieces: int, start: np.ndarray) -> InputError:
        """Build the error for an overlong line. Finding its number means reading the earlier pieces again."""
        before = sum(map(_line_feeds, itertools.islice(self.whole_lines(), pieces))) + _line_feeds(start.data)
        with self.open() as stream:
            for at in range(0, self.skipped_bytes, BLOCK_BYTES):
                before += stream.read(min(BLOCK_BYTES, self.skipped_bytes - at)).count(b"\n")
        return self.error(
            f"the line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB. Check that the file has one "
            "message or row a line.",
            before + 1,
        )


def excerpt(data: bytes) -> str:
    """Some of a file's content, for an error."""
    text = " ".join(data.decode(errors="replace").strip("\ufffd").split())
    return f"`{text}`" if text.isprintable() and "\ufffd" not in text else "bytes that are not UTF-8 text"


def _line_feeds(lines: memoryview) -> int:
    """Count line feeds, in pieces small enough for the CPU cache."""
    data = np.frombuffer(lines, np.uint8)
    return int(sum(np.count_nonzero(data[i : i + 262_144] == _FEED) for i in range(0, len(data), 262_144)))


def _is_whole_message(line: bytes) -> bool:
    """A message is a JSON object or list, after any receive time."""
    try:
        return not line.strip() or json.loads(re.sub(rb"^[^{\[]*", b"", line)) is not None
    except (ValueError, RecursionError):
        return False
