"""Bringing a derivation's tables up to date: build, check, commit and remove."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from depthstore.errors import DepthstoreError
from depthstore.lake.commit import Conflict
from depthstore.lake.derivation import Among, Derivation, Made
from depthstore.lake.lake import Lake
from depthstore.lake.pending import Pending, pending
from depthstore.lake.period import everything
from depthstore.lake.provenance import Provenance
from depthstore.lake.tables import Key, Table
from depthstore.lake.writer import Staged
from depthstore.progress import Progress, quiet

_COMMIT_SECONDS = 20
"""A kill loses at most about this much work."""
_ROUNDS = 20
_Batch = dict[Key, dict[str, tuple[Table, Staged]]]
"""By key and table name. A table that is left out loses that key."""


@dataclass
class Reconciled:
    lake: Lake
    """The lake afterwards."""
    done: set[Key] = field(default_factory=set)
    """The keys that were written or removed."""
    failed: dict[Key, str] = field(default_factory=dict)

    @property
    def problems(self) -> list[str]:
        return list(dict.fromkeys(self.failed.values()))


def reconcile(
    derivation: Derivation, lake: Lake, among: Among = everything, progress: Progress = quiet
) -> Reconciled:
    """Make the chosen partitions what the derivation wants. A key that fails is listed, and stops no other."""
    result = Reconciled(lake)
    # Another writer may change the inputs, or the same partitions, meanwhile. So look again until nothing is left.
    for _ in range(_ROUNDS):
        result.lake = lake = result.lake.latest()
        work = pending(derivation, lake, among)
        if others := set(derivation.along_with(lake, list(work.build))):
            work = pending(derivation, lake, lambda key: key in others or among(key))
        if result.failed.keys() >= set(work.keys):
            return result
        with suppress(Conflict):
            _carry_out(derivation, work, result, progress)
    raise DepthstoreError(f"Another writer keeps replacing {derivation.name}. Stop it, and run this again.")


def _carry_out(derivation: Derivation, work: Pending, result: Reconciled, progress: Progress) -> None:
    lake, keys = result.lake, [key for key in work.build if key not in result.failed]
    batch: _Batch = {key: {} for key in work.remove}
    with derivation.session(lake, keys, progress) as make:
        committed_at = time.monotonic()
        for key in keys:
            try:
                batch[key] = _stage(lake, make, key, work.build[key])
            except DepthstoreError as error:
                result.failed[key] = str(error)
            if time.monotonic() - committed_at > _COMMIT_SECONDS:
                if not _publish(derivation, batch, work, result):
                    return
                batch, committed_at = {}, time.monotonic()
    _publish(derivation, batch, work, result)


def _stage(
    lake: Lake, make: Callable[[Any], Made], key: Key, provenances: Mapping[str, Provenance]
) -> dict[str, tuple[Table, Staged]]:
    return {
        table.name: (
            table,
            rows if isinstance(rows, Staged) else lake.stage(table, key, provenances[table.name], rows),
        )
        for table, rows in list(make(key))
    }


def _publish(derivation: Derivation, batch: _Batch, work: Pending, result: Reconciled) -> bool:
    """Check the batch, and commit it if it passes."""
    lake, staged = result.lake, [file for files in batch.values() for _, file in files.values()]
    try:
        if staged:
            derivation.admit(lake, staged)
    except Conflict:
        raise
    except DepthstoreError as error:
        for file in staged:
            lake.storage.delete(file.path)
        result.failed |= dict.fromkeys((key for key in work.keys if key not in result.done), str(error))
        return False
    for name in (table.name for table in derivation.tables):
        made = [files[name] for files in batch.values() if name in files]
        dropped = [key for key, files in batch.items() if name not in files]
        if made:
            lake.commit(made[0][0], [file for _, file in made], dropped)
        elif dropped and (log := lake.log(name)):
            lake.commit(log.table, [], dropped)
    result.done.update(batch)
    return True
