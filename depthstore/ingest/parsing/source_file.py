"""A vendor file's bytes: plain or compressed, or the one member of a zip or tar."""

import gzip
import io
import itertools
import json
import logging
import lzma
import re
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import zstandard
from isal import igzip, isal_zlib

from depthstore.errors import InputError
from depthstore.ingest.parsing import members

MAX_LINE_BYTES = 16 << 20
MAX_INFLATED_BYTES = 256 << 30
MAX_INFLATION = 500
"""Real files inflate 4 to 40 times. The ratio is judged once a file has given `_RATIO_FROM` bytes."""
_RATIO_FROM = 64 << 20
HEAD_BYTES = 256 << 10
LONG_HEAD_BYTES = 32 << 20
BLOCK_BYTES = 4 << 20
_USUAL_LINE_BYTES = 64 << 10
_FEED = 10
DAMAGE: Any = (
    *(EOFError, OSError, isal_zlib.error, lzma.LZMAError, tarfile.TarError),
    *(zipfile.BadZipFile, zlib.error, zstandard.ZstdError),
)
_GZIP, _ZSTD, _ZIP = b"\x1f\x8b", b"\x28\xb5\x2f\xfd", (b"PK\x03\x04", b"PK\x05\x06")
_LZ4, _XZ, _BZIP2 = b"\x04\x22\x4d\x18", b"\xfd7zX", re.compile(rb"BZh[1-9]")
BOM = b"\xef\xbb\xbf"
RECORDING = re.compile(
    rb"(?:%b)?(?:\s|pong)*(?:[-+\d:.,;|TZ \t]*[{\[]|wss?://|https?://|configuration: )" % BOM
)
"""How a file of JSON frames can start."""
AGAIN = "Download or copy it again."


class Block(NamedTuple):
    """Whole lines, each ending in a line feed."""

    data: memoryview
    first_line: int
    lines: int


class SeveralFiles(InputError):
    """An archive that cannot be read as one stream. That of a tar may show only after its first member."""


