"""Large synthetic calendars through `depthstore ingest`, and `depthstore simulate` itself."""

from collections.abc import Iterator
from pathlib import Path

import openpyxl
import polars as pl

from benchmarks.harness import DEPTHSTORE, Figure, process
from depthstore.simulate import MinuteMarket, true_releases


def run(work: Path, quick: bool) -> Iterator[Figure]:
    # ForexFactory lists about 400 releases a month and Investing.com about 1,700.
    releases = true_releases(MinuteMarket(months=2 if quick else 120, releases_a_month=2000))
    figure = (pl.int_range(pl.len()).hash(1) % 2000).cast(pl.Int64)
    local = pl.col("time").dt.convert_time_zone("Europe/Berlin")
    rows = releases.select(
        date=local.dt.strftime("%d/%m/%Y"),
        time=local.dt.strftime("%H:%M"),
        country="country",
        name="name",
        importance="importance",
        actual=pl.format("{}.{}%", figure // 10, figure % 10),
        previous=pl.format("{}K", figure),
    )
    tenth = rows.head(len(rows) // 10 if not quick else len(rows))
    tenth.write_csv(work / "tenth.csv")
    rows.write_csv(work / "whole.csv")
    rows.write_json(work / "whole.json")
    _write_workbook(tenth, work / "tenth.xlsx")
    for name, count, lake, what in (
        ("tenth.csv", len(tenth), "small", "CSV"),
        ("whole.csv", len(rows), "large", "CSV"),
        ("whole.json", len(rows), "large", "JSON, merged with the same CSV"),
        ("tenth.xlsx", len(tenth), "workbook", "xlsx"),
    ):
        cost = process(*DEPTHSTORE, "ingest", work / name, "--tz", "Europe/Berlin", "--lake", work / lake)
        yield Figure(
            f"ingest a calendar of {count:,} releases, {what}", cost.seconds, cost.peak_mb, "synthetic"
        )

    process(*DEPTHSTORE, "simulate", work / "warm", "--length", "1s")
    for length in ("1m",) if quick else ("144m", "1d"):
        cost = process(*DEPTHSTORE, "simulate", work / length, "--length", length)
        size = sum(path.stat().st_size for path in (work / length).iterdir())
        yield Figure(
            f"simulate {length} of a Bybit archive", cost.seconds, cost.peak_mb, f"{size >> 20} MiB zip"
        )


def _write_workbook(rows: pl.DataFrame, path: Path) -> None:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in (rows.columns, *rows.iter_rows()):
        sheet.append(row)
    book.save(path)
