"""Dagster's SQLite event log, kept open between the events of a `build`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import sqlalchemy
from dagster._core.storage.event_log.sqlite.sqlite_event_log import INDEX_SHARD_NAME, SqliteEventLogStorage


class OpenEventLog(SqliteEventLogStorage):
    """The stock one connects, compiles its SQL and checkpoints for each event, which outlasts a month's work."""

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> "OpenEventLog":
        return cls(inst_data=inst_data, **config_value)

    @cached_property
    def _engines(self) -> dict[str, sqlalchemy.Engine]:
        return {}

    @contextmanager
    def _connect(self, shard: str) -> Iterator[sqlalchemy.Connection]:
        with self._db_lock:
            if shard not in self._engines:
                if shard != INDEX_SHARD_NAME:
                    for earlier in self._engines.keys() - {INDEX_SHARD_NAME}:
                        self._engines.pop(earlier).dispose()
                engine = sqlalchemy.create_engine(
                    self.conn_string_for_shard(shard), connect_args={"timeout": 30}
                )
                sqlalchemy.event.listen(engine, "connect", _write_ahead)
                self._initdb(engine)
                self._engines[shard] = engine
            with self._engines[shard].begin() as connection:
                yield connection
        # The UI follows a run by watching this file, which a write to its write-ahead log does not touch.
        os.utime(self.path_for_shard(shard))

    def dispose(self) -> None:
        while self._engines:
            self._engines.popitem()[1].dispose()
        super().dispose()


def _write_ahead(connection: Any, _: Any) -> None:
    connection.executescript("pragma journal_mode = wal; pragma synchronous = normal")
