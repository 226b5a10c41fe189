"""Lakes of many small synthetic files, days and symbols. Seconds are CPU seconds of a command and its workers."""

import resource
import sys
from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import DEPTHSTORE, Figure, process
from depthstore.ingest.pipeline import register_changes
from depthstore.lake import Day, Lake, Staged
from depthstore.lake.pending import pending
from depthstore.lake.writer import partition_folder
from depthstore.operations.discovery import graph_of
from depthstore.times import DAY, midnight

FIRST_DAY = date(2024, 1, 1)
OPEN_A_LAKE = "import sys; from depthstore.lake import Lake; Lake(sys.argv[1]).files('trades')"


def run(work: Path, quick: bool) -> Iterator[Figure]:
    for files in (1, 5) if quick else (1, 48, 480):
        yield from _day_in_files(work / f"files-{files}", files)
    for symbols in (1,) if quick else (5, 50):
        yield _days_in_a_file(work / f"days-{symbols}", symbols)
    yield from _new_lake(work / "new", 3 if quick else 300)
    for days in (5,) if quick else (3, 365):
        yield from _one_more_day(work / f"history-{days}", 2 if quick else 5, days)


def _day_in_files(work: Path, files: int) -> Iterator[Figure]:
    for kind, make in {"trades": trades, "snapshots": books, "updates": updates}.items():
        rows, lake = make(0, 0, 48_000), work / f"{kind}-lake"
        for number, part in enumerate(rows.iter_slices(rows.height // files)):
            _write(part, work / kind / f"{number:03}.{'jsonl' if kind == 'updates' else 'csv'}")
        command = (*DEPTHSTORE, "ingest", work / kind, "--venue", "bybit-linear", "--lake", lake)
        figure = _cpu(f"One day of {kind} in {files} files", *command)
        size = sum(path.stat().st_size for path in lake.glob("*/venue=*/**/*.parquet"))
        yield figure._replace(note=f"{size / 1e3:,.0f} kB stored")


def _days_in_a_file(work: Path, symbols: int) -> Figure:
    rows = pl.concat(trades(symbol, day) for day in range(100) for symbol in range(symbols))
    _write(rows.sort("timestamp"), path := work / "trades.csv")
    title = f"One file of {100 * symbols:,} instrument-days"
    return _cpu(title, *DEPTHSTORE, "ingest", path, "--lake", work / "lake")


def _new_lake(work: Path, symbols: int) -> Iterator[Figure]:
    write_days(work / "vendor", symbols, range(3))
    title, lake = f"{symbols} symbols of 3 days", ("--lake", work / "lake")
    yield _cpu(f"{title}: ingest", *DEPTHSTORE, "ingest", work / "vendor", *lake)
    yield _cpu(f"{title}: build", *DEPTHSTORE, "build", *lake)


def _one_more_day(work: Path, symbols: int, days: int) -> Iterator[Figure]:
    lake, title = work / "lake", f"{symbols} symbols after {days} days"
    make_history(work, symbols, days)
    write_days(work / "vendor", symbols, [3])
    commands = {
        "ingest a day": (*DEPTHSTORE, "ingest", work / "vendor", "--lake"),
        "build it": (*DEPTHSTORE, "build", "--lake"),
        "idle build": (*DEPTHSTORE, "build", "--lake"),
        "status": (*DEPTHSTORE, "status", "--lake"),
        "open a table": (sys.executable, "-c", OPEN_A_LAKE),
    }
    for name, command in commands.items():
        before = _log_bytes(lake)
        figure = _cpu(f"{title}: {name}", *command, lake)
        added = _log_bytes(lake) - before
        yield figure._replace(note=f"{added / 1e3:,.0f} kB of log" if added else "")


def make_history(work: Path, symbols: int, days: int) -> None:
    """Three days are built. Those before them have a real file each, and partitions that are links to a built one.

    So the logs, the registry and the folders are those of a long history, whose old rows no timed command reads.
    """
    write_days(work / "vendor", symbols, range(3))
    for command in (("ingest", work / "vendor"), ("build",)):
        process(*DEPTHSTORE, *command, "--lake", work / "lake")
    for day in range(3 - days, 0):
        _write(pl.concat(trades(symbol, day, 5) for symbol in range(symbols)), work / "vendor" / f"{day}.csv")
    register_changes(lake := Lake(work / "lake"))
    for derivation in graph_of(lake).order:
        stale = pending(derivation, lake := lake.latest()).build
        build = {day: each for day, each in stale.items() if isinstance(day, Day)}
        for log in filter(None, (lake.log(table.name) for table in derivation.tables if build)):
            staged = []
            for day, provenances in build.items():
                stored = log.files.get(day) or log.files[day._replace(date=FIRST_DAY + timedelta(1))]
                folder = partition_folder(log.name, Day._fields, day)
                path = f"{folder}/{provenances[log.name].fingerprint}-{stored.path.rpartition('/')[2][21:]}"
                lake.storage.local(folder).mkdir(exist_ok=True)
                lake.storage.local(path).hardlink_to(lake.storage.local(stored.path))
                staged.append(Staged(day, path, stored.size, stored.rows))
            lake.commit(log.table, staged)
    process(*DEPTHSTORE, "build", "--lake", work / "lake")


def write_days(folder: Path, symbols: int, days: Iterable[int]) -> None:
    for day in days:
        for symbol in range(symbols):
            _write(trades(symbol, day), folder / f"{FIRST_DAY + timedelta(day)}" / f"{symbol:03}.csv")


def trades(symbol: int, day: int, rows: int = 100) -> pl.DataFrame:
    rng = np.random.default_rng([symbol, 1_000 + day])
    return _stamps(symbol, day, rows, rng).with_columns(
        id=(1_000 + day) * rows + np.arange(rows),
        side=rng.choice(["buy", "sell"], rows),
        price=_prices(rows, rng),
        amount=rng.integers(1, 500, rows) / 100,
    )


def books(symbol: int, day: int, rows: int) -> pl.DataFrame:
    rng = np.random.default_rng([symbol, 1_000 + day])
    mid, levels = _prices(rows, rng), {}
    for k in range(5):
        for side, sign in (("asks", 1), ("bids", -1)):
            levels[f"{side}[{k}].price"] = (mid + sign * (k + 1) / 100).round(2)
            levels[f"{side}[{k}].amount"] = rng.integers(1, 500, rows) / 100
    return _stamps(symbol, day, rows, rng).with_columns(**levels)


def updates(symbol: int, day: int, rows: int) -> pl.DataFrame:
    """Bybit's messages: a snapshot, then a change to each side."""
    rng, name = np.random.default_rng([symbol, 1_000 + day]), f"SYNTHETIC{symbol:03}USDT"
    times, lines = _stamps(symbol, day, rows, rng)["timestamp"] // 1_000, []
    for number, (ms, (away, size)) in enumerate(
        zip(times, rng.integers(1, 50, (rows, 2)).tolist(), strict=True)
    ):
        data = {
            "s": name,
            "b": [[str(100 - away), str(size)]],
            "a": [[str(100 + size), str(away)]],
            "u": number + 2,
        }
        kind = "delta" if number else "snapshot"
        lines.append({"topic": f"orderbook.50.{name}", "type": kind, "ts": ms, "data": data, "cts": ms})
    return pl.DataFrame(lines)


def _stamps(symbol: int, day: int, rows: int, rng: np.random.Generator) -> pl.DataFrame:
    times = midnight(FIRST_DAY) + day * DAY + np.sort(rng.integers(0, DAY - 10_000, rows))
    instrument = {"exchange": "bybit", "symbol": f"SYNTHETIC{symbol:03}USDT"}
    return pl.DataFrame({**instrument, "timestamp": times, "local_timestamp": times + 3_000})


def _prices(rows: int, rng: np.random.Generator) -> np.ndarray:
    return (10_000 + rng.integers(-1, 2, rows).cumsum()) / 100


def _write(rows: pl.DataFrame, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    (rows.write_csv if path.suffix == ".csv" else rows.write_ndjson)(path)


def _cpu(title: str, *command: object) -> Figure:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    cost = process(*command)
    return Figure(title, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, cost.peak_mb)


def _log_bytes(lake: Path) -> int:
    return sum(path.stat().st_size for path in lake.glob("**/_delta_log/*"))
