"""The versions of views that a lake holds, as a reader sees them: without their code."""

import json
import re
from collections.abc import Container
from functools import cached_property

from depthstore.errors import DepthstoreError
from depthstore.feature_store.registry.tables import VIEW_DEFINITIONS, unserved
from depthstore.features.view import Definition
from depthstore.lake import Lake, Table

_REFERENCE = re.compile(r"(?:(?:features|labels)\.)?(\w+?)(?:(?:@|_v)(\d+))?")
STORED_VIEW = re.compile(r"\w+\.(\w+)_v(\d+)")


class Versions:
    def __init__(self, lake: Lake) -> None:
        self.lake = lake
        self._definitions: dict[str, Definition] = {}

    @cached_property
    def tables(self) -> dict[tuple[str, int], str]:
        """Table names by name and version, in that order."""
        matches = (STORED_VIEW.fullmatch(key[0]) for key in self.lake.files(VIEW_DEFINITIONS.name))
        return dict(sorted(((match[1], int(match[2])), match[0]) for match in matches if match))

    @cached_property
    def unserved(self) -> dict[str, str]:
        return unserved(self.lake)

    def all(self, leave_out: Container[str] = ()) -> list[Definition]:
        """`leave_out` has table names."""
        return [self.get(f"{name}@{n}") for (name, n), table in self.tables.items() if table not in leave_out]

    def get(self, reference: str) -> Definition:
        """By `name@version`, or by name for the highest version."""
        if reference not in self._definitions:
            stored = self.lake.files(VIEW_DEFINITIONS.name)[(self._table_name(reference),)]
            text = self.lake.parquet(stored).read(["definition"], use_threads=False)["definition"][0].as_py()
            self._definitions[reference] = Definition.from_json(json.loads(text))
        return self._definitions[reference]

    def servable(self, reference: str) -> Definition:
        """It raises if the view, or one that it reads, failed the audit."""
        view = self.get(reference)
        self._refuse_leak(view.table_name)
        return view

    def table(self, view: Definition) -> Table:
        log = self.lake.log(view.table_name)
        if log is None:
            raise DepthstoreError(f"The table {view.table_name} is missing. Run `depthstore build`.")
        return log.table

    def _refuse_leak(self, table_name: str) -> None:
        if table_name in self.unserved:
            raise DepthstoreError(self.unserved[table_name])

    def _table_name(self, reference: str) -> str:
        match = _REFERENCE.fullmatch(reference.strip())
        name, version = match.groups() if match else (reference, None)
        versions = {key[1]: table for key, table in self.tables.items() if key[0] == name}
        if versions and (version is None or int(version) in versions):
            return versions[max(versions) if version is None else int(version)]
        for table in self.unserved:
            if (
                (failed := STORED_VIEW.fullmatch(table))
                and failed[1] == name
                and version in (None, failed[2])
            ):
                self._refuse_leak(table)
        if versions:
            raise DepthstoreError(
                f"{name} has no version {version}. It has: {', '.join(map(str, versions))}."
            )
        if name.startswith("event_") and any(
            self.lake.log(f"{each}.{name}") for each in ("features", "labels")
        ):
            raise DepthstoreError(
                f"{name} has a row for each event window. Read it with SQL, by `window_id`."
            )
        built = ", ".join(dict.fromkeys(key[0] for key in self.tables)) or "none"
        raise DepthstoreError(
            f"The lake has no view {name!r}. Run `depthstore build` if it is not built yet; a feature is written "
            f"view:feature. Built views: {built}."
        )