class SourceFile:
    def __init__(self, path: Path, block_bytes: int = BLOCK_BYTES) -> None:
        self.path, self.block_bytes = path, block_bytes
        self.recorded_bytes: int | None = None
        """Set for a recording: this much of the file is read, and it may end anywhere, unless it is sealed."""
        self.unfinished = False
        """Whether reading a recording to its end left part of a line or of a compressed block."""
        self.counts_frames = False
        """Set for a JSON document, in which errors give the number of a frame and not of a line."""

    def error(self, problem: str, line: int | None = None) -> InputError:
        if self.counts_frames and line:
            return InputError(self.path, f"in frame {line:,}, {problem}")
        return InputError(self.path, problem, line)

    def warn(self, problem: str, line: int | None = None) -> None:
        logging.getLogger(__name__).warning("%s", self.error(problem, line))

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

    @cached_property
    def is_sealed(self) -> bool:
        """Whether it is packed in a way that no recorder writes bit by bit, and so must be whole."""
        return self._magic in (*_ZIP, _LZ4, _XZ) or bool(_BZIP2.match(self._magic)) or self.is_tar

    @property
    def is_zip(self) -> bool:
        return self._magic in _ZIP

    @cached_property
    def _magic(self) -> bytes:
        with self.path.open("rb") as raw:
            return raw.read(4)

    @cached_property
    def is_tar(self) -> bool:
        with self.inflated(may_be_cut=True) as stream:
            return members.is_tar(stream)

    @contextmanager
    def open(self, may_be_cut: bool = False) -> Iterator[IO[bytes]]:
        """The inflated bytes, or those of a tar's one file."""
        with self.inflated(may_be_cut) as stream:
            if not members.is_tar(stream):
                yield stream
                return
        with self.inflated(whole=True) as stream:
            yield io.BufferedReader(_OnlyMember(self, stream))

    @contextmanager
    def inflated(self, may_be_cut: bool = False, whole: bool = False) -> Iterator[io.BufferedReader]:
        """An xlsx workbook is a zip too, but is not unpacked. `whole` overrules `recorded_bytes`."""
        with ExitStack() as stack:
            raw, magic = stack.enter_context(self.path.open("rb")), self._magic
            if self.recorded_bytes is not None and magic not in _ZIP and not whole:
                raw, may_be_cut = io.BufferedReader(_Start(raw, self.recorded_bytes)), True
            inflated: Any = None
            if magic[:2] == _GZIP:
                inflated = igzip.open(raw)
            elif magic == _ZSTD:
                inflated = pa.CompressedInputStream(raw, "zstd")
            elif magic == _LZ4 or _BZIP2.match(magic):
                inflated = pa.CompressedInputStream(raw, "lz4" if magic == _LZ4 else "bz2")
            elif magic == _XZ:
                inflated = stack.enter_context(lzma.open(raw))
            elif magic in _ZIP and (inflated := self._member(raw, stack)) is None:
                raw.seek(0)
            may_be_cut &= magic[:2] == _GZIP or magic == _ZSTD
            yield raw if inflated is None else io.BufferedReader(_Guarded(self, inflated, raw, may_be_cut))

    def limit_inflation(self, packed: int, inflated: int) -> None:
        if inflated > min(MAX_INFLATED_BYTES, max(_RATIO_FROM, MAX_INFLATION * packed)):
            raise self.error(
                f"the file inflates past the limit of {MAX_INFLATION} times its size or "
                f"{MAX_INFLATED_BYTES >> 30} GiB. If it is market data, unpack or split it first."
            )

    def up_to_cut(self) -> Iterator[bytes]:
        """All that inflates from a gzip or zstd file with no end. The fast readers drop their last piece."""
        self.unfinished = self.recorded_bytes is not None
        with self.path.open("rb") as file, suppress(EOFError):
            is_gzip = file.peek(2)[:2] == _GZIP
            raw: Any = file if self.recorded_bytes is None else _Start(file, self.recorded_bytes)
            if is_gzip:
                yield from iter(gzip.GzipFile(fileobj=raw).read1, b"")
            else:
                inflater = zstandard.ZstdDecompressor().decompressobj(read_across_frames=True)
                # Small pieces, as a kilobyte can inflate to 32 MB.
                yield from map(inflater.decompress, iter(lambda: raw.read(1024), b""))

    def whole_lines(self) -> Iterator[memoryview]:
        """The file in pieces of about `block_bytes` that end in a line feed, without a UTF-8 byte-order mark."""
        with self.open() as stream:
            if self.head.startswith(BOM):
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
        return self.error(
            f"the line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB. Check that the file has one "
            "message or row a line.",
            before + 1,
        )

    def _member(self, raw: IO[bytes], stack: ExitStack) -> Any:
        try:
            archive = stack.enter_context(zipfile.ZipFile(raw))
        except (zipfile.BadZipFile, NotImplementedError, ValueError, struct.error):
            raise self.error(f"the zip is cut short or damaged. {AGAIN}") from None
        if "[Content_Types].xml" in archive.namelist():
            return None
        if not (files := members.of_zip(archive)):
            return io.BytesIO()
        if len(files) > 1:
            raise SeveralFiles(self.path, f"the zip holds {len(files)} files. Unpack it.")
        try:
            member: Any = stack.enter_context(archive.open(files[0]))
        except (zipfile.BadZipFile, NotImplementedError, RuntimeError, OSError) as error:
            raise self.error(f"the zip cannot be opened ({error}). Unpack it with another tool.") from None
        if files[0].compress_type != zipfile.ZIP_DEFLATED:
            return member
        # `zipfile` has checked the header. ISA-L inflates several times as fast, and checks the CRC as gzip.
        return igzip.open(_AsGzip(raw, files[0]))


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


