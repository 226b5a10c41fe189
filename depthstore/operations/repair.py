"""Making damaged files anew. One that cannot be made is left as it is, and reported."""

from collections.abc import Sequence

import pyarrow as pa

from depthstore.errors import DepthstoreError
from depthstore.feature_store.registry.tables import LEAKY_VIEWS, VIEW_DEFINITIONS
from depthstore.ingest import pipeline
from depthstore.ingest.recovery import mend_logs
from depthstore.ingest.sources.registry import SOURCES, restore
from depthstore.lake import Lake, Provenance
from depthstore.lake.damage import Damage, find_damage, record
from depthstore.lake.graph import Graph
from depthstore.lake.reconcile import reconcile
from depthstore.progress import Progress, quiet

_UNDECLARED = "that version of the view is no longer declared. Declare it again, or put the file back."


def repair(graph: Graph, lake: Lake, progress: Progress = quiet) -> dict[Damage, str]:
    """Find the damaged files and rebuild them. Gives the reason for each that could not be rebuilt.

    Raises if the registry of sources is one of those, as nothing can then be built safely.
    """
    damaged = find_damage(lake := mend_logs(lake, progress))
    for each in damaged:
        progress(f"damaged: {each.describe(lake)}")
        if each.table == SOURCES.name and not restore(lake, each.key):
            raise DepthstoreError(
                f"{each.describe(lake)}. It is unrecoverable, as its spare is damaged too. Restore it from a "
                "backup, or ingest the source files into a new lake."
            )
        if each.table == LEAKY_VIEWS.name:
            _keep_unserved(lake, each.key[0])
    damaged = [each for each in damaged if each.table != SOURCES.name]
    lake = record(lake, damaged)
    reasons: dict[Damage, str] = {}
    if damaged:
        # A source may have been moved or corrected since it was read.
        pipeline.register_changes(lake, progress)
    for derivation in graph.order:
        if own := [each for each in damaged if graph.makers.get(_table_of(each)) is derivation]:
            among = {each.key for each in own if each.table != VIEW_DEFINITIONS.name}.__contains__
            try:
                derivation.prepare(lake.latest(), among)
                failed = reconcile(derivation, lake, among).failed
            except DepthstoreError as error:
                failed = {each.key: str(error) for each in own}
            reasons |= {each: failed.get(each.key, "it cannot be rebuilt.") for each in own}
    return {each: reasons.get(each, _UNDECLARED) for each in still_damaged(lake, damaged)}


def still_damaged(lake: Lake, damaged: Sequence[Damage]) -> list[Damage]:
    """Those that have not been replaced. The lake's list of damaged files is cut down to them."""
    lake = lake.latest()
    left = [each for each in damaged if lake.files(each.table).get(each.key) == each.stored]
    record(lake, left)
    return left


def _table_of(damage: Damage) -> str:
    """A view's record of its definition is written by the view's own derivation."""
    return damage.key[0] if damage.table == VIEW_DEFINITIONS.name else damage.table


def _keep_unserved(lake: Lake, table: str) -> None:
    """Removing a damaged record of a failed audit would serve the view."""
    problem = f"{table} once failed the leakage audit, and is not served. Run `depthstore check`."
    rows = pa.Table.from_pylist([{"problem": problem}], LEAKY_VIEWS.schema)
    lake.commit(
        LEAKY_VIEWS, [lake.stage(LEAKY_VIEWS, (table,), Provenance(table, {"problem": problem}), rows)]
    )
