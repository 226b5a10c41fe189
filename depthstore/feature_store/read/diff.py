"""Where the stored rows of two views, usually two versions of one, differ."""

from typing import NamedTuple

import polars as pl

from depthstore.errors import DepthstoreError
from depthstore.feature_store.read.features import FeatureReader
from depthstore.features.view import STAMPS, Definition
from depthstore.lake import Day, Lake
from depthstore.lake.derivation import Among

WHOLE_ROW = "(row)"
_ROUNDING = 1e-9


class Diff(NamedTuple):
    rows: pl.DataFrame
    """One for each instrument and column that differs. `WHOLE_ROW` counts the rows that only one view has."""
    notes: list[str]


def diff(lake: Lake, old: str, new: str, among: Among) -> Diff:
    """Compares a day at a time, on the days that are up to date in both."""
    reader = FeatureReader(lake)
    views = [reader.versions.servable(name) for name in (old, new)]
    if views[0].is_label != views[1].is_label:
        raise DepthstoreError(f"{views[0]} and {views[1]} are not both features or both labels.")
    names = [
        [name for name in reader.versions.table(view).schema.names if name not in STAMPS] for view in views
    ]
    shared = [name for name in names[0] if name in names[1]]
    notes = [
        f"Only {view} has {', '.join(own)}."
        for view, columns in zip(views, names, strict=True)
        if (own := [name for name in columns if name not in shared])
    ]
    days = sorted({day for view in views for day in lake.files(view.table_name) if among(day)})
    parts, unserved = [], []
    for day in days:
        try:
            rows = [_rows(reader, view, day, shared) for view in views]
        except DepthstoreError as error:
            unserved.append(str(error))
            continue
        parts.append(
            _differences(rows[0], rows[1], shared).with_columns(
                venue=pl.lit(day.venue), symbol=pl.lit(day.symbol)
            )
        )
    if not parts:
        raise DepthstoreError(
            unserved[0] if unserved else f"Neither {old} nor {new} has rows in those months."
        )
    if unserved:
        notes.append(f"{len(unserved):,} days were left out. The first: {unserved[0]}")
    found = _summary(pl.concat(parts))
    verdict = "differ as shown" if found.height else "agree in every column that they share"
    return Diff(found, [*notes, f"On {len(parts):,} instrument-days, {views[0]} and {views[1]} {verdict}."])


def _rows(reader: FeatureReader, view: Definition, day: Day, names: list[str]) -> pl.LazyFrame:
    """Rows are matched by their time and, from the last, their place among the rows of that time."""
    served = [day] if reader.plan.served(view, day) else []
    time = "ts" if view.is_label else "available_at"
    return reader.lake.scan(reader.versions.table(view), served).select(
        pl.lit(True).alias(WHOLE_ROW),
        *names,
        pl.col(time).alias("#at"),
        pl.int_range(pl.len(), 0, -1).over(time).alias("#place"),
    )


def _differences(old: pl.LazyFrame, new: pl.LazyFrame, names: list[str]) -> pl.DataFrame:
    both = old.join(new, ["#at", "#place"], "full", suffix="#new", coalesce=True).collect()
    is_shared = pl.col(WHOLE_ROW) & pl.col(f"{WHOLE_ROW}#new")
    found = []
    for name in (WHOLE_ROW, *names):
        rows = both.lazy() if name == WHOLE_ROW else both.lazy().filter(is_shared)
        a, b, size = pl.col(name), pl.col(f"{name}#new"), pl.lit(None, pl.Float64)
        if both[name].dtype.is_numeric() and both[f"{name}#new"].dtype.is_numeric():
            differs, size = (~a.is_close(b, rel_tol=_ROUNDING)).fill_null(a.ne_missing(b)), (b - a).abs()
        else:
            differs = a.cast(pl.String).ne_missing(b.cast(pl.String))
        rows = rows.select(
            at="#at",
            old=a.cast(pl.String),
            new=b.cast(pl.String),
            size=size.cast(pl.Float64),
            differs=differs,
        )
        own = {each: pl.col(each).filter("differs") for each in ("at", "old", "new", "size")}
        found.append(
            rows.select(
                column=pl.lit(name),
                rows=pl.len().cast(pl.Int64),
                differing=pl.col("differs").sum().cast(pl.Int64),
                null_in_one=(own["old"].is_null() | own["new"].is_null()).sum().cast(pl.Int64),
                first_at=own["at"].min(),
                last_at=own["at"].max(),
                **{
                    f"worst_{key}": each.sort_by(own["size"], nulls_last=False).last()
                    for key, each in own.items()
                },
            )
        )
    return pl.concat(found).collect()


def _summary(days: pl.DataFrame) -> pl.DataFrame:
    worst = pl.col("worst_at", "worst_old", "worst_new").sort_by("worst_size", pl.col("differing") > 0).last()
    return (
        days.group_by("venue", "symbol", "column", maintain_order=True)
        .agg(
            pl.col("rows", "differing", "null_in_one").sum(),
            (pl.col("differing") > 0).sum().alias("days"),
            pl.col("first_at").min(),
            pl.col("last_at").max(),
            worst,
        )
        .filter(pl.col("differing") > 0)
    )
