"""Whether two runs of a view gave the same rows, rounding apart."""

import numpy as np
import polars as pl


def difference(
    expected: pl.DataFrame | None,
    found: pl.DataFrame | None,
    tolerance: float,
    scale: pl.DataFrame | None = None,
) -> str | None:
    """The first difference in words, or None. `tolerance` is a share of a column's standard deviation.

    That is taken from `scale` if `expected` is a part of it.
    """
    heights = [0 if rows is None else rows.height for rows in (expected, found)]
    if heights[0] != heights[1]:
        return f"it has {heights[1]:,} rows instead of {heights[0]:,}"
    if expected is None or found is None or not heights[0]:
        return None
    if dict(expected.schema) != dict(found.schema):
        changed = sorted({name for name, _ in set(expected.schema.items()) ^ set(found.schema.items())})
        return f"the columns {', '.join(changed)} are added, removed or of another type"
    for old in expected:
        new = found[old.name]
        if old.dtype.is_float():
            a, b = old.to_numpy(), new.to_numpy()
            slack = tolerance * ((old if scale is None else scale[old.name]).std() or 0.0) + 1e-10 * np.abs(a)
            differs = (np.isnan(a) != np.isnan(b)) | (np.abs(a - b) > slack)
        else:
            differs = old.ne_missing(new).to_numpy()
        if differs.any():
            row = int(differs.argmax())
            return f"{old.name} at {expected['ts'][row].isoformat()} is {new[row]} instead of {old[row]}"
    return None
