"""The short-horizon direction study. `load_model` returns a fitted model to predict with."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from depthstore.models.direction.serving import DirectionModel, load_model

__all__ = ["DirectionModel", "load_model"]


def __getattr__(name: str) -> Any:
    # `build` imports this package to see what is stale, and must not wait for SciPy and Numba.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from depthstore.models.direction import serving

    return getattr(serving, name)
