"""One module a vendor format. Each has:

- `read(file, options) -> Iterator[Batch]`, in memory that does not grow with the file. Any fault in the file
  raises `InputError` with the line and the remedy.
- For a venue's JSON frames, a `DIALECT`, which works in any wrapper (`parsing.recordings`).
- For a table, `recognises(file, options) -> bool`, by content. It raises `InputError` for a similar, unsupported
  format.

Every reader before the right one is imported, so those of frames come first and need no Polars, and Numba is
imported only to read.
"""

from collections.abc import Iterator
from importlib import import_module
from typing import Protocol, cast

from depthstore.ingest.batches import Batch
from depthstore.ingest.parsing.recordings import Dialect
from depthstore.ingest.parsing.recordings.layout import Venues, find_layout, why_no_frames
from depthstore.ingest.parsing.source_file import BOM, HEAD_BYTES, SourceFile, excerpt
from depthstore.ingest.sources.options import Options
from depthstore.ingest.sources.registry import EMPTY, RECORDINGS, Source

TABLES = (
    "tardis_updates",
    "databento",
    "series",
    "tardis",
    "crypto_lake",
    "binance_trades",
    "bybit_trades",
    "calendars",
    "tables",
)
"""In the order in which they are tried."""
NAMES = (*RECORDINGS, *TABLES)
ARCHIVE = "archives"
"""The reader of a zip or tar of several files, each of which has one of the others."""
USE_MAPPINGS = frozenset({"series", "tardis", "crypto_lake", "tables", ARCHIVE})
"""Readers whose files are read again when `[[ingest.mappings]]` changes. The others use only those of frames."""
EDITIONS = {"binance_stream": 1, "tables": 1}
"""Raise one when a reader begins to give rows for more tables. Its files are then read again, and as their
fingerprints stay, no day that they had made is rebuilt."""


class Reader(Protocol):
    DIALECT: Dialect

    def recognises(self, file: SourceFile, options: Options) -> bool: ...

    def read(self, file: SourceFile, options: Options) -> Iterator[Batch]: ...


def reader(name: str) -> Reader:
    return cast(Reader, import_module(f"{__name__}.{name}"))


def is_outdated(source: Source) -> bool:
    """Whether today's reader finds more in it. In tables, that is only whose side Coinbase's trades give."""
    if source.format == "tables" and all(venue != "coinbase" for venue, _ in source.instruments):
        return False
    return source.edition < EDITIONS.get(source.format, 0)


def venues() -> Venues:
    return {name: reader(name).DIALECT.is_frame for name in RECORDINGS}


def recognise(file: SourceFile, options: Options) -> str:
    """The name of the file's reader, or EMPTY."""
    if len(file.head) < HEAD_BYTES and not file.head.removeprefix(BOM).strip():
        return EMPTY
    if layout := find_layout(file, options, venues()):
        return layout.reader
    for name in TABLES:
        if reader(name).recognises(file, options):
            return name
    raise why_no_frames(file) or file.error(
        f"the format is not recognised; the file starts with {excerpt(file.head[:80])}. docs/files.md lists the "
        "formats, and how to map the columns of any other table.",
        1,
    )
