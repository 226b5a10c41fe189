import shutil
from datetime import date

import pytest

from depthstore.lake import Lake
from depthstore.simulate import MinuteMarket
from tests.minute_lake import minute_lake, run_study

PLANTED = MinuteMarket(
    start=date(2024, 1, 18),
    days=48,
    persistence=0.95,
    nonlinear_effect=0.7,
    flow_effects={"SYNTHETICETH": 0.8},
    release_effect=1,
    trades_a_minute=1,
    releases_a_month=1200,
)
SETTINGS = """
[calendar]
scheduled = ["*"]
[liquidity]
shuffles = 19
tree = {rounds = 12, rate = 0.25}
"""
"""The fewest shuffles that give a verdict, and quick trees."""


@pytest.fixture(scope="session")
def planted(tmp_path_factory):
    """A built study of January to March. Tests that write take `copied`."""
    lake = minute_lake(tmp_path_factory.mktemp("planted"), PLANTED, SETTINGS)
    run_study(lake)
    return lake.latest()


@pytest.fixture
def copied(planted, tmp_path):
    return Lake(shutil.copytree(planted.address, tmp_path / "lake"))
