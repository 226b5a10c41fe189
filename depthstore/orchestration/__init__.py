"""Running derivations: `build`, and Dagster's definitions, sensors and servers."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from depthstore.orchestration.definitions import build_definitions

__all__ = ["build_definitions"]


def __getattr__(name: str) -> object:
    """Import Dagster on first use, so that `build` does not load it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from depthstore.orchestration.definitions import build_definitions

    return build_definitions
