"""Registering a version of a view in the lake, and refusing one that has changed since."""

import inspect
import io
import json
from collections.abc import Mapping
from dataclasses import asdict
from itertools import groupby
from pathlib import Path

import polars as pl
import pyarrow as pa

from depthstore.errors import DepthstoreError
from depthstore.feature_store.audit.compare import difference
from depthstore.feature_store.audit.probe import probe_output
from depthstore.feature_store.build.inputs import Inputs
from depthstore.feature_store.build.plan import plan_for
from depthstore.feature_store.registry.tables import VIEW_DEFINITIONS
from depthstore.features.view import Definition, View
from depthstore.lake import Lake, Provenance, Table, fingerprint
from depthstore.lake.delta_log import TableLog

_TOLERANCE = 1e-6


def is_registered(lake: Lake, view: View) -> bool:
    stored = lake.files(VIEW_DEFINITIONS.name).get((view.definition.table_name,))
    return stored is not None and stored.path not in lake.damaged


def is_restated(lake: Lake, view: View) -> bool:
    """Whether a correction or a setting has changed a registered view's rows, which are then all built again."""
    then, now = recorded(lake, view)[0], view.definition
    return (then.revision, then.accepts_unproven) != (now.revision, now.accepts_unproven)


def register(lake: Lake, view: View, views: Mapping[str, View]) -> None:
    """Record a new version, or a known one's new wording. It raises if a known one computes something else."""
    if is_registered(lake, view) and not is_restated(lake, view):
        verify(lake, view, views)
        output = recorded(lake, view)[2]
    else:
        output = probe_output(view, views, lake)
    if absent := view.definition.per_second.keys() - {*output.columns}:
        raise DepthstoreError(f"{view} has {min(absent)!r} in per_second, but does not return it.")
    record(lake, view, _source_hash(view), output)


def record(lake: Lake, view: View, source_hash: str, output: pl.DataFrame) -> None:
    """Keep a view's definition, and make its table with the columns of `output`."""
    key, declared = (view.definition.table_name,), view.definition.as_json()
    provenance = Provenance(str(view), {"declared": fingerprint(declared), "source": source_hash})
    if (
        is_registered(lake, view)
        and lake.is_current(VIEW_DEFINITIONS.name, key, provenance)
        and lake.log(key[0])
    ):
        return
    TableLog.ensure(lake.storage, table_of(view, output), extend=True)
    packed = io.BytesIO()
    output.write_parquet(packed)
    row = [json.dumps(declared)], [source_hash], [packed.getvalue()]
    staged = lake.stage(
        VIEW_DEFINITIONS, key, provenance, pa.table(list(row), schema=VIEW_DEFINITIONS.schema)
    )
    lake.commit(VIEW_DEFINITIONS, [staged])


def verify(lake: Lake, view: View, views: Mapping[str, View]) -> None:
    """Raise unless a registered view is declared as it was and gives the rows that it gave."""
    if is_restated(lake, view):
        return
    before, source_hash, output = recorded(lake, view)
    then, now = asdict(before), asdict(view.definition)
    for each in (then, now):
        # Other columns show in its output, and other instruments change no row.
        inputs = {name: read | {"columns": None} for name, read in each["inputs"].items()}
        each.update(description="", instruments=(), samples=False, inputs=inputs)
    change = next((f"its {name} is not what it was" for name in now if now[name] != then[name]), None)
    if change is None and (found := difference(output, probe_output(view, views, lake), _TOLERANCE)):
        change = f"on a fixed probe input, {found}"
    if change is None and source_hash != _source_hash(view):
        change = _difference_from_stored(lake, view, views)
    if change is not None:
        raise DepthstoreError(
            f"{view} has changed what it computes without a new version: {change}. Raise its version to "
            f"{view.definition.version + 1}, or undo the change."
        )


def _difference_from_stored(lake: Lake, view: View, views: Mapping[str, View]) -> str | None:
    """The probe cannot meet every instrument, threshold or window, so edited code must also remake real days."""
    plan, definition = plan_for(lake, views), view.definition
    files = lake.files(definition.table_name)
    for _, own in groupby((day for day in files if files[day].rows > 1), lambda day: day[:2]):
        days = [day for day in own if plan.can_remake(definition, day)]
        for day in sorted({*days[:1], *days[-1:]}, reverse=True):
            kept = pl.DataFrame(lake.parquet(files[day]).read())
            if found := difference(kept, Inputs(plan).rows(view, day), _TOLERANCE):
                return f"on {day}, {found}"
    return None


def recorded(lake: Lake, view: View) -> tuple[Definition, str, pl.DataFrame]:
    row = lake.parquet(lake.files(VIEW_DEFINITIONS.name)[(view.definition.table_name,)]).read().to_pylist()[0]
    return (
        Definition.from_json(json.loads(row["definition"])),
        row["source_hash"],
        pl.read_parquet(row["probe_output"]),
    )


def is_edited(lake: Lake, view: View) -> bool:
    """Whether the text of a registered view has changed, which may or may not change what it computes."""
    return is_registered(lake, view) and recorded(lake, view)[1] != _source_hash(view)


def _source_hash(view: View) -> str:
    """Of its module, and of the user's other modules in that folder from which it imports."""
    file = Path(inspect.getfile(view.function))
    if view.built_in or not file.is_file():
        return ""
    modules = map(inspect.getmodule, getattr(view.function, "__globals__", {}).values())
    files = {Path(name) for each in modules if (name := getattr(each, "__file__", None))} - {file}
    own = sorted(each for each in files if each.parent == file.parent and each.is_file())
    return fingerprint(*(each.read_bytes() for each in (file, *own)))


def table_of(view: View, output: pl.DataFrame) -> Table:
    kinds = output.head(0).to_arrow().schema
    fields = [
        (each.name, pa.string() if output.schema[each.name] == pl.String else each.type) for each in kinds
    ]
    return Table(
        view.definition.table_name, view.definition.description.partition("\n")[0], pa.schema(fields)
    )
