"""Saved training sets. A manifest holds no features: it says how to read them again, and what must come out."""

import io
import re
from datetime import datetime
from typing import Any

import polars as pl
import pydantic
import xxhash

from depthstore.errors import DepthstoreError
from depthstore.lake import Lake

FOLDER = "training_sets"


class Manifest(pydantic.BaseModel):
    """Durations and the grid's times are microseconds. `files` are those of the lake that reading it opens."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, defer_build=True)

    as_of: datetime
    features: list[str]
    labels: list[str]
    grid: dict[str, Any] | None
    max_age: int | None
    keep_unlabelled: bool
    rows: int
    digest: str
    held_back: list[str]
    synthetic: bool
    files: list[str]


def digest(frame: pl.DataFrame) -> str:
    """Of the values alone, so that it outlasts the libraries' own formats."""
    hashed = xxhash.xxh3_128()
    for column in frame:
        values = column.drop_nulls().to_physical()
        hashed.update(column.is_null().to_numpy().tobytes())
        hashed.update(
            "\0".join(values).encode() if values.dtype == pl.String else values.to_numpy().tobytes()
        )
    return hashed.hexdigest()


def names(lake: Lake) -> list[str]:
    files = (each.base_name for each in lake.storage.list(FOLDER))
    return sorted(name.removesuffix(".json") for name in files if name.endswith(".json"))


def save(lake: Lake, name: str, manifest: Manifest, requests: pl.DataFrame | None) -> str:
    path = _path(name)
    if lake.storage.exists(path):
        earlier, their_requests = read(lake, name)
        same = ("features", "labels", "grid", "digest")
        alike = requests is None or (their_requests is not None and requests.equals(their_requests))
        if not alike or any(getattr(earlier, each) != getattr(manifest, each) for each in same):
            raise DepthstoreError(
                f"Another training set is saved as {name!r}. Choose a new name, or delete that one."
            )
        return lake.storage.uri(path)
    for file in manifest.files:
        if not lake.storage.exists(file):
            raise DepthstoreError(
                f"{lake.storage.uri(file)} has been deleted since. Make the training set again."
            )
    if requests is not None:
        packed = io.BytesIO()
        requests.write_parquet(packed)
        lake.storage.put(_path(name, "requests"), packed.getvalue())
    lake.storage.put(path, manifest.model_dump_json(indent=1).encode())
    return lake.storage.uri(path)


def read(lake: Lake, name: str) -> tuple[Manifest, pl.DataFrame | None]:
    """The manifest and, unless they were a grid, the requests."""
    manifest = _manifest(lake, name)
    if manifest.grid is not None:
        return manifest, None
    path = _path(name, "requests")
    try:
        return manifest, pl.read_parquet(lake.storage.get(path) or b"")
    except pl.exceptions.PolarsError:
        raise DepthstoreError(
            f"{lake.storage.uri(path)} is missing or damaged. Restore it from a backup."
        ) from None


def delete(lake: Lake, name: str) -> None:
    if name not in names(lake):
        raise _unknown(lake, name)
    for kind in ("json", "requests"):
        lake.storage.delete(_path(name, kind))


def needed_files(lake: Lake) -> set[str]:
    """The files, relative to the lake, that saved training sets are read from."""
    return {file for name in names(lake) for file in _manifest(lake, name).files}


def _manifest(lake: Lake, name: str) -> Manifest:
    content = lake.storage.get(_path(name))
    if content is None:
        raise _unknown(lake, name)
    try:
        return Manifest.model_validate_json(content)
    except pydantic.ValidationError as error:
        raise DepthstoreError(
            f"{lake.storage.uri(_path(name))} is not a manifest: {error.errors()[0]['msg']}. Restore or delete it."
        ) from None


def _unknown(lake: Lake, name: str) -> DepthstoreError:
    return DepthstoreError(
        f"No training set is saved as {name!r}. Saved: {', '.join(names(lake)) or 'none'}."
    )


def _path(name: str, kind: str = "json") -> str:
    if not re.fullmatch(r"\w[\w .+@=-]{0,99}", name):
        raise DepthstoreError(
            f"A training set's name is up to 100 letters, digits, spaces and _.+@=-, and starts with one of the first "
            f"two; got {name!r}."
        )
    return f"{FOLDER}/{name}.{kind}"
