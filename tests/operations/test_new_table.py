"""The derived table of docs/architecture.md, dropped into a copy of the package as its one file."""

import json
import os
import re
import shutil
import subprocess
import sys
from datetime import date
from pathlib import Path

import depthstore
from tests.quality.days import VENUE, add, minute_trades

PAGE = Path(__file__).parents[2] / "docs" / "architecture.md"
ASSET = """
import dagster as dg
from depthstore.orchestration import build_definitions
defs = build_definitions("lake")
print(defs.resolve_asset_graph().get(dg.AssetKey("daily_volume")).parent_keys)
print(dg.AssetKey("daily_volume") in defs.resolve_job_def("build").asset_layer.executable_asset_keys)
"""


def test_one_short_file_inherits_build_status_repair_and_an_asset(lake, tmp_path):
    package = shutil.copytree(Path(depthstore.__file__).parent, tmp_path / "code" / "depthstore")
    (package / "volume").mkdir()
    (package / "volume" / "derivations.py").write_text(
        re.search(r"```python\n(.*?)```", PAGE.read_text(), re.S)[1]
    )

    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(package.parent), "DEPTHSTORE_LAKE": "lake"}
        done = subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def command(*arguments):
        return python("-m", "depthstore", *arguments)

    def volume():
        command("build", "--select", "daily_volume")
        return json.loads(command("sql", "select volume from daily_volume", "--format=json"))

    trades = minute_trades(date(2025, 1, 30))
    command("ingest", add(lake, "trades", "A", trades), "--venue", VENUE)
    assert volume() == [{"volume": 1440}]
    command("ingest", add(lake, "trades", "A", trades.with_columns(size=2.0)))
    assert "stale 30: daily_volume" in command("status")
    assert volume() == [{"volume": 2880}]
    Path(lake.address, *(stored.path for stored in lake.latest().files("daily_volume").values())).unlink()
    assert volume() == [{"volume": 2880}]
    assert python("-c", ASSET).split("\n")[:2] == ["{AssetKey(['trades'])}", "True"]
