"""Parsing only the new lines of a recording that grows.

A bookmark is a scratch folder with the rows of the lines so far, and the reader's state after them. It saves time and
nothing else: if it is in use, or it or those lines have changed, the recording is read from its start.
"""

import json
import os
import pickle
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from filelock import FileLock, Timeout

from depthstore.ingest.batches import Batch
from depthstore.ingest.parsing.lone_snapshots import LoneSnapshots
from depthstore.ingest.parsing.recordings import Dialect, Recording
from depthstore.ingest.parsing.source_file import HEAD_BYTES, SourceFile
from depthstore.ingest.sources.discovery import hash_of
from depthstore.ingest.sources.options import Options
from depthstore.lake import fingerprint
from depthstore.lake.storage import remove_scratch

_PREFIX = "scratch-bookmark-"
"""`gc` deletes scratch folders that are not locked."""
_IDLE_SECONDS = 2 * 3_600
_LAST_LINE_BYTES = 1 << 20


class _Mark(NamedTuple):
    """The log has pickled batches, and then the pickled reader from `reader_at` on."""

    read_bytes: int = 0
    read_hash: str = ""
    reader_at: int = 0
    log_hash: str = ""


def read_on(
    dialect: Dialect, file: SourceFile, options: Options, workspace: Path, has_grown: bool
) -> Iterator[Batch]:
    """The rows that `dialect.read` gives. A bookmark is used if there is one, and begun if the file `has_grown`."""
    if (recording := dialect.open(file, options)) is None:
        return
    if _can_resume(recording):
        folder = workspace / (_PREFIX + _name(recording, options))
        if has_grown or folder.exists():
            with suppress(Timeout), FileLock(folder.with_suffix(".lock"), timeout=0, thread_local=False):
                recording = yield from _read_whole_lines(recording, options, folder)
            _remove_idle(workspace)
    yield from recording.read()
    yield from recording.close()


def _can_resume(recording: Recording) -> bool:
    """Not a packed file or a JSON array, nor one so short that its opening can still change."""
    file = recording.file
    if (
        len(file.head) < HEAD_BYTES
        or recording.layout.is_document
        or isinstance(recording.frames, LoneSnapshots)
    ):
        return False
    with file.path.open("rb") as raw:
        return raw.read(HEAD_BYTES) == file.head


def _name(recording: Recording, options: Options) -> str:
    """All that the reader's state depends on, its code included. No bookmark is taken from another machine."""
    path, package = recording.file.path, Path(__file__).parents[2]
    code = max(
        each.stat().st_mtime_ns for part in ("book", "ingest") for each in package.glob(f"{part}/**/*.py")
    )
    return fingerprint(path, path.stat().st_ino, options, recording.layout, code)


def _read_whole_lines(
    recording: Recording, options: Options, folder: Path
) -> Generator[Batch, None, Recording]:
    """Give the rows up to the last line feed, and move the bookmark there. Return the reader, set to go on."""
    file, log_path, mark_path = recording.file, folder / "log", folder / "mark.json"
    size = file.recorded_bytes or 0
    end, mark = _after_last_line(file.path, size), _sound_mark(file.path, log_path, mark_path)
    if mark.read_bytes > end or not end:
        return recording
    folder.mkdir(exist_ok=True)
    shared = [file, options]
    with log_path.open("a+b") as log:
        log.seek(0)
        while log.tell() < mark.reader_at:
            yield pickle.load(log)
        if mark.read_bytes:
            recording = _Unpickler(log, shared).load()
        if mark.read_bytes < end:
            read_hash = hash_of(file.path, end)
            log.truncate(mark.reader_at)
            file.skipped_bytes, file.recorded_bytes = mark.read_bytes, end
            for batch in recording.read():
                pickle.dump(batch, log, protocol=5)
                yield batch
            reader_at = log.seek(0, os.SEEK_END)
            _Pickler(log, shared).dump(recording)
            log.flush()
            mark_path.write_text(json.dumps(_Mark(end, read_hash, reader_at, hash_of(log_path))))
    file.skipped_bytes, file.recorded_bytes = end, size
    return recording


def _sound_mark(source: Path, log_path: Path, mark_path: Path) -> _Mark:
    with suppress(FileNotFoundError, ValueError):
        mark = _Mark(*json.loads(mark_path.read_text()))
        if (hash_of(source, mark.read_bytes), hash_of(log_path)) == (mark.read_hash, mark.log_hash):
            return mark
    return _Mark()


def _after_last_line(path: Path, size: int) -> int:
    """Zero if the last line feed is not near the end."""
    with path.open("rb") as raw:
        start = raw.seek(max(0, size - _LAST_LINE_BYTES))
        found = raw.read(size - start).rfind(b"\n")
    return 0 if found < 0 else start + found + 1


def _remove_idle(workspace: Path) -> None:
    for log in workspace.glob(f"{_PREFIX}*/log"):
        with suppress(Timeout, FileNotFoundError):
            if time.time() - log.stat().st_mtime > _IDLE_SECONDS:
                with FileLock(log.parent.with_suffix(".lock"), timeout=0):
                    remove_scratch(log.parent)


class _Pickler(pickle.Pickler):
    """Leaves out the `shared` objects, for which the next reading has its own."""

    def __init__(self, log: IO[bytes], shared: list[Any]) -> None:
        super().__init__(log, protocol=5)
        self._places = {id(each): place for place, each in enumerate(shared)}

    def persistent_id(self, value: Any) -> int | None:
        return self._places.get(id(value))


class _Unpickler(pickle.Unpickler):
    def __init__(self, log: IO[bytes], shared: list[Any]) -> None:
        super().__init__(log)
        self._shared = shared

    def persistent_load(self, place: int) -> Any:
        return self._shared[place]