class _Start(io.RawIOBase):
    """The first bytes of a file that may be growing."""

    def __init__(self, raw: Any, size: int) -> None:
        self._raw, self._size = raw, size

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return int(self._raw.tell())

    def readinto(self, buffer: Any) -> int:
        return int(self._raw.readinto(memoryview(buffer)[: self._size - self.tell()]))


class _OnlyMember(io.RawIOBase):
    """The file in a tar, read straight from the tar's stream, as `tarfile` would copy it several times."""

    def __init__(self, file: SourceFile, stream: Any) -> None:
        self._file, self._stream = file, stream
        self._size = self._left = self._next_size() or 0
        self._has_ended = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._stream.readinto(memoryview(buffer)[: self._left])
        if self._left and not count:
            raise self._file.error(f"the tar is cut short or damaged. {AGAIN}")
        self._left -= count
        if not (count or self._has_ended):
            self._stream.read(-self._size % tarfile.BLOCKSIZE)
            if self._size and self._next_size() is not None:
                raise SeveralFiles(self._file.path, "the tar holds several files. Unpack it.")
            # The compression's own checksum comes last.
            while self._stream.read(BLOCK_BYTES):
                pass
            self._has_ended = True
        return int(count)

    def _next_size(self) -> int | None:
        try:
            with tarfile.open(fileobj=self._stream, mode="r|", bufsize=tarfile.BLOCKSIZE) as tar:
                member = next((each for each in tar if members.is_data(each)), None)
        except tarfile.TarError as error:
            raise self._file.error(f"the tar is cut short or damaged ({error}). {AGAIN}") from None
        if member and member.issparse():
            raise SeveralFiles(self._file.path, "the tar holds a sparse file. Unpack it.")
        return member.size if member else None


class _AsGzip(io.RawIOBase):
    """A zip member's deflate stream, with the header and trailer that make it a gzip file."""

    def __init__(self, raw: IO[bytes], member: zipfile.ZipInfo) -> None:
        raw.seek(member.header_offset + 26)
        raw.seek(sum(struct.unpack("<HH", raw.read(4))), io.SEEK_CUR)
        self._raw, self._left = raw, member.compress_size
        self._header = io.BytesIO(b"\x1f\x8b\x08" + bytes(7))
        self._trailer = io.BytesIO(struct.pack("<II", member.CRC, member.file_size & 0xFFFFFFFF))

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if count := self._header.readinto(buffer):
            return count
        count = self._raw.readinto(memoryview(buffer)[: self._left])  # type: ignore[attr-defined]
        self._left -= count
        return int(count or self._trailer.readinto(buffer))


class _Guarded(io.RawIOBase):
    """Enforces the decompression limits, and turns a stream's failures into errors that name the file."""

    def __init__(self, file: SourceFile, inflated: Any, raw: IO[bytes], may_be_cut: bool) -> None:
        self._file, self._inflated, self._raw, self._given = file, inflated, raw, 0
        self._may_be_cut = may_be_cut
        self._rest: Iterator[bytes] | None = None
        self._piece = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            count = self._inflate(buffer)
        except DAMAGE as error:
            raise self._file.error(
                f"the file is cut short or damaged after {self._given:,} inflated bytes ({error}). {AGAIN}"
            ) from None
        self._given += count
        self._file.limit_inflation(self._raw.tell(), self._given)
        return count

    def _inflate(self, buffer: Any) -> int:
        if self._rest is None:
            try:
                return int(self._inflated.readinto(buffer))
            except DAMAGE:
                if not self._may_be_cut:
                    raise
            self._rest = _after(self._file.up_to_cut(), self._given)
        while not (count := self._piece.readinto(buffer)) and (piece := next(self._rest, None)):
            self._piece = io.BytesIO(piece)
        return count


def _after(pieces: Iterator[bytes], skipped: int) -> Iterator[bytes]:
    for piece in pieces:
        if len(piece) > skipped:
            yield piece[skipped:]
        skipped = max(0, skipped - len(piece))
