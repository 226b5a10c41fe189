"""Recordings and archives of a venue's own JSON frames.

`layout` tells the wrapper, `wrappers` takes it off, `scan` and `lines` turn the frames into columns, and a
venue's module in `readers` makes batches of those. Numba is imported only to read.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from depthstore.errors import InputError
from depthstore.ingest.ahead import ahead
from depthstore.ingest.batches import Batch
from depthstore.ingest.parsing.instruments import settle
from depthstore.ingest.parsing.packed_file import AGAIN
from depthstore.ingest.parsing.recordings.keys import Keys
from depthstore.ingest.parsing.recordings.layout import RecordingLayout, find_layout
from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.ingest.sources.options import Options

if TYPE_CHECKING:
    from depthstore.ingest.parsing.recordings.lines import Lines


class Undecided(InputError):
    """A recording's opening does not show what it is. More lines may."""


class Frames(ABC):
    """One recording's frames, with all that must be remembered between blocks."""

    def __init__(self, file: SourceFile, options: Options, opening: Lines) -> None:
        """`opening` is the first lines, which are fed again afterwards."""
        self.file, self.options = file, options
        self.is_live = False
        """Whether each book message must be given at once, in order of arrival."""

    @abstractmethod
    def feed(self, lines: Lines) -> Iterator[Batch]:
        """The rows that no later line can change."""

    def close(self) -> Iterator[Batch]:
        """The rows that were held back."""
        return iter(())

    def instrument(self, venue: str, symbol: str | None) -> tuple[str, str]:
        return (
            settle(self.file, "venue", venue, self.options.venue),
            settle(self.file, "symbol", symbol, self.options.symbol),
        )


class Dialect(NamedTuple):
    """How one venue writes its frames."""

    is_frame: Callable[[Any], bool]
    """Whether a parsed JSON value is one of its frames, and could be no other venue's."""
    keys: Keys
    frames: Callable[[SourceFile, Options, Lines], Frames]

    def open(self, file: SourceFile, options: Options) -> Recording | None:
        """None if the file has no frame of this venue."""
        layout = find_layout(file, options, {"own": self.is_frame})
        return None if layout is None else Recording(self, file, options, layout)

    def read(self, file: SourceFile, options: Options) -> Iterator[Batch]:
        if recording := self.open(file, options):
            yield from recording.read()
            yield from recording.close()


class Recording:
    """The three steps from a recording's bytes to batches, each with its state. It pickles between blocks."""

    def __init__(
        self,
        dialect: Dialect,
        file: SourceFile,
        options: Options,
        layout: RecordingLayout,
        is_live: bool = False,
    ) -> None:
        from depthstore.ingest.parsing.recordings.lines import Scanner
        from depthstore.ingest.parsing.recordings.wrappers import Wrapper

        self.file, self.layout = file, layout
        file.counts_frames = layout.is_document
        opening = Wrapper(file, layout).unwrap(memoryview(bytearray(layout.opening + b"\n")))
        self.wrapper, self.scanner = Wrapper(file, layout), Scanner(file, dialect.keys, layout.tz)
        scanned = Scanner(file, dialect.keys, layout.tz).scan(opening)
        lines = next(scanned)
        if is_live:
            # Raises for a garbled line, which would hide those after it. In a file that is only the last, which is cut.
            next(scanned, None)
        self.frames = dialect.frames(file, options, lines)
        self.frames.is_live = is_live

    def read(self) -> Iterator[Batch]:
        """The rows of the file's blocks, but for those that a later line could change."""
        blocks = self.file.pieces() if self.layout.is_document else self.file.whole_lines()
        for block in ahead(map(self.wrapper.unwrap, blocks)):
            for lines in self.scanner.scan(block):
                yield from self.frames.feed(lines)

    def close(self) -> Iterator[Batch]:
        """The rows that were held back."""
        if self.wrapper.is_unfinished:
            if self.file.recorded_bytes is None or self.file.is_sealed:
                raise self.file.error(f"the JSON is cut short: its last bracket never closes. {AGAIN}")
            self.file.unfinished = True
        yield from self.frames.close()
