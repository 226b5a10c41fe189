"""A fitted model is a mapping of plain arrays. Nothing is pickled, so loading one runs no code."""

import io

import numpy as np
import polars as pl

Arrays = dict[str, np.ndarray]


def pack(arrays: Arrays) -> bytes:
    """As an `.npz` file, for one binary cell of a table."""
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    return file.getvalue()


def unpack(content: bytes) -> Arrays:
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        return dict(arrays)


def to_rows(model: str, arrays: Arrays) -> pl.DataFrame:
    """As a row of numbers for each array, which SQL can read."""
    return pl.DataFrame(
        {
            "model": model,
            "name": list(arrays),
            "dtype": [array.dtype.name for array in arrays.values()],
            "shape": [list(array.shape) for array in arrays.values()],
            "numbers": [pl.Series(array.ravel().astype(float)) for array in arrays.values()],
        }
    )


def from_rows(rows: pl.DataFrame, model: str) -> Arrays:
    """The result is empty if the rows do not have that model."""
    own = rows.filter(model=model).select("name", "dtype", "shape", "numbers")
    return {name: np.array(numbers, dtype).reshape(shape) for name, dtype, shape, numbers in own.iter_rows()}
