import subprocess
import sys

from tests.feature_store.lakes import declare, one_line_view


def test_status_loads_a_view_that_imports_scipy_and_pandas(lake):
    declare(lake, "import pandas\nimport scipy.stats\n" + one_line_view("MID * scipy.stats.norm.cdf(0)"))
    command = [sys.executable, "-m", "depthstore", "status", "--show", "views", "--lake", lake.address]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "mine" in done.stdout
