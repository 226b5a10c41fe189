"""Downloading the free public archives of Bybit, Binance and OKX."""

from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from urllib.parse import unquote

import requests
from filelock import FileLock

from depthstore.errors import DepthstoreError
from depthstore.ingest.fetch.archives import Archive, ArchivedMarket, FetchSettings
from depthstore.ingest.fetch.download import Absent, Downloader, Forbidden, WrongChecksum, sha256_of
from depthstore.lake import Lake
from depthstore.progress import Progress, counted, quiet

FIRST_DAY = date(2017, 1, 1)
_FAILURES_IN_A_ROW = 3


@dataclass
class Fetched:
    downloaded: list[Path] = field(default_factory=list)
    present: list[Path] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)


def days_between(first: date, last: date) -> list[date]:
    """Those that can have an archive: a day's files appear once it is over."""
    if first > last:
        raise DepthstoreError(f"--from {first} is after --to {last}. Swap them.")
    start, end = max(first, FIRST_DAY), min(last, datetime.now(UTC).date() - timedelta(days=1))
    if start > end:
        raise DepthstoreError(
            f"Archives run from {FIRST_DAY} at the earliest to yesterday; got {first} to {last}."
        )
    return [start + timedelta(days=n) for n in range((end - start).days + 1)]


def download_archives(
    lake: Lake,
    market: ArchivedMarket,
    days: list[date],
    only: str | None = None,
    raw: bool = False,
    progress: Progress = quiet,
) -> Fetched:
    """Get each day's books and trades, or `only` one of them, into the lake's download folder."""
    if only is not None and only not in market.kinds:
        raise DepthstoreError(f"{market.venue} publishes no free archive of {only}. Leave out --only {only}.")
    settings = lake.settings.section("fetch", FetchSettings)
    base = lake.storage.workspace if lake.storage.remote else Path(lake.address)
    folder = base / (settings.folder or Path("downloads")).expanduser() / market.venue / market.symbol
    folder.mkdir(parents=True, exist_ok=True)
    wanted = sorted(
        (day, kind) for kind in market.kinds if only in (None, kind) for day in market.days_of(kind, days)
    )
    archives = [market.archive(kind, day, settings, raw) for day, kind in wanted]
    fetched = Fetched()
    with FileLock(folder / ".lock"), requests.Session() as session:
        downloader = Downloader(session, settings, progress)
        hosts = {kind: _Host(downloader, folder, fetched) for kind in market.kinds}
        for archive in counted(archives, progress, lambda each: f"{each.kind} {each.day}"):
            host = hosts[archive.kind]
            if host.failures_in_a_row < _FAILURES_IN_A_ROW:
                host.fetch(archive)
                if host.failures_in_a_row >= _FAILURES_IN_A_ROW and archive.day < days[-1]:
                    fetched.failed.append(f"The {archive.kind} after {archive.day} were not tried.")
        for host in hosts.values():
            host.settle_forbidden()
    return fetched


class _Host:
    """Fetches one kind of archive, and adds each outcome to `fetched`."""

    def __init__(self, downloader: Downloader, folder: Path, fetched: Fetched) -> None:
        self._downloader, self._folder, self._fetched = downloader, folder, fetched
        self.failures_in_a_row = 0
        self._known_url: str | None = None
        self._forbidden: list[Archive] = []

    def fetch(self, archive: Archive) -> None:
        try:
            self._known_url, path, is_new = _get(self._downloader, archive, self._folder)
            (self._fetched.downloaded if is_new else self._fetched.present).append(path)
        except Forbidden:
            self._forbidden.append(archive)
            if self._known_url is not None:
                self.settle_forbidden()
            return
        except Absent as error:
            self._fetched.missing.append(f"{archive.kind} {archive.day} ({error})")
        except WrongChecksum as error:
            self._fetched.failed.append(str(error))
        except DepthstoreError as error:
            self._fetched.failed.append(str(error))
            self.failures_in_a_row += 1
            return
        self.failures_in_a_row = 0

    def settle_forbidden(self) -> None:
        """A 403 means a missing day only if the host still serves a file that it is known to have."""
        archives, self._forbidden = self._forbidden, []
        if not archives:
            return
        if self._known_url is not None and self._downloader.serves(self._known_url):
            self._fetched.missing += [f"{each.kind} {each.day} (HTTP 403)" for each in archives]
            self.failures_in_a_row = 0
            return
        first, self.failures_in_a_row = archives[0], self.failures_in_a_row + 1
        self._fetched.failed.append(
            f"{first.urls[0]}: HTTP 403 for {len(archives)} days of {first.kind} from {first.day}, and "
            "the host serves no other file of them, so it may be refusing this machine. Check the symbol, the "
            "dates and your access, and run the command again."
        )


def _get(downloader: Downloader, archive: Archive, folder: Path) -> tuple[str, Path, bool]:
    """The file's address and path, and whether it had to be downloaded."""
    paths = {url: folder / unquote(url.rpartition("/")[2]) for url in archive.urls}
    for url, path in sorted(paths.items(), key=lambda each: not each[1].exists()):
        sha256 = downloader.checksum(url) if archive.has_checksum else None
        # Binance sometimes replaces a published file, and its checksum then differs.
        if path.exists() and (sha256 is None or sha256 == sha256_of(path)):
            return url, path, False
        try:
            downloader.download(url, path, sha256)
            return url, path, True
        except Absent as error:
            absent = error
    raise absent
