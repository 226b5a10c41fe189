"""`catalog.duckdb`: views only, so that any DuckDB client can query the lake with no extension."""

import json
from pathlib import Path

import duckdb
import xxhash
from filelock import FileLock

from depthstore.errors import DepthstoreError
from depthstore.feature_store.registry.tables import LEAKY_VIEWS
from depthstore.lake import settings
from depthstore.lake.lake import Lake
from depthstore.lake.provenance import fingerprint
from depthstore.lake.sql import OFFLINE, create_views, literal, qualified, register_storage, view_names
from depthstore.lake.writer import folder_of
from depthstore.market.verdicts import HELD_BACK, JUDGED_TABLES

FILE_NAME = "catalog.duckdb"
_DECIDE_WHAT_IS_SERVED = (*JUDGED_TABLES, HELD_BACK.name, LEAKY_VIEWS.name)
"""Of features and labels."""
_Stamps = dict[str, str]
"""Each view, with a fingerprint of all that it was made from."""


def write_catalog(lake: Lake) -> str:
    """Bring the catalog up to date and rename it into place, so that clients with the old one are undisturbed.

    Only the views whose tables have changed are bound again.
    """
    storage = lake.storage
    record = storage.workspace / "catalog.json"
    with FileLock(storage.workspace / "catalog.lock"):
        content = storage.get(FILE_NAME) or b""
        written = _recorded(record, content)
        # The lock does not reach other machines, so look again after writing: ours may have replaced a newer one.
        # A few times are enough, as a writer that is still committing will write the catalog when it is done.
        for _ in range(3 if storage.remote else 1):
            if (stamps := _stamps(lake)) == written:
                break
            content = _updated(lake, content if written else b"", written, stamps)
            storage.put(FILE_NAME, content)
            record.write_text(json.dumps({xxhash.xxh3_64_hexdigest(content): stamps}))
            written = stamps
    return storage.uri(FILE_NAME)


def _recorded(record: Path, content: bytes) -> _Stamps:
    """What this catalog was made from, if this machine made it."""
    try:
        return dict(json.loads(record.read_text()).get(xxhash.xxh3_64_hexdigest(content), {}))
    except (FileNotFoundError, json.JSONDecodeError):
        return {}


def _stamps(lake: Lake) -> _Stamps:
    views = view_names(lake)
    newest = {table: _newest_commit(lake, table) for table in {*views.values(), *_DECIDE_WHAT_IS_SERVED}}
    served = [newest[table] for table in _DECIDE_WHAT_IS_SERVED]
    lake_itself = lake.address, lake.storage.get(settings.FILE_NAME)
    return {
        view: fingerprint(lake_itself, table, newest[table], served if "." in view else None)
        for view, table in views.items()
    }


def _newest_commit(lake: Lake, table: str) -> tuple[str, int] | None:
    entries = lake.storage.list(f"{folder_of(table)}/_delta_log")
    return max(
        ((each.base_name, each.mtime_ns) for each in entries if each.extension == "json"), default=None
    )


def _updated(lake: Lake, content: bytes, written: _Stamps, stamps: _Stamps) -> bytes:
    lake = Lake(lake.address)
    changed = [view for view in {**written, **stamps} if written.get(view) != stamps.get(view)]
    with lake.storage.scratch() as scratch:
        draft = Path(scratch) / FILE_NAME
        if content and len(changed) < len(stamps):
            draft.write_bytes(content)
        try:
            # DuckDB 1 cannot open the default format of later versions.
            with duckdb.connect(draft, config={**OFFLINE, "storage_compatibility_version": "v1.0.0"}) as db:
                register_storage(db, lake)
                db.begin()
                db.execute(f"create schema if not exists {_marker(lake)}")
                for view in changed:
                    db.execute(f"drop view if exists {qualified(view)}")
                create_views(db, lake, stamps.keys() & changed, _at_home(lake))
                db.commit()
                db.checkpoint()
        except duckdb.Error as error:
            raise DepthstoreError(
                f"{lake.storage.uri(FILE_NAME)} was left as it was: {error}\nFree space if the disk is full, or "
                "run `depthstore check` if a file is damaged. Then run `depthstore catalog`."
            ) from None
        return draft.read_bytes()


def _marker(lake: Lake) -> str:
    """An empty schema, by which a view finds its own database under whatever name that was attached."""
    return f"lake_{fingerprint(lake.address)}"


def _at_home(lake: Lake) -> str:
    """Views hold absolute paths, so those of a copied lake would read the original. This makes them fail.

    A catalog that was given another name is not part of a copied lake, and works anywhere.
    """
    home = lake.storage.uri(FILE_NAME)
    problem = (
        f"This catalog works only when opened as {home}, or under another file name. If the lake was copied "
        "or moved, run `depthstore catalog --lake DIR` on it."
    )
    return (
        f"(select case when bool_or(path <> {literal(home)} and parse_filename(path) = '{FILE_NAME}') "
        f"then error({literal(problem)}) else true end "
        f"from duckdb_databases() join duckdb_schemas() using (database_name) "
        f"where schema_name = '{_marker(lake)}')"
    )
