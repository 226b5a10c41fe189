"""The `[features]` section of `depthstore.toml`."""

from depthstore.lake import Lake
from depthstore.lake.settings import Section


class FeatureSettings(Section):
    modules: tuple[str, ...] = ()
    """Modules that declare views: importable names, or `.py` files relative to the lake."""
    include: tuple[str, ...] = ()
    """Views to build although they are declared `on_request`."""
    from_minute_snapshots: tuple[str, ...] = ()
    """Sub-minute views to build even from books that are a minute or more apart."""
    accept_unproven_levels: bool = False
    """Compute from levels that the feed does not prove, which may lack resting orders."""


def feature_settings(lake: Lake) -> FeatureSettings:
    return lake.settings.section("features", FeatureSettings)
