from datetime import UTC, datetime

from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.ingest.readers import reader, recognise
from depthstore.ingest.sources.options import Options


def read(path, **options):
    file, options = SourceFile(path), Options(**options)
    assert recognise(file, options) == "calendars"
    (releases,) = reader("calendars").read(file, options)
    return releases.frame


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def spans(frame):
    covered = frame.select("covered_from", "covered_to").drop_nulls().unique().sort("covered_from")
    return [tuple(f"{moment:%F %R}".removesuffix(" 00:00") for moment in span) for span in covered.rows()]
