"""Our own Parquet writer, for `book_updates`. Every other table is written by PyArrow."""
