"""Saved training sets: their rows as Parquet, and a manifest. Nothing that later happens to the lake changes them."""

import io
import re
from contextlib import suppress
from datetime import date

import polars as pl
import pydantic
import xxhash

from depthstore.errors import DepthstoreError
from depthstore.feature_store.training import format_1
from depthstore.feature_store.training.history import Sequences
from depthstore.feature_store.training.training_set import HELD_BACK_SCHEMA, Manifest, TrainingSet
from depthstore.lake import Lake

FOLDER = "training_sets"
_FIRST_STEP = "__first_step"


class Record(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(defer_build=True)

    manifest: Manifest
    feature_names: list[str]
    label_names: list[str]
    held_back: list[tuple[str, str, date, str]]
    unlabelled: int
    checksum: str
    """Of the file of rows, and a part of its name, so that two sets saved at once never mix."""
    steps_checksum: str | None = None
    """Likewise, of the file with the steps of its history."""


def names(lake: Lake) -> list[str]:
    files = (each.base_name for each in lake.storage.list(FOLDER))
    return sorted(name.removesuffix(".json") for name in files if name.endswith(".json"))


def save(lake: Lake, name: str, data: TrainingSet) -> str:
    if not lake.storage.exists(_path(name)):
        _write(lake, name, data)
    elif not _same(load(lake, name), data):
        raise DepthstoreError(
            f"Another training set is saved as {name!r}. Choose a new name, or delete that one."
        )
    return lake.storage.uri(_path(name))


def load(lake: Lake, name: str) -> TrainingSet:
    record = _record(lake, name)
    if isinstance(record, format_1.SavedRecipe):
        requests = None if record.grid else _rows(lake, _path(name, "requests"))
        try:
            return format_1.read_again(lake, record, requests)
        except DepthstoreError as error:
            raise DepthstoreError(f"The training set {name!r} cannot be read: {error}") from None
    frame = _rows(lake, _path(name, f"{record.checksum}.parquet"), record.checksum)
    sequences = None
    if record.steps_checksum and record.manifest.history:
        steps = _rows(lake, _path(name, f"{record.steps_checksum}.parquet"), record.steps_checksum)
        times, starts = steps.drop_in_place("ts").to_numpy(), frame.drop_in_place(_FIRST_STEP).to_numpy()
        sequences = Sequences(steps.to_numpy(order="c"), times, starts, record.manifest.history)
    held_back = pl.DataFrame(record.held_back, HELD_BACK_SCHEMA, orient="row")
    columns = record.feature_names, record.label_names
    return TrainingSet(
        frame, *columns, held_back, record.unlabelled, record.manifest, lake.address, sequences
    )


def delete(lake: Lake, name: str) -> None:
    if name not in names(lake):
        raise _unknown(lake, name)
    lake.storage.delete(_path(name))
    for each in lake.storage.list(FOLDER):
        if re.fullmatch(rf"{re.escape(name)}\.(requests|[0-9a-f]{{16}}\.parquet)", each.base_name):
            lake.storage.delete(f"{FOLDER}/{each.base_name}")


def migrate(lake: Lake) -> list[str]:
    """Store the rows of each set that has only a recipe. Gives the problem of each that cannot be read."""
    problems = []
    for name in names(lake):
        try:
            if isinstance(_record(lake, name), format_1.SavedRecipe):
                _write(lake, name, load(lake, name))
        except DepthstoreError as error:
            problems.append(str(error))
    return problems


def needed_files(lake: Lake) -> set[str]:
    """The files, relative to the lake, that sets with only a recipe are read from."""
    records = (_record(lake, name) for name in names(lake))
    return {file for each in records if isinstance(each, format_1.SavedRecipe) for file in each.files}


def _write(lake: Lake, name: str, data: TrainingSet) -> None:
    frame, steps = data.frame, None
    if (sequences := data.sequences) is not None:
        frame = frame.with_columns(pl.Series(_FIRST_STEP, sequences.starts))
        steps = pl.from_numpy(sequences.steps, orient="row").with_columns(ts=sequences.times)
    record = Record(
        manifest=data.manifest,
        feature_names=data.feature_names,
        label_names=data.label_names,
        held_back=data.held_back.rows(),
        unlabelled=data.unlabelled,
        checksum=_put(lake, name, frame),
        steps_checksum=None if steps is None else _put(lake, name, steps),
    )
    lake.storage.put(_path(name), record.model_dump_json(indent=1).encode())


def _put(lake: Lake, name: str, rows: pl.DataFrame) -> str:
    rows.write_parquet(packed := io.BytesIO())
    checksum = xxhash.xxh3_64_hexdigest(packed.getbuffer())
    lake.storage.put(_path(name, f"{checksum}.parquet"), packed.getvalue())
    return checksum


def _same(kept: TrainingSet, data: TrainingSet) -> bool:
    """The digest covers a history, which the frame does not hold."""
    plain = kept.sequences is None and data.sequences is None
    columns = (kept.feature_names, kept.label_names) == (data.feature_names, data.label_names)
    return (
        columns and kept.frame.equals(data.frame) and (plain or kept.manifest.digest == data.manifest.digest)
    )


def _rows(lake: Lake, path: str, checksum: str | None = None) -> pl.DataFrame:
    content = lake.storage.get(path) or b""
    with suppress(pl.exceptions.PolarsError):
        if checksum in (None, xxhash.xxh3_64_hexdigest(content)):
            return pl.read_parquet(content)
    raise DepthstoreError(f"{lake.storage.uri(path)} is missing or damaged. Restore it from a backup.")


def _record(lake: Lake, name: str) -> Record | format_1.SavedRecipe:
    content = lake.storage.get(_path(name))
    if content is None:
        raise _unknown(lake, name)
    try:
        return pydantic.TypeAdapter(Record | format_1.SavedRecipe).validate_json(content)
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
