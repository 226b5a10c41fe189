"""Each tool loads its export and ends with the lake's last book. `.ci/backtesters` installs them, and runs this."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from depthstore import FeatureStore
from tests.deriving import give_verdicts
from tests.export.markets import export, write_lake
from tests.quality.days import VENUE
from tests.streams import load

TOOLS = ["hftbacktest", "nautilus_trader"]


def assert_loads(lake, venue, symbol, tool, folder, tick):
    export(lake, symbol, tool, folder, venue=venue)
    command = [
        os.environ["BACKTESTERS_PYTHON"],
        Path(__file__).with_name("load_in_tool.py"),
        tool,
        folder,
        str(tick),
    ]
    bids, asks, trades = json.loads(subprocess.check_output(command).splitlines()[-1])
    store = FeatureStore(lake.address)
    last = store.sql("select max(available_at) from books where symbol = ?", [symbol]).item()
    book = store.book(venue, symbol, last)
    for side, levels in (("bid", bids), ("ask", asks)):
        expected = book.select(f"{side}_price", f"{side}_size").drop_nulls().to_numpy()
        assert len(expected) > 20
        np.testing.assert_allclose(levels, expected, rtol=1e-12)
    assert trades == store.sql("select count(*) from trades where symbol = ?", [symbol]).item()


@pytest.mark.parametrize("symbol", ["ABCUSDT", "POLLED"])
@pytest.mark.parametrize("tool", TOOLS)
def test_a_synthetic_market(tmp_path, tool, symbol):
    assert_loads(write_lake(tmp_path), VENUE, symbol, tool, tmp_path / "export", 0.25)


@pytest.mark.parametrize("tool", TOOLS)
def test_a_real_recording(lake, real, tmp_path, tool):
    load(lake, real / "binance/usdm_btcusdt_20240718.gz")
    lake = give_verdicts(lake)
    assert_loads(lake, "binance-usdm", "BTCUSDT", tool, tmp_path / "export", 0.1)
