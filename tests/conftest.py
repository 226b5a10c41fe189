import os
from pathlib import Path

import pytest

from depthstore.lake import Lake

REAL_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def real():
    """The folder of real vendor files, which is not part of the repository."""
    if not REAL_DATA.is_dir():
        if os.environ.get("CI") == "true":
            pytest.fail(f"CI needs the real files in {REAL_DATA}")
        pytest.skip("the real files in ../shared/data are absent")
    return REAL_DATA


@pytest.fixture
def lake(tmp_path):
    return Lake.create(tmp_path / "lake")
