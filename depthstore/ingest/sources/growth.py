"""Recordings that are still being written."""

from collections.abc import Iterable
from pathlib import Path

from depthstore.errors import InputError
from depthstore.ingest import readers
from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.ingest.sources.options import Options
from depthstore.ingest.sources.registry import RECORDINGS, Source, registered
from depthstore.ingest.sources.scanner import SourceScanner
from depthstore.lake import Lake
from depthstore.times import MINUTE


def is_recording(lake: Lake, path: Path) -> bool:
    """Whether any number of its lines is a sound file, unlike a download that is under way."""
    try:
        options = Options(mappings=SourceScanner(lake, {}).settings.mappings)
        return readers.recognise(SourceFile(path), options) in RECORDINGS
    except (InputError, OSError):
        return False


def only_adds_later_rows(before: Lake, sources: Iterable[Source]) -> bool:
    """Whether these readings correct nothing that the lake had: each is a recording that grew, or began afterwards."""
    known = registered(before)
    scanner = SourceScanner(before, known)
    reached: dict[object, int] = {}
    for piece in (piece for source in known.values() for piece in source.pieces):
        feed = piece.kind, piece.day[:2]
        reached[feed] = max(piece.last_at, reached.get(feed, 0))

    def only_adds(source: Source) -> bool:
        if (old := known.get(source.path)) and scanner.has_same_bytes(old):
            return True
        # A recorder's next file can repeat the last moments of the one before.
        return all(
            each.first_at > reached.get((each.kind, each.day[:2]), 0) - MINUTE for each in source.pieces
        )

    return all(source.format in RECORDINGS and only_adds(source) for source in sources)
