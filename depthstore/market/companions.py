"""The tables that are written together with a day's `books`, such as `gaps` and `book_updates`."""

from depthstore.errors import DepthstoreError
from depthstore.lake import Day, Lake, Stored


def companion(lake: Lake, name: str, day: Day) -> Stored | None:
    """The partition that was written with the day's `books`, if that table was written at all."""
    books = lake.files("books").get(day)
    if books is None or name not in lake.provenance(books).inputs["tables"].split():
        return None
    if stored := lake.written_with(books, name, day):
        return stored
    raise DepthstoreError(f"{name} has no partition for {day}, though books has. Run `depthstore build`.")
