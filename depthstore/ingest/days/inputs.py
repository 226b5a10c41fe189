"""Where a planned day's rows come from: a file just read, the file again, or the lake if the file is gone."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from depthstore.errors import InputError
from depthstore.ingest.days.plan import Part, key_of
from depthstore.ingest.days.spool import Spool
from depthstore.ingest.sources.registry import UPDATES, Piece, Source
from depthstore.ingest.sources.scanner import SourceScanner
from depthstore.lake import Day


class DayInputs:
    def __init__(self, scanner: SourceScanner, spools: dict[tuple[str, str], Spool]) -> None:
        """`spools` are by path and fingerprint."""
        self._surveyor, self._lake, self._spools = scanner, scanner.lake, spools
        self._copies: dict[str, list[Source]] = {}
        for source in scanner.known.values():
            self._copies.setdefault(source.fingerprint, []).append(source)

    def can_give(self, part: Part) -> bool:
        return any(map(self._is_at_hand, self._holders(part.source, part.piece))) or bool(
            self._stored_inputs(part)
        )

    def has_rows_of_others(self, table: str, day: Day, parts: Iterable[Part]) -> bool:
        """Whether the stored day was made from any source that is not among these."""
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
        if not whole_tail:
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
                again, spool = self._surveyor.scan(Path(each.path), each.given)
                if again.fingerprint == source.fingerprint:
                    self._spools[each.path, each.fingerprint] = spool
                    return spool
                spool.close()
        raise InputError(source.path, "the file is gone or has changed. Put it back, or ingest it again.")

    def keep_only(self, fingerprints: Iterable[str]) -> None:
        kept = set(fingerprints)
        for key in [key for key in self._spools if key[1] not in kept]:
            self._spools.pop(key).close()

    def _holders(self, source: Source, piece: Piece | None) -> list[Source]:
        return [each for each in self._copies[source.fingerprint] if piece is None or piece in each.pieces]

    def _is_at_hand(self, source: Source) -> bool:
        if (source.path, source.fingerprint) in self._spools:
            return True
        return self._surveyor.is_up_to_date(Path(source.path), source.given) or self._surveyor.has_same_bytes(
            source
        )

    def _stored_inputs(self, part: Part) -> list[str]:
        """The sources of the stored day, if this part's is one of them."""
        table, day = key_of(part.piece)
        stored = self._lake.files(table).get(day)
        if stored is None:
            return []
        provenance = self._lake.provenance(stored)
        same_kind = provenance.definition.startswith(part.piece.kind)
        if not same_kind or provenance.inputs.get(part.input_name) != part.source.fingerprint:
            return []
        return [name for name in provenance.inputs if name.startswith("source ")]
