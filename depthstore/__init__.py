"""An order-book data platform with a point-in-time feature store."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from depthstore.errors import DepthstoreError
    from depthstore.feature_store.store import FeatureStore
    from depthstore.features.declare import feature_view, label_view
    from depthstore.features.inputs import Input
    from depthstore.models.custom.declare import model
    from depthstore.models.custom.fitted import load_model

__all__ = ["DepthstoreError", "FeatureStore", "Input", "feature_view", "label_view", "load_model", "model"]

_HOMES = {
    "DepthstoreError": "errors",
    "FeatureStore": "feature_store.store",
    "Input": "features.inputs",
    "feature_view": "features.declare",
    "label_view": "features.declare",
    "load_model": "models.custom.fitted",
    "model": "models.custom.declare",
}


def __getattr__(name: str) -> object:
    """Names are imported on first use, so that the command line starts at once."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
