"""`catalog.duckdb`: views and macros only, so that any DuckDB client can query the lake with no extension."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb
import xxhash

from depthstore.errors import DepthstoreError
from depthstore.lake.lake import Lake
from depthstore.lake.provenance import fingerprint
from depthstore.lake.sql import OFFLINE, Relation, literal, prepare, qualified, select

if TYPE_CHECKING:
    from depthstore.feature_store.read.relations import Relations

FILE_NAME = "catalog.duckdb"
_Stamps = dict[str, str]
"""Each view, with a fingerprint of all that it was made from."""


def write_catalog(lake: Lake) -> str:
    """Bring the catalog up to date and rename it into place, so that clients with the old one are undisturbed.

    Only the views whose tables have changed are bound again.
    """
    from depthstore.feature_store.read.relations import Relations

    storage = lake.storage
    record = storage.workspace / "catalog.json"
    content = storage.get(FILE_NAME) or b""
    written = _recorded(record, content)
    # Look again after writing, since ours may have replaced a newer one. A few times are enough: a writer that is
    # still committing will write the catalog when it is done.
    for _ in range(4):
        relations = Relations(lake := lake.served())
        if (stamps := {name: relations.stamp(name) for name in relations.tables}) == written:
            break
        content = _updated(lake, relations, content if written else b"", written, stamps)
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


def _updated(lake: Lake, relations: Relations, content: bytes, written: _Stamps, stamps: _Stamps) -> bytes:
    changed = [view for view in {**written, **stamps} if written.get(view) != stamps.get(view)]
    # To drop most views costs more than to bind the rest again, and leaves the file twice as large.
    if 2 * len(changed) > len(stamps):
        content, changed = b"", list(stamps)
    with lake.storage.scratch() as scratch:
        draft = Path(scratch) / FILE_NAME
        if content:
            draft.write_bytes(content)
        try:
            # DuckDB 1 cannot open the default format of later versions.
            with duckdb.connect(draft, config={**OFFLINE, "storage_compatibility_version": "v1.0.0"}) as db:
                db.begin()
                prepare(db, lake)
                db.execute(f"create schema if not exists {_marker(lake)}")

                def rows_of(relation: Relation) -> str:
                    return f"from ({select(db, lake, relation)}) where {_at_home(lake)}"

                for view in changed:
                    db.execute(f"drop view if exists {qualified(view)}")
                    db.execute(f"drop macro table if exists {qualified(view)}")
                    if view in stamps:
                        db.execute(f"create view {qualified(view)} as {rows_of(relations.get(view))}")
                for view in filter(changed.__contains__, stamps):
                    if macro := relations.macro(view, rows_of):
                        db.execute(macro)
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
