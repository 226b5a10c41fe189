"""Our own Parquet writer, for `book_updates` and long days of replayed `books`. All else is written by PyArrow."""
