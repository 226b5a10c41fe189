"""Macro calendars: ForexFactory, FXStreet, Investing.com or a plain table, as CSV, JSON, xlsx or Parquet."""

from collections.abc import Iterator

from depthstore.ingest.batches import Releases
from depthstore.ingest.calendar.documents import calendar_tables, is_calendar_file
from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.ingest.sources.options import Options
from depthstore.market.schemas import SYNTHETIC_PREFIX


def recognises(file: SourceFile, options: Options) -> bool:
    return is_calendar_file(file)


def read(file: SourceFile, options: Options) -> Iterator[Releases]:
    from depthstore.ingest.calendar.releases import read_releases

    with calendar_tables(file) as tables:
        frame = read_releases(tables, options)
    yield Releases(frame, frame["name"].str.starts_with(f"{SYNTHETIC_PREFIX.title()} ").any())
