"""Finding the vendor files under a folder."""

import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import xxhash

from depthstore.lake.settings import FILE_NAME

_SIDECARS = (
    ".checksum",
    ".md",
    ".part",
    ".partial",
    ".crdownload",
    ".download",
    ".tmp",
    ".crc",
    ".ini",
    ".db",
)
_SIDECAR_STARTS = (".", "~$", "_success", "__macosx", "readme", "license")


def is_sidecar(name: str, is_folder: bool = False) -> bool:
    """Whether a file or folder of this name lies beside market data, and is none itself."""
    name = name.lower()
    return name.startswith(_SIDECAR_STARTS) or (not is_folder and name.endswith(_SIDECARS))


def absolute(path: Path) -> Path:
    """With links among its folders resolved. The file's own name stays, as it may say the symbol."""
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def files_under(path: Path, skipped: Iterable[Path] = ()) -> Iterator[Path]:
    """A file itself, or the files of a folder, less hidden ones, checksums, unfinished downloads and lakes.

    Within the folder, the files and folders in `skipped` are left out too.
    """
    if path.is_dir():
        inside = tuple(f"{each}{os.sep}" for each in skipped if not path.is_relative_to(each))
        names = _walk(str(path.resolve()), set(), top=True)
        yield from (Path(name) for name in names if not (name + os.sep).startswith(inside))
    else:
        yield path


def _walk(folder: str, seen: set[str], top: bool = False) -> Iterator[str]:
    """On plain strings, as `Path` is slow for a folder a day. `folder` has no link in it."""
    try:
        with os.scandir(folder) as found:
            entries = {entry.name: entry for entry in found}
    except PermissionError:
        yield folder  # To be refused by name, not passed over in silence.
        return
    except FileNotFoundError:
        return
    if folder in seen or "_delta_log" in entries or (FILE_NAME in entries and not top):
        return
    seen.add(folder)
    for name, entry in sorted(entries.items()):
        if is_sidecar(name, entry.is_dir()):
            continue
        if entry.is_dir():
            yield from _walk(os.path.realpath(entry) if entry.is_symlink() else entry.path, seen)
        elif name not in (FILE_NAME, "catalog.duckdb"):
            yield entry.path


def hash_of(path: Path, size: int | None = None) -> str:
    """Of a file's first `size` bytes, or of all."""
    digest, left = xxhash.xxh3_64(), math.inf if size is None else size
    with path.open("rb") as file:
        while chunk := file.read(int(min(1 << 20, left))):
            digest.update(chunk)
            left -= len(chunk)
    return digest.hexdigest()
