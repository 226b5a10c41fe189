"""Reading a training set from a lake: its rows, their labels, and then the features of those that have labels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import xxhash

from depthstore.errors import DepthstoreError
from depthstore.feature_store.holds import Holds
from depthstore.feature_store.read.features import Column, FeatureReader, age_limit, by_view
from depthstore.feature_store.training.history import Sequences, read_history
from depthstore.feature_store.training.labels import AVAILABLE_AT, Labels, label_columns, resolve_labels
from depthstore.feature_store.training.rows import Requested, Sampled, Time, asked_rows
from depthstore.feature_store.training.training_set import HELD_BACK_SCHEMA, Manifest, TrainingSet
from depthstore.features.view import LABEL_START, Duration
from depthstore.labels import Label
from depthstore.market.schemas import is_synthetic
from depthstore.sampling import Sampler

_LONGEST_HISTORY = 100_000
_OWN = "requests:"


class Contents(NamedTuple):
    """What each row of a training set holds."""

    features: Sequence[str]
    labels: Labels
    max_age: Duration | None
    keep_unlabelled: bool
    history: int | None


def training_set(
    reader: FeatureReader,
    features: Sequence[str],
    labels: Labels,
    *,
    requests: Any = None,
    every: Duration | Sampler | None = None,
    start: Time | None = None,
    end: Time | None = None,
    instruments: Sequence[tuple[str, str]] | None = None,
    max_age: Duration | None = None,
    keep_unlabelled: bool = False,
    history: int | None = None,
) -> TrainingSet:
    """`FeatureStore.training_set`, on one snapshot of a lake."""
    rows = asked_rows(reader, requests, every, start, end, instruments)
    return _assemble(
        reader, Contents(features, labels, max_age, keep_unlabelled, history), rows, rows.whole()
    )


def in_batches(
    reader: FeatureReader, contents: Contents, rows: Requested | Sampled, batch_rows: int
) -> Iterator[TrainingSet]:
    return filter(len, (_assemble(reader, contents, rows, asked) for asked in rows.batches(batch_rows)))


def _held_by_expectations(
    reader: FeatureReader, rows: Requested | Sampled, asked: pl.DataFrame, columns: list[object]
) -> list[tuple]:
    """Each day of these columns' views that an expectation holds back, with its name."""
    holds, views = Holds.of(reader.lake), by_view([each for each in columns if isinstance(each, Column)])
    days = ((view, day) for view, _ in views for day in rows.among(asked, holds.held_days(view)))
    return sorted({(*day, name) for view, day in days for name in holds.failed(view, day)})


def _assemble(
    reader: FeatureReader, contents: Contents, rows: Requested | Sampled, asked: pl.DataFrame
) -> TrainingSet:
    history = contents.history
    if history is not None and not (isinstance(history, Integral) and 1 <= history <= _LONGEST_HISTORY):
        raise DepthstoreError(
            f"history must be a whole number from 1 to {_LONGEST_HISTORY:,}; got {history!r}."
        )
    if taken := {AVAILABLE_AT, LABEL_START}.intersection(asked.columns):
        raise DepthstoreError(f"requests already have a column {min(taken)}. Rename it.")
    inputs = _resolve_features(reader, contents.features, asked.columns)
    targets = resolve_labels(reader, contents.labels, [*asked.columns, *inputs])
    for label in targets.values():
        if isinstance(label, Label) and label.start == "last_book":
            require_own_books(reader, label, inputs)
    outcomes = label_columns(reader, asked, targets)
    kept = outcomes.select(pl.all_horizontal(pl.all().is_not_null()) | contents.keep_unlabelled).to_series()
    read = partial(_read_features, reader, inputs, age_limit(contents.max_age))
    if history is None:
        sequences, values = None, read(asked.filter(kept))
    else:
        tracks = list(rows.tracks(asked, kept.to_numpy(), int(history)))
        sequences, values = read_history(tracks, int(history), asked.clear(), read)
    frame = (
        asked.filter(kept)
        .hstack([each for each in values if inputs[each.name]])
        .hstack(outcomes.filter(kept))
    )
    manifest = Manifest(
        features=[column.reference if column else _OWN + name for name, column in inputs.items()],
        labels=[label.reference for label in targets.values()],
        table_versions=reader.lake.versions_read(),
        synthetic=is_synthetic(reader.lake),
        digest=_digest(frame.select(*dict.fromkeys(["ts", *inputs]), *targets, AVAILABLE_AT), sequences),
        sampling=str(rows),
        history=sequences.history if sequences is not None else None,
    )
    failed = reader.plan.verdicts.held_back(rows.among(asked, reader.held_back))
    checks = [(*day, check) for day, names in failed.items() for check in names]
    checks += _held_by_expectations(reader, rows, asked, [*inputs.values(), *targets.values()])
    held_back, unlabelled = pl.DataFrame(checks, HELD_BACK_SCHEMA, orient="row"), asked.height - frame.height
    return TrainingSet(
        frame, [*inputs], [*targets], held_back, unlabelled, manifest, reader.lake.address, sequences
    )


def _resolve_features(
    reader: FeatureReader, references: Sequence[str], columns: Sequence[str]
) -> dict[str, Column | None]:
    """By name in the frame, in the order asked for. None stands for a column of the requests."""
    references = [references] if isinstance(references, str) else list(references)
    views = {name for name, _ in reader.versions.tables}
    own = [
        each for each in references if str(each).startswith(_OWN) or (each in columns and each not in views)
    ]
    if absent := [each for each in own if each.removeprefix(_OWN) not in columns]:
        raise DepthstoreError(
            f"{absent[0]} is not a column of the requests. They have: {', '.join(columns)}."
        )
    stored = [each for each in references if each not in own]
    named = {
        column.reference: column for column in (reader.resolve(stored, columns) if stored or not own else ())
    }
    found: dict[str, Column | None] = {}
    for reference in references:
        if reference in own:
            found[reference.removeprefix(_OWN)] = None
        else:
            found |= {
                named[each.reference].alias: named[each.reference] for each in reader.resolve([reference])
            }
    return found


def _read_features(
    reader: FeatureReader, inputs: dict[str, Column | None], max_age: int | None, requests: pl.DataFrame
) -> list[pl.Series]:
    stored = {
        each.name: each for each in reader.features(requests, [*filter(None, inputs.values())], max_age)
    }
    return [stored[name] if column else requests[name] for name, column in inputs.items()]


def require_own_books(reader: FeatureReader, label: Label, inputs: dict[str, Column | None]) -> None:
    """Any other source can be fresher than the last book, and so already show a part of the label's move."""
    if others := [
        name for name, column in inputs.items() if not (column and reader.reads_own_books(column.view))
    ]:
        raise DepthstoreError(
            f'{label.column} has start="last_book", so every feature must come from the instrument\'s own books. '
            f"{', '.join(others)} can be fresher than the last book, and give the label away. Leave out start, or "
            "those features."
        )


def _digest(frame: pl.DataFrame, sequences: Sequences | None) -> str:
    hashed = xxhash.xxh3_128()
    for column in frame:
        values = column.drop_nulls().to_physical()
        numbers = values.to_numpy()
        hashed.update(column.is_null().to_numpy().tobytes())
        hashed.update("\0".join(map(str, numbers)).encode() if numbers.dtype == object else numbers.tobytes())
    if sequences is not None:
        for each in (sequences.steps, sequences.starts):
            hashed.update(np.ravel(each).data)
    return hashed.hexdigest()
