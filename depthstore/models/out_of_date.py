"""The studies' tables are a record of their last build, and stay readable. A query is told when that is behind."""

import re
from importlib import import_module

from depthstore.errors import DepthstoreError
from depthstore.lake import Lake
from depthstore.lake.pending import pending


def out_of_date(lake: Lake, query: str) -> list[str]:
    """The studies that the query names a table of, and whose inputs or settings have changed since their build."""
    named = set(re.findall(r"\w+", query.lower())).intersection(lake.table_names())
    studies = [each for each in ("liquidity", "direction") if any(name.startswith(each) for name in named)]
    return [study for study in studies if not lake.as_of and _is_stale(lake, study)]


def _is_stale(lake: Lake, study: str) -> bool:
    derivations = import_module(f"depthstore.models.{study}.derivations").derivations(lake)
    try:
        return any(pending(each, lake).stale for each in derivations)
    except DepthstoreError:
        return True  # Settings that cannot be read are not those that it ran with.
