"""What a derivation has left to do: the one comparison of what is wanted with what is stored."""

from collections.abc import Mapping
from typing import NamedTuple

from depthstore.errors import DepthstoreError
from depthstore.lake.derivation import Among, Derivation, Wanted
from depthstore.lake.lake import Lake
from depthstore.lake.period import everything
from depthstore.lake.provenance import Provenance
from depthstore.lake.tables import Key


class Pending(NamedTuple):
    build: dict[Key, Mapping[str, Provenance]]
    """The keys that are missing, stale or damaged, in order, with the provenance of each table that should have it."""
    remove: list[Key]
    stored: set[Key]
    """The keys that any of the tables has."""
    wanted: Wanted

    @property
    def keys(self) -> list[Key]:
        return [*self.build, *self.remove]

    @property
    def unbuilt(self) -> list[Key]:
        return [key for key in self.build if key not in self.stored]

    @property
    def stale(self) -> list[Key]:
        return [key for key in self.keys if key in self.stored]


def pending(derivation: Derivation, lake: Lake, among: Among = everything) -> Pending:
    among = among if derivation.monthly else everything
    files = {table.name: lake.files(table.name) for table in derivation.tables}
    stored = set(filter(among, set().union(*files.values())))
    offered = derivation.wanted(lake, among)
    wanted, build = {key: offered[key] for key in sorted(filter(among, offered))}, {}
    for key, provenance in wanted.items():
        if provenance is None:
            continue
        by_table = dict.fromkeys(files, provenance) if isinstance(provenance, Provenance) else provenance
        have = {name: each[key] for name, each in files.items() if key in each}
        if have.keys() != by_table.keys() or any(
            file.fingerprint != by_table[name].fingerprint or file.path in lake.damaged
            for name, file in have.items()
        ):
            build[key] = by_table
    return Pending(build, sorted(stored - wanted.keys()), stored, wanted)


def require_built(derivation: Derivation, lake: Lake, among: Among = everything) -> None:
    """Raise unless those partitions are up to date."""
    if keys := pending(derivation, lake, among).keys:
        place = " ".join(map(str, (derivation.name, *keys[0])))
        raise DepthstoreError(f"{place} is not built, or is stale. Run `depthstore build`.")
