"""Where a planned day's rows come from: a file just read, the file again, or the lake if the file is gone."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa

from depthstore.errors import DepthstoreError, InputError
from depthstore.ingest.days.choice import Part
from depthstore.ingest.days.holdings import Holdings
from depthstore.ingest.days.plan import INCOMPLETE, definition, sources_in
from depthstore.ingest.days.spool import Spool
from depthstore.ingest.sources.registry import SOURCES, UPDATES, Source, registered, registry
from depthstore.ingest.sources.scanner import SourceScanner
from depthstore.lake import Lake

Spools = Mapping[tuple[str, str], Spool]
"""The rows of files, by path and fingerprint."""
_SHORT_TAIL = 10_000


def _by_fingerprint(lake: Lake) -> dict[str, list[Source]]:
    copies: dict[str, list[Source]] = {}
    for versions in registry(lake).versions.values():
        for source in versions:
            copies.setdefault(source.fingerprint, []).append(source)
    return copies


class DayInputs:
    def __init__(self, lake: Lake, spools: Spools) -> None:
        """`spools` are of files just read, and stay the caller's to close."""
        self._lake, self._scanner = lake, SourceScanner(lake, registered(lake))
        self.holdings = Holdings(lake)
        self._opened: dict[tuple[str, str], Spool] = {}
        self._spools = ChainMap(self._opened, dict(spools))
        self._at_hand: dict[tuple[str, str], bool] = {}
        self._copies = lake.cached(_by_fingerprint, SOURCES.name)

    def has_file(self, source: Source) -> bool:
        return any(map(self._is_at_hand, self._copies_of(source)))

    def can_give(self, part: Part) -> bool:
        return self.has_file(part.source) or bool(self.holdings.of(part))

    def spool(self, part: Part) -> Spool:
        """One that holds the part's rows, or as many of them as the lake has."""
        if (spool := self._read_already(part.source)) is not None:
            return spool
        held = self.holdings.of(part)
        merged_with = [frozenset(sources_in(each.build.provenance)) for each in held]
        # A day with no other source was not cut, so the short tail of yesterday's file need not be inflated.
        built = held[0].build.provenance if merged_with == [{part.source.source_id}] else None
        is_whole = built and INCOMPLETE not in built.inputs and built.definition == definition(part)
        is_short = part.piece.kind == UPDATES and part.piece.rows <= _SHORT_TAIL
        if not (is_whole and is_short and not held[0].shift):
            try:
                return self.of_file(part.source)
            except InputError:
                if not held:
                    raise
        from depthstore.ingest.days.stored import stored_batches

        spool = Spool(self._lake.storage.workspace)
        spool.merged_with = frozenset.intersection(*merged_with)
        for holding in held:
            try:
                for batch in stored_batches(self._lake, part, holding):
                    spool.add(batch)
            except (pa.ArrowInvalid, OSError) as error:
                raise DepthstoreError(
                    f"{part.source.path} is gone, and the lake's rows of {part.piece.day} cannot be read "
                    f"({error}). Put the file back, or run `depthstore check`."
                ) from None
        return spool

    def of_file(self, source: Source) -> Spool:
        if (spool := self._read_already(source)) is not None:
            return spool
        for each in filter(self._is_at_hand, self._copies_of(source)):
            again, spool = self._scanner.scan(Path(each.path), each.given, each.recorded_bytes)
            if again.fingerprint == source.fingerprint:
                self._spools[each.path, each.fingerprint] = spool
                return spool
            spool.close()
        raise InputError(
            source.path,
            "the file is gone or has changed. Put it back, or give up its rows with `depthstore forget`.",
        )

    def keep_only(self, needed: Mapping[str, int]) -> None:
        """`needed` counts, by fingerprint, the days that are still to be made of each source."""
        for key in [key for key in self._opened if not needed.get(key[1])]:
            self._opened.pop(key).close()

    def close(self) -> None:
        self.keep_only({})

    def _copies_of(self, source: Source) -> list[Source]:
        """A path can say the instrument, so the same fingerprint is not enough."""
        copies = self._copies.get(source.fingerprint, [])
        return [each for each in copies if each.pieces is source.pieces or each.pieces == source.pieces]

    def _read_already(self, source: Source) -> Spool | None:
        keys = ((each.path, each.fingerprint) for each in self._copies_of(source))
        return next((self._spools[key] for key in keys if key in self._spools), None)

    def _is_at_hand(self, source: Source) -> bool:
        key = source.path, source.fingerprint
        if key not in self._at_hand:
            self._at_hand[key] = key in self._spools or self._scanner.has_same_bytes(source)
        return self._at_hand[key]
