"""Downloading the free public archives of Bybit and Binance."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import requests
from filelock import FileLock

from depthstore.errors import DepthstoreError
from depthstore.ingest.fetch.archives import Archive, ArchivedMarket, FetchSettings
from depthstore.ingest.fetch.download import Absent, Downloader, sha256_of
from depthstore.lake import Lake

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
    progress: Callable[[str], None] = lambda line: None,
) -> Fetched:
    """Get each day's books and trades, or `only` one of them, into the lake's download folder."""
    if only is not None and only not in market.kinds:
        raise DepthstoreError(f"{market.venue} publishes no free archive of {only}. Leave out --only {only}.")
    settings = lake.settings.section("fetch", FetchSettings)
    base = lake.storage.workspace if lake.storage.remote else Path(lake.address)
    folder = base / (settings.folder or Path("downloads")).expanduser() / market.venue / market.symbol
    folder.mkdir(parents=True, exist_ok=True)
    archives = [
        market.archive(kind, day, settings, raw)
        for day in days
        for kind in market.kinds
        if only in (None, kind)
    ]
    fetched, in_a_row = Fetched(), dict.fromkeys(market.kinds, 0)
    with FileLock(folder / ".lock"), requests.Session() as session:
        downloader = Downloader(session, settings, progress)
        for number, archive in enumerate(archives, 1):
            if in_a_row[archive.kind] == _FAILURES_IN_A_ROW:
                continue
            name = f"{archive.kind} {archive.day}"
            progress(f"[{number}/{len(archives)}] {name}")
            try:
                path, is_new = _get(downloader, archive, folder)
                (fetched.downloaded if is_new else fetched.present).append(path)
            except Absent as error:
                fetched.missing.append(f"{name} ({error})")
            except DepthstoreError as error:
                fetched.failed.append(str(error))
                in_a_row[archive.kind] += 1
                if in_a_row[archive.kind] == _FAILURES_IN_A_ROW and archive.day < days[-1]:
                    fetched.failed.append(f"The {archive.kind} after {archive.day} were not tried.")
                continue
            in_a_row[archive.kind] = 0
    return fetched


def _get(downloader: Downloader, archive: Archive, folder: Path) -> tuple[Path, bool]:
    """The file, and whether it had to be downloaded."""
    names = sorted(archive.names, key=lambda name: not (folder / name).exists())
    for name in names:
        url, path = archive.url(name), folder / name
        sha256 = downloader.checksum(url) if archive.has_checksum else None
        # Binance sometimes replaces a published file, and its checksum then differs.
        if path.exists() and (sha256 is None or sha256 == sha256_of(path)):
            return path, False
        try:
            downloader.download(url, path, sha256)
            return path, True
        except Absent as error:
            absent = error
    raise absent
