from depthstore.cli.options import DEFAULT_LAKE, LakeOption
from depthstore.cli.output import printable


def features(lake: LakeOption = DEFAULT_LAKE) -> None:
    """Print the reference of every feature and label view, the lake's own included, as Markdown."""
    from depthstore.feature_store.registry.declared import declared_views
    from depthstore.feature_store.registry.reference import reference
    from depthstore.feature_store.registry.versions import Versions
    from depthstore.lake import Lake

    opened = Lake(lake)
    views = [*Versions(opened).all(), *(view.definition for view in declared_views(opened).values())]
    print(printable(reference({str(view): view for view in views}.values())), end="")
