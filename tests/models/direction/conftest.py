import pytest

from tests.models.direction.markets import PLANTED, load, study


@pytest.fixture(scope="package")
def planted(tmp_path_factory):
    """The default grid with short boosting, on two synthetic days with an imbalance signal. Read it only."""
    return study(load(tmp_path_factory.mktemp("planted"), PLANTED, rounds=15))
