"""Building the partitions of a view that are missing or stale."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from depthstore.errors import DepthstoreError
from depthstore.feature_store.audit.audit import audit_probe
from depthstore.feature_store.build.inputs import Inputs
from depthstore.feature_store.build.plan import ViewPlan, days_in_reach
from depthstore.feature_store.registry.registration import enrol, is_registered
from depthstore.feature_store.registry.versions import Versions
from depthstore.features.view import View
from depthstore.lake import Day

_ROW_GROUP_ROWS = 32_768
_PARQUET = {"compression": "snappy", "compression_level": None}
"""Computed floats hardly compress, and reads spend most of their time decoding them."""


def materialize(
    plan: ViewPlan, view: View, views: Mapping[str, View], wanted: Callable[[Day], bool] = lambda day: True
) -> list[Day]:
    """Bring the wanted days up to date, after what they need of other views. It gives those that it built.

    The market days in reach must have been built and judged.
    """
    lake, definition = plan.lake, view.definition
    todo = plan.work(definition, wanted)
    reach = {near for day in todo.build for near in days_in_reach(definition, day)}
    for name in definition.upstream:
        materialize(plan, views[name], views, reach.__contains__)
        Versions(lake).servable(name)
    # Built-in views pass this in the test suite, and all views are audited on real days once built.
    if not (view.built_in or is_registered(lake, view)) and (problem := audit_probe(lake, view, views)):
        raise DepthstoreError(problem)
    enrol(lake, view, views)
    table = replace(Versions(lake).table(definition), parquet=_PARQUET)
    inputs, staged = Inputs(plan), []
    for day in todo.build:
        computed = inputs.rows(view, day)
        rows = table.schema.empty_table() if computed is None else computed.to_arrow()
        if sorted(rows.column_names) != sorted(table.schema.names):
            raise DepthstoreError(
                f"{view} returned the columns {rows.column_names} for {day}, but has {table.schema.names}. "
                "A view must return the same columns for every day."
            )
        staged.append(lake.stage(table, day, plan.provenance(definition, day), rows, _ROW_GROUP_ROWS))
    if staged or todo.remove:
        lake.commit(table, staged, todo.remove)
    return todo.build
