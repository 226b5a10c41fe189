"""Finding the product's derivations: each module named `derivations.py` has a function `derivations(lake)`."""

from importlib import import_module
from pathlib import Path

import depthstore
from depthstore.errors import DepthstoreError
from depthstore.lake import Lake
from depthstore.lake.derivation import asset_name
from depthstore.lake.graph import Graph
from depthstore.models.custom.derivations import Folds

_STUDIES = (("models", "liquidity"), ("models", "direction"))


def graph_of(lake: Lake, studies: bool = True) -> Graph:
    """All derivations of a lake, the user's views and models included."""
    root = Path(depthstore.__file__).parent
    modules = (path.relative_to(root).with_suffix("").parts for path in sorted(root.rglob("derivations.py")))
    derivations = [
        derivation
        for parts in modules
        if studies or parts[:2] not in _STUDIES
        for derivation in import_module(".".join([depthstore.__name__, *parts])).derivations(lake)
    ]
    tables = {
        "sources",
        *(table.name for each in derivations for table in each.tables if "@" not in each.name),
    }
    taken = set(map(asset_name, tables))
    if clashes := taken.intersection(each.assets[0] for each in derivations if "@" in each.name):
        raise DepthstoreError(f"The view {min(clashes)} has the name of a built-in table. Choose another.")
    folds = {each.assets[0] for each in derivations if isinstance(each, Folds)}
    if clashes := folds.intersection(each.assets[0] for each in derivations if not isinstance(each, Folds)):
        raise DepthstoreError(f"The view {min(clashes)} has the name of a model's folds. Choose another.")
    return Graph(derivations)
