"""What is left to do for each view, from the table logs."""

from typing import NamedTuple

from depthstore.feature_store.build.plan import ViewPlan
from depthstore.feature_store.registry.declared import declared_views
from depthstore.feature_store.registry.versions import Versions
from depthstore.lake import Day, Lake


class ViewStatus(NamedTuple):
    """`problem` says why the view is not served at all. One that is not `declared` can be read but not rebuilt."""

    view: str
    declared: bool
    built: list[Day]
    missing: list[Day]
    stale: list[Day]
    problem: str | None


def view_status(lake: Lake) -> list[ViewStatus]:
    """For every version that is declared or in the lake."""
    versions, declared = Versions(lake), {key: view.definition for key, view in declared_views(lake).items()}
    kept = [key for name, version in versions.tables if (key := f"{name}@{version}") not in declared]
    definitions = declared | {key: versions.get(key) for key in kept}
    plan, statuses = ViewPlan(lake, definitions.__getitem__), []
    for key, view in definitions.items():
        todo, files = plan.work(view), lake.files(view.table_name)
        stale = sorted([*(day for day in todo.build if day in files), *todo.remove])
        missing = [day for day in todo.build if day not in files]
        problem = versions.unserved.get(view.table_name)
        statuses.append(
            ViewStatus(key, key in declared, sorted(files.keys() - {*stale}), missing, stale, problem)
        )
    return statuses
