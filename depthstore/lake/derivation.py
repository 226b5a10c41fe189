"""How some tables come from others. `reconcile` builds them; status, repair and the Dagster assets read the same."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from depthstore.lake.lake import Lake
from depthstore.lake.provenance import Provenance
from depthstore.lake.tables import Key, Table
from depthstore.lake.writer import Staged
from depthstore.progress import Progress
from depthstore.times import Month

ALL_EARLIER = 1_000_000
"""For `Upstream.days_before`."""

Among = Callable[[Any], bool]
"""Chooses partitions by key."""
Wanted = Mapping[Any, Provenance | Mapping[str, Provenance] | None]
"""By key: one provenance for all the tables, or one for each table that should have the key, or None to leave the
key as it is."""
Made = Iterable[tuple[Table, Any]]
"""Each table with its rows for one key: a Polars frame, an Arrow table, or a file that is already staged."""


class Upstream(NamedTuple):
    """A table that is read, and how many days of it are needed on either side of the days being made."""

    table: str
    days_before: int = 0
    days_after: int = 0


class CheckSpec(NamedTuple):
    """A check on one of a derivation's tables, which the Dagster UI shows for each month."""

    table: str
    name: str
    description: str


class Finding(NamedTuple):
    """The result of a check on one month. It passed if there is no problem."""

    problems: Sequence[str] = ()
    """Sentences that give the place, the cause and the remedy."""
    is_error: bool = False
    figures: Mapping[str, float] = {}


class Derivation(ABC):
    """Declare `name`, `group`, `tables` and `upstream`, and write `wanted` and `make`. The rest is optional."""

    name: str
    group: str
    tables: Sequence[Table]
    """They share their keys, and are committed in this order."""
    upstream: Sequence[Upstream] = ()
    monthly = True
    """Whether a key ends in a date or a month. If not, the tables are always brought up to date whole."""
    checks: Sequence[CheckSpec] = ()
    selected_with: Sequence[str] = ()
    """Assets of other derivations, with which `build --select` chooses this one too."""
    gates: str | None = None
    """A table of another derivation, which is not served until this one has passed it. Its readers wait for both."""

    @abstractmethod
    def wanted(self, lake: Lake, among: Among) -> Wanted:
        """The partitions that should exist, worked out from the table logs. Keys outside `among` may be left out."""

    def make(self, lake: Lake, key: Any) -> Made:
        """The rows of one wanted key. Raising `DepthstoreError` fails this key alone."""
        raise NotImplementedError(f"{self.name} must define make or session")

    @contextmanager
    def session(self, lake: Lake, keys: Sequence[Any], progress: Progress) -> Iterator[Callable[[Any], Made]]:
        """Gives the function that makes each of these keys in turn. Override it to share work between them."""
        yield partial(self.make, lake)

    def prepare(self, lake: Lake, among: Among) -> None:  # noqa: B027
        """Runs once in a build, before any partition is made. Raising `DepthstoreError` stops them all."""

    def admit(self, lake: Lake, staged: Sequence[Staged]) -> None:  # noqa: B027
        """Runs before each commit. Raising `DepthstoreError` keeps these files, and all after them, out."""

    def along_with(self, lake: Lake, keys: Sequence[Any]) -> Iterable[Key]:
        """Other keys that cost little more to make together with these."""
        return ()

    def problem(self, lake: Lake) -> str | None:
        """Why the tables cannot be built at all."""
        return None

    def findings(self, lake: Lake, month: Month | None) -> Mapping[str, Finding]:
        """The result of each of `checks`, by name, from what the lake holds."""
        return {}

    def figures(self, lake: Lake, month: Month | None) -> Mapping[str, Mapping[str, float]]:
        """Numbers for the Dagster UI to show with a month, by table."""
        return {}

    @property
    def assets(self) -> tuple[str, ...]:
        return tuple(asset_name(table.name) for table in self.tables)

    def __repr__(self) -> str:
        return self.name


def asset_name(table_name: str) -> str:
    """`book_state` for `features.book_state_v1`: the versions of a view share one asset.

    `series_funding` for `series.funding`, since a view may have a series' name.
    """
    if table_name.startswith("series."):
        return table_name.replace(".", "_")
    return re.sub(r"_v\d+$", "", table_name.rpartition(".")[2])
