"""A zip or tar of several files. They are unpacked into a scratch folder, and each is read as any other file."""

import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from depthstore.errors import InputError
from depthstore.ingest import readers
from depthstore.ingest.batches import Batch, Releases, Updates
from depthstore.ingest.parsing import members
from depthstore.ingest.parsing.packed_file import AGAIN, DAMAGE
from depthstore.ingest.parsing.source_file import BLOCK_BYTES, SourceFile
from depthstore.ingest.sources.options import Options
from depthstore.ingest.sources.registry import EMPTY, RECORDINGS
from depthstore.times import MINUTE

MAX_MEMBERS = 100_000
_UNPACK = "Unpack the archive and ingest the folder."


def read(file: SourceFile, options: Options) -> Iterator[Batch]:
    with tempfile.TemporaryDirectory(prefix="depthstore-") as scratch:
        folder = Path(scratch, file.path.name)
        paths, starts = _unpack(file, folder), {}
        for path in paths:
            with _naming(file, path.relative_to(folder)):
                starts[path] = _start(path, options)
        reached: dict[tuple, int] = {}
        for path in sorted(paths, key=lambda path: (starts[path], path)):
            with _naming(file, path.relative_to(folder)):
                yield from _following(path, options, reached)


def _batches(path: Path, options: Options) -> Iterator[Batch]:
    file = SourceFile(path)
    name = readers.recognise(file, options)
    return iter(()) if name == EMPTY else readers.reader(name).read(file, options)


def _start(path: Path, options: Options) -> int:
    """Update streams must come in time order. A snapshot on its own goes before the diffs that it starts."""
    if readers.recognise(SourceFile(path), options) not in (*RECORDINGS, "tardis_updates"):
        return 0
    for batch in _batches(path, options):
        if isinstance(batch, Updates) and len(batch.messages):
            return int(batch.messages["available_at"][0]) - MINUTE * bool(batch.messages["is_snapshot"].all())
    return 0


def _following(path: Path, options: Options, reached: dict[tuple, int]) -> Iterator[Batch]:
    """`reached` has the last time of each update stream in the earlier members."""
    before = dict(reached)
    for batch in _batches(path, options):
        if isinstance(batch, Releases):
            raise InputError(path, f"a calendar must be a source of its own. {_UNPACK}")
        if isinstance(batch, Updates) and len(times := batch.messages["available_at"]):
            if times[0] < before.get(batch[:3], 0) - MINUTE:
                raise InputError(path, f"its updates of {batch.symbol} overlap another member's. {_UNPACK}")
            reached[batch[:3]] = int(times[-1])
        yield batch


@contextmanager
def _naming(file: SourceFile, member: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise file.error(f"in {InputError(member, error.problem, error.line)}") from None


def _unpack(file: SourceFile, folder: Path) -> list[Path]:
    paths: dict[Path, None] = {}
    packed, inflated = file.path.stat().st_size, 0
    for name, content in _members(file):
        # Of two members with one name, the later counts, as when `tar` unpacks them.
        path = folder.joinpath(*members.safe_parts(name))
        paths[path] = None
        if len(paths) > MAX_MEMBERS:
            raise file.error(f"it holds more than the limit of {MAX_MEMBERS:,} files. {_UNPACK}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as out:
                for piece in content:
                    file.limit_inflation(packed, inflated := inflated + out.write(piece))
        except OSError as error:
            raise file.error(
                f"{name!r} cannot be unpacked into {tempfile.gettempdir()} ({error.strerror}). Set TMPDIR to a "
                "folder with room, or unpack the archive yourself."
            ) from None
    return list(paths)


def _members(file: SourceFile) -> Iterator[tuple[str, Iterator[bytes]]]:
    def pieces(content: Any) -> Iterator[bytes]:
        with _reading(file), content:
            yield from iter(lambda: content.read(BLOCK_BYTES), b"")

    with _reading(file):
        if file.is_zip:
            with zipfile.ZipFile(file.path) as archive:
                yield from ((each.filename, pieces(archive.open(each))) for each in members.of_zip(archive))
            return
        with file.inflated() as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
            yield from ((each.name, pieces(tar.extractfile(each))) for each in tar if members.is_data(each))
            # The compression's own checksum comes last.
            for _ in pieces(stream):
                pass


@contextmanager
def _reading(file: SourceFile) -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise file.error(f"the archive is cut short or damaged ({error}). {AGAIN}") from None
    except (NotImplementedError, RuntimeError) as error:
        raise file.error(f"the zip cannot be opened ({error}). Unpack it with another tool.") from None
