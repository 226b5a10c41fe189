"""Drop a file's rows that say nothing new. Two rows of one name may be two releases, such as CPI m/m and y/y."""

from itertools import compress, product

import polars as pl

from depthstore.ingest.calendar.tables import VALUES

_RELEASE = ("release_at", "timed", "country", "identity")


def figure(name: str, suffix: str = "") -> pl.Expr:
    """One of `VALUES`, in a form to compare: 0.40% equals 0.4%."""
    return pl.coalesce(pl.col(name + suffix).cast(pl.String), f"{name}_text{suffix}").alias(name)


def without_repeats(rows: pl.DataFrame) -> pl.DataFrame:
    """Drop a row only if another row of that release has every figure that it has."""
    figures = [figure(name) for name in VALUES]
    count = pl.sum_horizontal(each.is_not_null() for each in figures)
    is_new = (
        pl.all_horizontal(each.is_not_null() == has for each, has in zip(figures, present, strict=True))
        & pl.struct(*_RELEASE, *compress(figures, present)).is_first_distinct()
        for present in product((True, False), repeat=len(VALUES))
    )
    return rows.sort(count, descending=True, maintain_order=True).filter(pl.any_horizontal(is_new))
