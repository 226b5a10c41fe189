from datetime import date

import pytest

from depthstore.lake import Lake
from tests.orchestration.daemon import Daemon
from tests.quality.days import VENUE, add, changed, minute_books, with_settings

SETTINGS = (
    f"[build]\nworkers = 1\nquiet_seconds = 0\n[[ingest.sources]]\npath = '../files'\nvenue = '{VENUE}'\n"
)


@pytest.fixture
def daemon(lake, tmp_path, monkeypatch):
    (tmp_path / "files").mkdir()
    with Daemon(with_settings(lake, SETTINGS).address, tmp_path / "dagster", monkeypatch) as started:
        yield started


@pytest.fixture
def drop(lake):
    """Puts a day of minute books in the source folder. Each call gives other bytes."""
    calls = iter(range(1, 1000))

    def put(day, corrupt=False):
        size = 0.0 if corrupt else float(next(calls))
        return add(
            Lake(lake.address), day, "A", changed(minute_books(date.fromisoformat(day)), [3], bid_size_2=size)
        )

    return put
