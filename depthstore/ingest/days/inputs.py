"""Where a planned day's rows come from: a file just read, the file again, or the lake if the file is gone."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Mapping
from pathlib import Path

from depthstore.errors import InputError
from depthstore.ingest.days.plan import BOOKS, COMPANION_TABLES, Part, definition, key_of
from depthstore.ingest.days.spool import Spool
from depthstore.ingest.sources.registry import UPDATES, Piece, Source, registered
from depthstore.ingest.sources.scanner import SourceScanner
from depthstore.lake import Day, Lake

Spools = Mapping[tuple[str, str], Spool]
"""The rows of files, by path and fingerprint."""


class DayInputs:
    def __init__(self, lake: Lake, spools: Spools) -> None:
        """`spools` are of files just read, and stay the caller's to close."""
        self._lake, self._scanner = lake, SourceScanner(lake, registered(lake))
        self._opened: dict[tuple[str, str], Spool] = {}
        self._spools = ChainMap(self._opened, dict(spools))
        self._copies: dict[str, list[Source]] = {}
        for source in self._scanner.known.values():
            self._copies.setdefault(source.fingerprint, []).append(source)

    def is_damaged(self, table: str, day: Day) -> bool:
        """Whether any stored file of the day is, so that none of its rows can stand in for a source."""
        names = (
            [table, *(each.name for each in COMPANION_TABLES if table == BOOKS)] if self._lake.damaged else []
        )
        files = (self._lake.files(name).get(day) for name in names)
        return any(stored.path in self._lake.damaged for stored in files if stored)

    def has_file(self, source: Source, piece: Piece | None = None) -> bool:
        return any(map(self._is_at_hand, self._holders(source, piece)))

    def can_give(self, part: Part) -> bool:
        return self.has_file(part.source, part.piece) or bool(self._stored_inputs(part))

    def has_rows_of_others(self, table: str, day: Day, parts: Iterable[Part]) -> bool:
        """Whether the stored day was made from any source that is not among these."""
        if self.is_damaged(table, day):
            return True
        stored = self._lake.files(table).get(day)
        inputs = self._lake.provenance(stored).inputs if stored else {}
        planned = {part.source.fingerprint for part in parts}
        return any(value not in planned for name, value in inputs.items() if name.startswith("source "))

    def spool(self, part: Part) -> Spool:
        """One that holds the part's rows."""
        holders = self._holders(part.source, part.piece)
        read = any((each.path, each.fingerprint) in self._spools for each in holders)
        inputs = [] if read else self._stored_inputs(part)
        # A day with no other source was not cut, so the short tail of yesterday's file need not be inflated.
        whole_tail = part.piece.kind == UPDATES and len(inputs) == 1 and part.piece.rows <= 10_000
        if not (whole_tail and self._has_todays_definition(part.piece)):
            try:
                return self.of_file(part.source, part.piece)
            except InputError:
                if not inputs:
                    raise
        from depthstore.ingest.days.stored import stored_batches

        spool = Spool(self._lake.storage.workspace)
        for batch in stored_batches(self._lake, part.piece, part.source.source_id):
            spool.add(batch)
        return spool

    def of_file(self, source: Source, piece: Piece | None = None) -> Spool:
        holders = self._holders(source, piece)
        for each in holders:
            if (each.path, each.fingerprint) in self._spools:
                return self._spools[each.path, each.fingerprint]
        for each in holders:
            if Path(each.path).is_file():
                again, spool = self._scanner.scan(Path(each.path), each.given)
                if again.fingerprint == source.fingerprint:
                    self._spools[each.path, each.fingerprint] = spool
                    return spool
                spool.close()
        raise InputError(
            source.path,
            "the file is gone or has changed. Put it back, or give up its rows with `depthstore forget`.",
        )

    def keep_only(self, fingerprints: Iterable[str]) -> None:
        kept = set(fingerprints)
        for key in [key for key in self._opened if key[1] not in kept]:
            self._opened.pop(key).close()

    def close(self) -> None:
        self.keep_only(())

    def _holders(self, source: Source, piece: Piece | None) -> list[Source]:
        return [each for each in self._copies[source.fingerprint] if piece is None or piece in each.pieces]

    def _is_at_hand(self, source: Source) -> bool:
        if (source.path, source.fingerprint) in self._spools:
            return True
        return self._scanner.is_up_to_date(Path(source.path), source.given) or self._scanner.has_same_bytes(
            source
        )

    def _has_todays_definition(self, piece: Piece) -> bool:
        """Rows that an older definition stored may lack something that the file has."""
        return self._lake.provenance(self._lake.files(BOOKS)[piece.day]).definition == definition(piece)

    def _stored_inputs(self, part: Part) -> list[str]:
        """The sources of the stored day, if this part's is one of them."""
        table, day = key_of(part.piece)
        stored = self._lake.files(table).get(day)
        if stored is None or self.is_damaged(table, day):
            return []
        provenance = self._lake.provenance(stored)
        same_kind = provenance.definition.startswith(part.piece.kind)
        if not same_kind or provenance.inputs.get(part.input_name) != part.source.fingerprint:
            return []
        return [name for name in provenance.inputs if name.startswith("source ")]
