"""Lakes that keep track of what they have read."""

from datetime import datetime

import pyarrow.parquet as pq

from depthstore.lake import settings
from depthstore.lake.delta_log import Stored, TableLog
from depthstore.lake.lake import Lake
from depthstore.lake.writer import folder_of


class WatchedLake(Lake):
    """It notes the files that are opened through it."""

    def __init__(self, address: str, as_of: datetime) -> None:
        super().__init__(address, as_of)
        self.opened: set[str] = set()

    def parquet(self, stored: Stored) -> pq.ParquetFile:
        self.opened.add(stored.path)
        return super().parquet(stored)


class LiveLake(Lake):
    """It is kept open, and opens again only the logs that have changed."""

    def __init__(self, address: str) -> None:
        super().__init__(address)
        self._settings_text = self.storage.get(settings.FILE_NAME)
        self._seen: dict[str, tuple[int, int | None]] = {}

    def log(self, name: str) -> TableLog | None:
        if name not in self._logs:
            opened = super().log(name)
            version = opened.delta.version() if opened else -1
            self._seen[name] = version, self._written(name, version)
        return self._logs[name]

    def is_replaced(self) -> bool:
        """Whether its settings have changed, so that it must be opened anew."""
        return self.storage.get(settings.FILE_NAME) != self._settings_text

    def catch_up(self) -> set[str]:
        """See the newest version of every table. It gives the names of those that changed since last opened."""
        changed = {
            name
            for name, (version, written) in self._seen.items()
            if self._written(name, version + 1) is not None or self._written(name, version) != written
        }
        for name in changed:
            self._logs.pop(name, None)
            del self._seen[name]
        return changed

    def _written(self, name: str, version: int) -> int | None:
        path = self.storage.path(f"{folder_of(name)}/_delta_log/{version:020}.json")
        return self.storage.filesystem.get_file_info(path).mtime_ns
