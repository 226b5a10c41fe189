"""`catalog.duckdb`: views only, so that any DuckDB client can query the lake with no extension."""

from pathlib import Path

import duckdb
from filelock import FileLock

from depthstore.lake.lake import Lake
from depthstore.lake.sql import OFFLINE, create_views, view_names

FILE_NAME = "catalog.duckdb"


def write_catalog(lake: Lake) -> str:
    """Make the catalog anew and rename it into place, so that clients with the old one open are undisturbed."""
    # Under the lock, a catalog of older files cannot replace one of newer files.
    with FileLock(lake.storage.workspace / "catalog.lock"), lake.storage.scratch() as scratch:
        lake.refresh()
        draft = Path(scratch) / FILE_NAME
        with duckdb.connect(draft, config={**OFFLINE}) as connection:
            if lake.storage.remote:
                from fsspec.implementations.arrow import ArrowFSWrapper

                connection.register_filesystem(ArrowFSWrapper(lake.storage.filesystem))
            connection.begin()
            create_views(connection, lake, view_names(lake))
            connection.commit()
        lake.storage.put(FILE_NAME, draft.read_bytes())
    return lake.storage.uri(FILE_NAME)
