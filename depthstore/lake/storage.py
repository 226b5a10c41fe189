"""The folder or `s3://` prefix that holds a lake."""

import contextlib
import errno
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.fs as pafs

from depthstore.errors import DepthstoreError
from depthstore.lake.provenance import fingerprint
from depthstore.lake.s3 import s3_filesystem, s3_options

_SYNCED_IN_TURN = 16
_LOCAL = pafs.LocalFileSystem()


class Storage:
    """Paths given to its methods are relative to the lake."""

    def __init__(self, address: str | os.PathLike[str]) -> None:
        text = os.fspath(address)
        self.remote = text.startswith("s3://")
        if "://" in text and not self.remote:
            raise DepthstoreError(f"A lake is a folder or an s3:// address; got {text!r}.")
        self.address = text.rstrip("/") if self.remote else str(Path(text).expanduser().resolve())

    @property
    def options(self) -> dict[str, str]:
        """The `storage_options` of deltalake and Polars."""
        return s3_options() if self.remote else {}

    @property
    def filesystem(self) -> pafs.FileSystem:
        return s3_filesystem(self.options) if self.remote else _LOCAL

    def uri(self, relative: str) -> str:
        """As DuckDB, Polars and deltalake take it."""
        return f"{self.address}/{relative}"

    def path(self, relative: str) -> str:
        """As `filesystem` takes it."""
        return self.uri(relative).removeprefix("s3://")

    def local(self, relative: str) -> Path:
        """For a lake that is a folder."""
        return Path(self.uri(relative))

    @property
    def workspace(self) -> Path:
        """A local folder for what is not data: scratch files, locks and Dagster's own records."""
        if self.remote:
            cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
            folder = cache / "depthstore" / fingerprint(self.address, self.options.get("aws_endpoint_url"))
        else:
            folder = Path(self.address) / ".work"
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    @contextlib.contextmanager
    def scratch(self) -> Iterator[str]:
        """A temporary folder. The lock beside it tells `gc` that its process is alive."""
        from filelock import FileLock

        folder = self.workspace / f"scratch-{uuid.uuid4().hex}"
        with FileLock(folder.with_suffix(".lock")):
            try:
                folder.mkdir()
                yield str(folder)
            finally:
                remove_scratch(folder)

    def exists(self, relative: str) -> bool:
        return bool(self.filesystem.get_file_info(self.path(relative)).type != pafs.FileType.NotFound)

    def list(self, relative: str = "", recursive: bool = False) -> list[pafs.FileInfo]:
        selector = pafs.FileSelector(self.path(relative), allow_not_found=True, recursive=recursive)
        return list(self.filesystem.get_file_info(selector))

    def open(self, relative: str) -> pa.NativeFile:
        return self.filesystem.open_input_file(self.path(relative))

    def create(self, relative: str) -> pa.NativeFile:
        path = self.path(relative)
        if not self.remote:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
        return self.filesystem.open_output_stream(path, compression=None)

    def get(self, relative: str) -> bytes | None:
        try:
            with self.open(relative) as file:
                return bytes(file.read())
        except (FileNotFoundError, NotADirectoryError):
            return None

    def put(self, relative: str, content: bytes) -> None:
        """Write a small file whole or not at all."""
        if self.remote:
            with self.create(relative) as file:
                file.write(content)
            return
        draft = Path(self.path(f"{relative}.{uuid.uuid4().hex}.tmp"))
        draft.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(content)
            _sync(draft)
            draft.replace(self.path(relative))
        finally:
            draft.unlink(missing_ok=True)
        self.sync([relative])

    def sync(self, relatives: Iterable[str]) -> None:
        """Make these files, and their names in the lake's folders, outlast a power cut."""
        if self.remote:
            return
        paths: set[str] = set()
        for relative in relatives:
            while (path := self.uri(relative)) not in paths:
                paths.add(path)
                relative = relative.rpartition("/")[0]
        if len(paths) < _SYNCED_IN_TURN:
            _sync_each(paths)
            return
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(_sync_each, (list(paths)[k::8] for k in range(8))))

    def delete(self, relative: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self.filesystem.delete_file(self.path(relative))


def _sync_each(paths: Iterable[str]) -> None:
    for path in paths:
        _sync(path)


def _sync(path: Path | str) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return  # Another writer has removed it.
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some network file systems cannot sync a folder.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)


def remove_scratch(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.with_suffix(".lock").unlink(missing_ok=True)
