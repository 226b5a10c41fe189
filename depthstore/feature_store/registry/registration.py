"""Registering a version of a view in the lake, and refusing one that has changed since."""

import inspect
import io
import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import polars as pl
import pyarrow as pa

from depthstore.errors import DepthstoreError
from depthstore.feature_store.audit.compare import difference
from depthstore.feature_store.audit.probe import probe_output
from depthstore.feature_store.build.inputs import Inputs
from depthstore.feature_store.build.plan import plan_for
from depthstore.feature_store.registry.tables import VIEW_DEFINITIONS
from depthstore.features.view import View
from depthstore.lake import Lake, Provenance, Table, fingerprint
from depthstore.lake.delta_log import TableLog

_TOLERANCE = 1e-6


def is_registered(lake: Lake, view: View) -> bool:
    stored = lake.files(VIEW_DEFINITIONS.name).get((view.definition.table_name,))
    return stored is not None and stored.path not in lake.damaged


def register(lake: Lake, view: View, views: Mapping[str, View]) -> None:
    """Record a new version, or a known one's new wording. It raises if a known one computes something else."""
    key = (view.definition.table_name,)
    provenance = Provenance(
        str(view), {"declared": fingerprint(asdict(view.definition)), "source": _source_hash(view)}
    )
    if is_registered(lake, view):
        verify(lake, view, views)
        if lake.is_current(VIEW_DEFINITIONS.name, key, provenance) and lake.log(key[0]):
            return
        output = _recorded(lake, view)[2]
    else:
        output = probe_output(view, views, lake.settings.depth)
    if absent := view.definition.per_second.keys() - {*output.columns}:
        raise DepthstoreError(f"{view} has {min(absent)!r} in per_second, but does not return it.")
    TableLog.ensure(lake.storage, _table(view, output))
    packed = io.BytesIO()
    output.write_parquet(packed)
    row = [json.dumps(asdict(view.definition))], [_source_hash(view)], [packed.getvalue()]
    staged = lake.stage(
        VIEW_DEFINITIONS, key, provenance, pa.table(list(row), schema=VIEW_DEFINITIONS.schema)
    )
    lake.commit(VIEW_DEFINITIONS, [staged])


def verify(lake: Lake, view: View, views: Mapping[str, View]) -> None:
    """Raise unless a registered view is declared as it was and gives the rows that it gave."""
    then, source_hash, output = _recorded(lake, view)
    now = asdict(view.definition)
    for each in (then, now):
        each.update(description="", inputs=sorted(each["inputs"]))
    change = next((f"its {name} is not what it was" for name in now if now[name] != then[name]), None)
    if change is None and (
        found := difference(output, probe_output(view, views, lake.settings.depth), _TOLERANCE)
    ):
        change = f"on a fixed probe input, {found}"
    if change is None and source_hash != _source_hash(view):
        change = _difference_from_stored(lake, view, views)
    if change is not None:
        raise DepthstoreError(
            f"{view} has changed what it computes without a new version: {change}. Raise its version to "
            f"{view.definition.version + 1}, or undo the change."
        )


def _difference_from_stored(lake: Lake, view: View, views: Mapping[str, View]) -> str | None:
    """The probe cannot meet every threshold or fill every window, so edited code must also remake a real day."""
    plan, definition = plan_for(lake, views), view.definition
    for day, stored in reversed(list(lake.files(definition.table_name).items())):
        if stored.rows > 1 and plan.can_remake(definition, day):
            kept = pl.DataFrame(lake.parquet(stored).read())
            found = difference(kept, Inputs(plan).rows(view, day), _TOLERANCE)
            return found and f"on {day}, {found}"
    return None


def _recorded(lake: Lake, view: View) -> tuple[dict, str, pl.DataFrame]:
    row = lake.parquet(lake.files(VIEW_DEFINITIONS.name)[(view.definition.table_name,)]).read().to_pylist()[0]
    return json.loads(row["definition"]), row["source_hash"], pl.read_parquet(row["probe_output"])


def _source_hash(view: View) -> str:
    file = Path(inspect.getfile(view.function))
    return fingerprint(file.read_bytes()) if file.is_file() and not view.built_in else ""


def _table(view: View, output: pl.DataFrame) -> Table:
    kinds = output.head(0).to_arrow().schema
    fields = [
        (each.name, pa.string() if output.schema[each.name] == pl.String else each.type) for each in kinds
    ]
    return Table(
        view.definition.table_name, view.definition.description.partition("\n")[0], pa.schema(fields)
    )
