"""A short notation for the columns of the studies' tables."""

import pyarrow as pa

TEXT, COUNT, NUMBER, FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()
Columns = dict[str, pa.DataType]
"""Each key is one or more column names, separated by spaces, and its value is their type."""


def schema_of(columns: Columns) -> pa.Schema:
    return pa.schema([(name, kind) for names, kind in columns.items() for name in names.split()])
