"""Which days have books that are about a minute or more apart, too seldom for a sub-minute view."""

import json
import uuid
from contextlib import suppress

from depthstore.lake import Day, Lake, Stored
from depthstore.market.feeds import Feeds
from depthstore.market.lookup import micros
from depthstore.times import DAY, SECOND

_CADENCE = 50 * SECOND
_FILE_NAME = "sparse-books.json"


class SparseDays:
    """The table logs do not say, and opening years of files takes seconds. So the answers are kept in the workspace."""

    def __init__(self, lake: Lake) -> None:
        self._lake, self._unsaved = lake, False
        self._by_path: dict[str, bool] = {}
        with suppress(OSError, ValueError):
            self._by_path = json.loads((lake.storage.workspace / _FILE_NAME).read_bytes())

    def __contains__(self, day: Day) -> bool:
        books = self._lake.files("books").get(day)
        if (
            books is None
            or not 0 < books.rows <= 2 * DAY // _CADENCE
            or day in self._lake.files("book_messages")
        ):
            return False
        if books.path not in self._by_path:
            self._by_path[books.path] = self._is_slow(day, books)
            self._unsaved = True
        return self._by_path[books.path]

    def _is_slow(self, day: Day, books: Stored) -> bool:
        """By its first 16 books, so that a feed which slows down later keeps its earlier rows."""
        first = micros(self._lake.parquet(books).read(["available_at"], use_threads=False)["available_at"])[
            :16
        ]
        return bool((Feeds.of(self._lake).max_ages("books", day, first[-1:]) >= 2 * _CADENCE).any())

    def save(self) -> None:
        with suppress(OSError):
            if self._unsaved:
                draft = self._lake.storage.workspace / f"{_FILE_NAME}.{uuid.uuid4().hex}"
                draft.write_text(json.dumps(self._by_path), encoding="utf-8")
                draft.replace(draft.with_name(_FILE_NAME))
                self._unsaved = False
