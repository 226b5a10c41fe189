"""Our own Parquet writer, for update streams. Every other table is written by PyArrow."""
