"""How often intervals hold the truth, for the calibrations of both studies."""

import polars as pl


def share(rows: pl.DataFrame, holds: pl.Expr, *related: str) -> str:
    """The percentage of rows for which `holds` is true, with its standard error.

    Rows with the same value in a `related` column tend to agree, so the error is taken over those values.
    """
    rows = rows.with_columns(holds=holds).drop_nulls("holds")
    mean, variance = rows["holds"].mean(), 0.0
    for column in related:
        errors = rows.group_by(column).agg((pl.col("holds") - mean).sum())["holds"] / len(rows)
        variance += errors.var() * len(errors)
    return f"{100 * mean:.1f} ± {100 * variance**0.5:.1f}"
