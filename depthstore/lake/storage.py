"""The folder or `s3://` prefix that holds a lake."""

import contextlib
import os
import tempfile
import uuid
from pathlib import Path

import pyarrow as pa
import pyarrow.fs as pafs

from depthstore.lake.provenance import fingerprint


class Storage:
    """Paths given to its methods are relative to the lake."""

    def __init__(self, address: str | os.PathLike[str]) -> None:
        text = os.fspath(address)
        self.remote = text.startswith("s3://")
        self.address = text.rstrip("/") if self.remote else str(Path(text).expanduser().resolve())
        self.filesystem = _s3() if self.remote else pafs.LocalFileSystem()

    def uri(self, relative: str) -> str:
        """As DuckDB, Polars and deltalake take it."""
        return f"{self.address}/{relative}"

    def path(self, relative: str) -> str:
        """As `filesystem` takes it."""
        return self.uri(relative).removeprefix("s3://")

    @property
    def workspace(self) -> Path:
        """A local folder for what is not data: scratch files, locks and Dagster's own records."""
        if self.remote:
            cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
            folder = cache / "depthstore" / fingerprint(self.address)
        else:
            folder = Path(self.address) / ".work"
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def scratch(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix=f"scratch-{os.getpid()}-", dir=self.workspace)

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
        target = relative if self.remote else f"{relative}.{uuid.uuid4().hex}.tmp"
        with self.create(target) as file:
            file.write(content)
        if not self.remote:
            self.filesystem.move(self.path(target), self.path(relative))

    def delete(self, relative: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self.filesystem.delete_file(self.path(relative))


def _s3() -> pafs.FileSystem:
    return pafs.S3FileSystem(
        endpoint_override=os.environ.get("AWS_ENDPOINT_URL"), region=os.environ.get("AWS_REGION")
    )
