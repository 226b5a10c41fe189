import pytest

from depthstore.ingest.pipeline import ingest
from depthstore.lake import Lake
from depthstore.lake.catalog import write_catalog
from tests.operations.lakes import write_ticks


@pytest.fixture
def ticks(tmp_path):
    """A source folder."""
    write_ticks(tmp_path / "ticks")
    return tmp_path / "ticks"


@pytest.fixture
def ingested(lake, ticks):
    assert not ingest(lake, [ticks], venue="bybit-linear").failed
    write_catalog(lake)
    return Lake(lake.address)
