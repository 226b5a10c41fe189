import shutil

import pytest

from depthstore.lake import Lake
from tests.feature_store.lakes import build_views, minute_lake
from tests.feature_store.markets import untidy_market


@pytest.fixture(scope="session")
def built_once(tmp_path_factory):
    lake = minute_lake(tmp_path_factory.mktemp("minutes"))
    build_views(
        lake, "book_state", "bars_1m", "bars_1s", "book_flow", "trade_flow", "forward_1m", "forward_5m"
    )
    return lake.latest()


@pytest.fixture
def built(built_once, tmp_path):
    """Four days of minute snapshots across a month's end, in a copy that a test may change."""
    return Lake(shutil.copytree(built_once.address, tmp_path / "lake"))


@pytest.fixture
def own(tmp_path):
    """The same days with no view built, and with source files that a test may correct."""
    return minute_lake(tmp_path)


@pytest.fixture(scope="session")
def market(tmp_path_factory):
    """Five minutes of two instruments' books and trades. Tests may only add saved training sets to it."""
    return untidy_market(tmp_path_factory.mktemp("untidy"))
