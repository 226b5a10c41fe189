"""One module a vendor format. Each has:

- `recognises(file, options) -> bool`, by content. It raises `InputError` for a similar, unsupported format.
- `read(file, options) -> Iterator[Batch]`, in memory that does not grow with the file. Any fault in the file
  raises `InputError` with the line and the remedy.

Every reader before the right one is imported, so the JSON readers come first and need no Polars, and Numba is
imported only to read.
"""

from collections.abc import Iterator
from importlib import import_module
from typing import Protocol, cast

from depthstore.ingest.batches import Batch
from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.ingest.sources.options import Options

NAMES = (
    "bybit_stream",
    "binance_stream",
    "tardis_updates",
    "series",
    "tardis",
    "crypto_lake",
    "binance_trades",
    "bybit_trades",
    "calendars",
    "tables",
)
"""In the order in which they are tried."""
USE_MAPPINGS = frozenset({"series", "tardis", "crypto_lake", "tables"})
"""Readers whose files are read again when `[[ingest.mappings]]` changes."""
EDITIONS = {"binance_stream": 1}
"""Raise one when a reader begins to give rows for more tables. Its files are then read again, and as their
fingerprints stay, no day that they had made is rebuilt."""


class Reader(Protocol):
    def recognises(self, file: SourceFile, options: Options) -> bool: ...

    def read(self, file: SourceFile, options: Options) -> Iterator[Batch]: ...


def reader(name: str) -> Reader:
    return cast(Reader, import_module(f"{__name__}.{name}"))


def recognise(file: SourceFile, options: Options) -> str:
    """The name of the reader for a file that is not empty."""
    for name in NAMES:
        if reader(name).recognises(file, options):
            return name
    raise file.error(
        f"the format is not recognised; the file starts with {file.head[:80]!r}. docs/files.md lists the "
        "formats, and how to map the columns of any other table.",
        1,
    )
