"""Fitted models as rows of numbers. Loading them runs no code."""

import numpy as np
import polars as pl

from depthstore.models.liquidity.estimators import Arrays

CUTS_MODEL = "state.cuts"
"""The name under which a fold's cuts are kept beside its models."""


def to_rows(model: str, fitted: Arrays) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "model": model,
            "name": list(fitted),
            "dtype": [array.dtype.name for array in fitted.values()],
            "shape": [list(array.shape) for array in fitted.values()],
            "numbers": [pl.Series(array.ravel().astype(float)) for array in fitted.values()],
        }
    )


def from_rows(rows: pl.DataFrame, model: str) -> Arrays:
    """Restore a model's arrays. The result is empty if the rows do not have that model."""
    own = rows.filter(model=model).select("name", "dtype", "shape", "numbers")
    return {name: np.array(numbers, dtype).reshape(shape) for name, dtype, shape, numbers in own.iter_rows()}
