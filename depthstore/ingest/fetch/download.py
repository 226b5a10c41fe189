"""Downloading one file: retried, resumed, and given its name only once it is whole and verified."""

import hashlib
import re
import time
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path
from typing import TypeVar

import requests
import urllib3

from depthstore.errors import DepthstoreError, InputError
from depthstore.ingest.fetch.archives import FetchSettings
from depthstore.ingest.parsing.packed_file import SeveralFiles
from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.progress import Progress

_ABSENT = (HTTPStatus.NOT_FOUND, HTTPStatus.GONE)
_BUSY = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_MAGIC = {".zip": b"PK", ".gz": b"\x1f\x8b"}
_LONGEST_WAIT, _REPORT_SECONDS = 120, 5
T = TypeVar("T")


class Absent(DepthstoreError):
    """The host does not have the file."""


class Forbidden(Absent):
    """A bucket that cannot be listed answers 403 for a key that it lacks, but so does a host that shuts us out."""


class WrongChecksum(DepthstoreError):
    """The archive is sound, and is not the one that the published checksum describes."""


class _Interrupted(Exception):
    """Another attempt may succeed."""

    def __init__(self, problem: str, wait: float = 0) -> None:
        super().__init__(problem)
        self.wait = wait


class Downloader:
    def __init__(self, session: requests.Session, settings: FetchSettings, progress: Progress) -> None:
        self._session, self._settings, self._progress = session, settings, progress

    def checksum(self, url: str) -> str | None:
        """The SHA-256 that is published beside a file, if one is."""

        def read() -> str:
            with self._get(f"{url}.CHECKSUM", {}) as response:
                found = re.match(rb"\s*([0-9a-fA-F]{64})\b", response.raw.read(1024, decode_content=True))
            if found is None:
                raise _Interrupted("its .CHECKSUM holds no SHA-256")
            return found[1].decode().lower()

        try:
            return self._retried(url, read, lambda: 0)
        except Absent:
            return None

    def serves(self, url: str) -> bool:
        """Whether the host lets us have this file now."""
        try:
            self._retried(url, lambda: self._get(url, {}).close(), lambda: 0)
        except DepthstoreError:
            return False
        return True

    def download(self, url: str, target: Path, sha256: str | None) -> None:
        part, version = (target.with_name(target.name + end) for end in (".part", ".version.part"))

        def attempt() -> bool:
            self._receive(url, part, version)
            if sha256 is not None and sha256_of(part) == sha256:
                return True
            if problem := _fault(part, target.suffix):
                part.unlink()
                raise _Interrupted(problem)
            return sha256 is None

        # The unverified file stays as it is, so a later run downloads nothing unless the host has replaced it.
        is_verified = self._retried(url, attempt, lambda: _size(part))
        if not is_verified and not (target.exists() and sha256_of(target) == sha256_of(part)):
            raise WrongChecksum(
                f"{url}: the archive is whole, but does not match its published SHA-256. Run the command again "
                f"once the host has corrected one of them or, to trust the file, copy {part} to {target.name}."
            )
        if is_verified:
            part.replace(target)
            version.unlink(missing_ok=True)

    def _retried(self, url: str, attempt: Callable[[], T], received: Callable[[], int]) -> T:
        """An attempt that gets further than any before it is not counted."""
        failures, furthest = 0, received()
        while True:
            try:
                return attempt()
            except (_Interrupted, requests.RequestException, urllib3.exceptions.HTTPError) as error:
                failures += received() <= furthest
                furthest = max(furthest, received())
                if failures > self._settings.retries:
                    raise DepthstoreError(f"{url}: {error}. Run the command again to resume.") from None
                backoff = self._settings.retry_seconds * 2 ** max(failures - 1, 0)
                wait = min(max(backoff, error.wait if isinstance(error, _Interrupted) else 0), _LONGEST_WAIT)
                self._progress(f"  {error}; trying again in {wait:g} s")
                time.sleep(wait)

    def _get(self, url: str, headers: dict[str, str]) -> requests.Response:
        response = self._session.get(
            url,
            headers=headers | {"Accept-Encoding": "identity"},
            stream=True,
            timeout=self._settings.timeout_seconds,
        )
        status = response.status_code
        if response.ok or (status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE and "Range" in headers):
            return response
        response.close()
        if status == HTTPStatus.FORBIDDEN:
            raise Forbidden(f"HTTP {status}")
        if status in _ABSENT:
            raise Absent(f"HTTP {status}")
        if status in _BUSY or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            asked = response.headers.get("Retry-After", "")
            raise _Interrupted(f"HTTP {status}", int(asked) if asked.isdecimal() else 0)
        raise DepthstoreError(f"{url}: HTTP {status}. Check the addresses in the [fetch] settings.")

    def _receive(self, url: str, part: Path, version: Path) -> None:
        have = _size(part)
        headers = {"Range": f"bytes={have}-"} if have else {}
        if have and _size(version):
            # If the file was replaced meanwhile, the host sends all of the new one.
            headers["If-Range"] = version.read_text()
        with self._get(url, headers) as response:
            if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                return
            if response.status_code != HTTPStatus.PARTIAL_CONTENT:
                have, tag = 0, response.headers.get("ETag", "W/")
                part.parent.mkdir(parents=True, exist_ok=True)
                part.write_bytes(b"")
                version.write_text(response.headers.get("Last-Modified", "") if tag.startswith("W/") else tag)
            length = response.raw.length_remaining
            total, reported = "" if length is None else f" of {(have + length) / 1e6:,.0f}", time.monotonic()
            with part.open("ab") as file:
                # Undecoded, as a host may label a .gz file with Content-Encoding.
                while chunk := response.raw.read1(1 << 20, decode_content=False):
                    file.write(chunk)
                    if time.monotonic() - reported > _REPORT_SECONDS:
                        self._progress(f"  {file.tell() / 1e6:,.0f}{total} MB")
                        reported = time.monotonic()


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _fault(path: Path, suffix: str) -> str | None:
    """Inflating the archive tests the CRC that it carries."""
    with path.open("rb") as file:
        if file.read(2) != _MAGIC[suffix]:
            return f"the answer is not a {suffix} file"
    try:
        for _ in SourceFile(path).whole_lines():
            pass
    except SeveralFiles:
        pass  # They are checked when they are unpacked.
    except InputError as error:
        return error.problem.partition(". ")[0]
    return None
