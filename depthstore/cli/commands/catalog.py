from depthstore.cli.options import DEFAULT_LAKE, LakeOption


def catalog(lake: LakeOption = DEFAULT_LAKE) -> None:
    """Write catalog.duckdb anew, as is needed after moving or copying a lake."""
    from depthstore.lake import Lake
    from depthstore.lake.catalog import write_catalog

    print(write_catalog(Lake(lake)))
