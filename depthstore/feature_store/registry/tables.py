"""What the lake keeps about views: each version's definition, and which ones failed the leakage audit."""

import json

import pyarrow as pa

from depthstore.features.view import Definition
from depthstore.lake.lake import Lake
from depthstore.lake.tables import Table

VIEW_DEFINITIONS = Table(
    "view_definitions",
    "One version of a view: its declaration as JSON, a hash of its module, and its output on the probe input.",
    pa.schema([("definition", pa.string()), ("source_hash", pa.string()), ("probe_output", pa.binary())]),
    partition_by=("view_table",),
)

LEAKY_VIEWS = Table(
    "leaky_views",
    "A version of a view that failed the leakage audit and is not served. The day is null if it was the probe.",
    pa.schema(
        [("problem", pa.string()), ("venue", pa.string()), ("symbol", pa.string()), ("date", pa.date32())]
    ),
    partition_by=("view_table",),
)


def leaks(lake: Lake) -> dict[str, dict]:
    """Each failed view's row, by table name. A leak found today was a leak under `as_of` too."""
    now = lake if lake.as_of is None else Lake(lake.address)
    return {
        key[0]: now.parquet(stored).read().to_pylist()[0]
        for key, stored in now.files(LEAKY_VIEWS.name).items()
    }


def unserved(lake: Lake) -> dict[str, str]:
    """Why each table of a view that failed the audit, or that reads one which did, is not served."""
    return _unserved(lake) if lake.as_of else lake.cached(_unserved, LEAKY_VIEWS.name, VIEW_DEFINITIONS.name)


def _tables_read(stored: str) -> list[str]:
    """Those of the views that a stored definition reads. A model is made from its label too."""
    view = Definition.from_json(json.loads(stored))
    label = view.training and view.training.get("label_view")
    names = [f"features.{each}" for each in view.upstream] + ([f"labels.{label}"] if label else [])
    return [name.replace("@", "_v") for name in names]


def _unserved(lake: Lake) -> dict[str, str]:
    problems = {name: row["problem"] for name, row in leaks(lake).items()}
    inputs = {
        key[0]: _tables_read(lake.parquet(stored).read(["definition"])["definition"][0].as_py())
        for key, stored in (lake.files(VIEW_DEFINITIONS.name) if problems else {}).items()
    }
    failed = list(problems)
    for upstream in failed:
        for name in inputs.keys() - problems.keys():
            if upstream in inputs[name]:
                problems[name] = f"{name} is made from {upstream}. {problems[upstream]}"
                failed.append(name)
    for name in failed:
        stem = name.rpartition("_v")[0]
        others = (each.rpartition("_v") for each in inputs.keys() - problems.keys())
        if served := [int(version) for each, _, version in others if each == stem]:
            problems[name] += f" {stem}_v{max(served)} is still served, under that name."
    return problems
