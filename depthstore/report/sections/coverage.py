"""Which days the lake holds, which it holds back, and how complete their books are."""

from collections.abc import Iterator

import polars as pl
from matplotlib.dates import date2num
from matplotlib.patches import Patch

from depthstore.charts import BLUE, GREEN, GREY, ORANGE, RED, time_axis
from depthstore.lake import Lake
from depthstore.market.coverage import INSTRUMENT, by_day, by_instrument
from depthstore.market.schemas import GAPS
from depthstore.market.verdicts import Verdicts
from depthstore.market.verification import METHODS, verified_by
from depthstore.quality.results import LEVEL_COMPLETENESS, QUALITY_RESULTS
from depthstore.quality.suites import LEVELS
from depthstore.report.blocks import Block, Chart, Notice, Rows

_COLOURS = {
    "books and trades": BLUE,
    "books only": GREEN,
    "trades only": ORANGE,
    "no rows": GREY,
    "held back": RED,
}


def blocks(lake: Lake) -> Iterator[Block]:
    days = by_day(lake)
    if days.is_empty():
        yield Notice("The lake has no books or trades. Add some with `depthstore ingest`.")
        return
    if unjudged := len(Verdicts.of(lake).unjudged()):
        yield Notice(f"{unjudged:,} instrument-days have not been checked. Run `depthstore build`.")
    yield from (
        _calendar(days),
        _totals(lake, days),
        *_verification(lake),
        *_completeness(lake),
        *_failures(lake),
    )


def _calendar(days: pl.DataFrame) -> Chart:
    books, trades = pl.col("books") > 0, pl.col("trades") > 0
    status = (
        pl.when("held_back")
        .then(4)
        .when(books & trades)
        .then(0)
        .when(books)
        .then(1)
        .when(trades)
        .then(2)
        .otherwise(3)
    )
    run = (pl.col("date").cast(pl.Int32) - pl.int_range(pl.len())).alias("run")
    instruments = days.with_columns(status=status).partition_by(INSTRUMENT, as_dict=True)
    chart = Chart("Instrument-days in the lake. A blank is a day with no data.")
    colours = list(_COLOURS.values())
    for sheet in chart.sheets():
        (axes,) = sheet.panels(1, 0.5 + (0.38 if sheet.narrow else 0.25) * len(instruments))
        for row, part in enumerate(instruments.values()):
            runs = part.group_by("status", run, maintain_order=True).agg(pl.col("date").min(), pl.len())
            for kind, _, first, length in runs.iter_rows():
                axes.barh(row, length, 0.7, left=date2num(first), color=colours[kind])
        axes.set_yticks(
            range(len(instruments)), [("\n" if sheet.narrow else " ").join(key) for key in instruments]
        )
        axes.invert_yaxis()
        time_axis(axes, 4 if sheet.narrow else 10)
        sheet.legend([Patch(color=colour, label=name) for name, colour in _COLOURS.items()])
    return chart


def _totals(lake: Lake, days: pl.DataFrame) -> Rows:
    length = (pl.col("end_at") - pl.col("start_at")).dt.total_microseconds().sum() / 1e6
    gaps = (
        lake.scan(GAPS)
        .group_by(INSTRUMENT)
        .agg(pl.len().alias("gaps"), length.alias("gap seconds"))
        .collect()
    )
    totals = by_instrument(days).join(gaps, INSTRUMENT, "left", maintain_order="left").fill_null(0)
    return Rows(totals, formats={"gap seconds": ",.1f"})


def _verification(lake: Lake) -> list[Block]:
    found = [(*day[:2], method) for day, method in verified_by(lake).items()]
    if not found:
        return []
    days = pl.DataFrame(found, [*INSTRUMENT, "method"], orient="row").group_by(
        INSTRUMENT, maintain_order=True
    )
    rows = days.agg((pl.col("method") == name).sum().alias(name) for name in METHODS)
    return [Rows(rows, "Verification: the days of books, by the strongest check that they passed.")]


def _completeness(lake: Lake) -> list[Block]:
    names = {f"levels_{k}": f"{k} levels" for k in LEVELS} | {"levels_full": "the source's full depth"}
    books = pl.col("books")
    shares = [
        ((pl.col(column) * books).sum() / books.filter(pl.col(column).is_not_null()).sum())
        .fill_nan(None)
        .alias(name)
        for column, name in names.items()
    ]
    rows = lake.scan(LEVEL_COMPLETENESS).group_by(INSTRUMENT).agg(shares).sort(INSTRUMENT).collect()
    caption = "Completeness: the share of books with so many levels on both sides."
    return [Rows(rows, caption, dict.fromkeys(names.values(), ".1%"))] if len(rows) else []


def _failures(lake: Lake) -> list[Block]:
    check = [*INSTRUMENT, "table_name", "check_name", "severity"]
    failed = (
        lake.scan(QUALITY_RESULTS)
        .filter(~pl.col("passed"))
        .group_by(check)
        .agg(
            days=pl.len(),
            accepted=pl.col("accepted").sum(),
            first=pl.col("date").min(),
            last=pl.col("date").max(),
        )
        .sort(check)
        .collect()
    )
    errors, warnings = (failed.filter(severity=severity)["days"].sum() for severity in ("error", "warning"))
    caption = (
        f"Quality checks: {errors:,} errors, which hold a day back unless accepted, and {warnings:,} warnings"
    )
    failed = failed.with_columns(pl.col("table_name", "check_name").str.replace_all("_", " "))
    return [Rows(failed, caption, folded=True)] if len(failed) else []
