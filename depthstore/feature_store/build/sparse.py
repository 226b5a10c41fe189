"""Which days have books that are about a minute or more apart, too seldom for a sub-minute view."""

import json
import uuid
from contextlib import suppress

from depthstore.lake import Day, Lake
from depthstore.market.timeline import Lookup
from depthstore.times import DAY, SECOND

_CADENCE = 50 * SECOND
_FILE_NAME = "sparse-books.json"


class SparseDays:
    """The table logs do not say, and opening years of files takes seconds. So the answers are kept in the workspace."""

    def __init__(self, lake: Lake) -> None:
        self._lake, self._lookup, self._unsaved = lake, Lookup(lake), False
        self._by_path: dict[str, bool] = {}
        with suppress(OSError, ValueError):
            self._by_path = json.loads((lake.storage.workspace / _FILE_NAME).read_bytes())

    def __contains__(self, day: Day) -> bool:
        files = self._lake.files("books")
        books = files.get(day)
        if books is None or books.rows > 2 * DAY // _CADENCE or day in self._lake.files("book_messages"):
            return False
        if books.path not in self._by_path:
            # The last snapshot of a day can arrive alone in the next.
            alone = books.rows == 1 and day.shifted(-1) in files
            self._by_path[books.path] = self._lookup.cadence("books", day.shifted(-alone)) >= _CADENCE
            self._unsaved = True
        return self._by_path[books.path]

    def save(self) -> None:
        with suppress(OSError):
            if self._unsaved:
                draft = self._lake.storage.workspace / f"{_FILE_NAME}.{uuid.uuid4().hex}"
                draft.write_text(json.dumps(self._by_path), encoding="utf-8")
                draft.replace(draft.with_name(_FILE_NAME))
                self._unsaved = False
