"""Which members of a zip or tar are data."""

import io
import tarfile
import zipfile
from pathlib import PurePosixPath

from depthstore.ingest.sources.discovery import is_sidecar


def is_tar(stream: io.BufferedReader) -> bool:
    return stream.peek(tarfile.BLOCKSIZE)[257:263] in (b"ustar\0", b"ustar ")


def is_data(member: tarfile.TarInfo) -> bool:
    return member.isfile() and member.size > 0 and not _is_beside_data(member.name)


def of_zip(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    files = [each for each in archive.infolist() if not each.is_dir() and "__MACOSX/" not in each.filename]
    if len(files) > 1:
        files = [each for each in files if not _is_beside_data(each.filename)]
    # Some of Binance's monthly zips hold their table again in a folder. The one at the root counts.
    if len({each.filename.rpartition("/")[2] for each in files}) == 1:
        return [each for each in files if "/" not in each.filename] or files
    return files


def safe_parts(name: str) -> list[str]:
    """A member's path, without anything that leads out of the folder it is unpacked in."""
    return [part for part in PurePosixPath(name.replace("\\", "/")).parts if part.strip("./")]


def _is_beside_data(name: str) -> bool:
    *folders, file = safe_parts(name) or ["."]
    return is_sidecar(file) or any(is_sidecar(each, is_folder=True) for each in folders)
