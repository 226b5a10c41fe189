"""What ingesting a full day costs if a library, and not our own pages, writes `book_updates` and `books`.

Each variant is a whole `depthstore ingest` process, in which this module swaps the writer. Input is synthetic.
"""

import resource
import shutil
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pyarrow as pa

from benchmarks.harness import Figure, process
from depthstore import cli
from depthstore.book.messages import NO_ID
from depthstore.ingest.days import updates
from depthstore.ingest.days.stream_rows import Stretch
from depthstore.lake import Lake, Table
from depthstore.lake.settings import DEFAULT_DEPTH
from depthstore.lake.writer import FAST_CODEC, PartitionWriter
from depthstore.market.schemas import BOOK_UPDATES, level_columns

TABLES = ("book_updates", "books")
OURS = "our own pages"
PYARROW: dict[str, dict[str, Any]] = {
    "PyArrow, zstd, dictionaries": {"use_dictionary": ["side", "source_id", "price", "size"]},
    "PyArrow, snappy": FAST_CODEC,
}
CODED_TEXT = pa.schema(
    each.with_type(pa.dictionary(pa.int32(), each.type)) if each.type == pa.string() else each
    for each in BOOK_UPDATES.schema
)


def run(work: Path, quick: bool) -> Iterator[Figure]:
    from benchmarks.ingest import DAY
    from depthstore.simulate import write_bybit

    (path,) = write_bybit(replace(DAY, length="60s") if quick else DAY, work / "day")
    lake, runs = work / "lake", {name: [] for name in (OURS, *PYARROW)}
    # Variants take turns, so that a change in the machine's load affects all of them. The first turn compiles.
    for _ in range(2 if quick else 4):
        for name, costs in runs.items():
            shutil.rmtree(lake, ignore_errors=True)
            before = _cpu_seconds()
            ingest = "ingest", path, "--venue", "bybit-linear", "--lake", lake
            cost = process(sys.executable, "-m", __name__, name, *ingest, cwd=Path(__file__).parents[1])
            size = sum(each.size for name in TABLES for each in Lake(lake).files(name).values())
            costs.append((cost.seconds, cost.peak_mb, _cpu_seconds() - before, size))
    medians = {name: [*map(median, zip(*costs[1:], strict=True))] for name, costs in runs.items()}
    for name, (seconds, peak_mb, cpu, size) in medians.items():
        note = f"{cpu:.1f} CPU s; {seconds / medians[OURS][0]:.2f} times our wall time; {size / 1e6:.0f} MB on disk"
        yield Figure(f"Bybit, a full day, by {name}", seconds, peak_mb, note)


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _arrow_rows(stretch: Stretch) -> tuple[pa.Table, int]:
    messages, rows = stretch.messages, len(stretch.size.codes)
    counts = messages["bids"] + messages["asks"]
    columns = {name: np.repeat(messages[name], counts) for name in ("ts", "available_at", "is_snapshot")}
    ids, sides = (
        np.repeat(messages["update_id"], counts),
        np.column_stack([messages["bids"], messages["asks"]]),
    )
    is_ask = np.repeat(np.tile(np.int32([0, 1]), len(messages)), sides.ravel())
    columns |= {
        "sequence": np.repeat(stretch.sequence + np.arange(len(messages)), counts),
        "update_id": pa.array(ids, mask=ids == NO_ID if NO_ID in messages["update_id"] else None),
        "side": pa.DictionaryArray.from_arrays(is_ask, ["bid", "ask"], safe=False),
        "price": stretch.price.values(),
        "size": stretch.size.values(),
        "source_id": pa.DictionaryArray.from_arrays(
            np.repeat(stretch.sources.codes.astype(np.int32), counts), stretch.sources.ids, safe=False
        ),
    }
    return pa.table(columns), rows


def _use_pyarrow(options: dict[str, Any]) -> None:
    swapped = replace(BOOK_UPDATES, schema=CODED_TEXT, parquet=options)
    open_writer, levels = Lake.writer, level_columns(DEFAULT_DEPTH)

    def writer(lake: Lake, table: Table, *arguments: Any) -> PartitionWriter:
        if table.name == "books":
            table = replace(
                table, parquet=options | {"use_dictionary": "use_dictionary" in options and levels}
            )
        return open_writer(lake, swapped if table.name == swapped.name else table, *arguments)

    Lake.writer, PartitionWriter.write_coded = writer, PartitionWriter.write
    updates.update_rows, updates.encoded = _arrow_rows, lambda books: (books,)


if __name__ == "__main__":
    if (variant := sys.argv.pop(1)) != OURS:
        _use_pyarrow(PYARROW[variant])
    cli.main()
