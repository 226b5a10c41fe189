"""Small simulated lakes for the direction study."""

import json
from dataclasses import replace

from depthstore.ingest.pipeline import ingest
from depthstore.lake import Lake
from depthstore.simulate import TickMarket, write_bybit
from tests.deriving import derive, give_verdicts

VENUE, SYMBOL = "bybit-linear", "SYNTHETICBTC"
WALK = TickMarket(start="2025-01-30T23:50:00Z", length="14m", depth=45, changes=10, move_chance=0.3)
PLANTED = replace(WALK, imbalance_signal=0.9)
ONE_CELL = {
    "models": ["logistic"],
    "inputs": ["features"],
    "smoothers": ["raw"],
    "tasks": ["binary"],
    "horizons_ms": [500],
    "histories": [1],
}


def configure(folder, **settings):
    Lake.create(folder)
    lines = [f"{name} = {json.dumps(value)}" for name, value in settings.items()]
    (folder / "depthstore.toml").write_text("\n".join(["[build]", "workers = 1", "[direction]", *lines]))
    return Lake(folder)


def load(folder, market, **settings):
    lake = configure(folder / "lake", **settings)
    assert not ingest(lake, write_bybit(market, folder / "files"), venue=VENUE).failed
    return lake.latest()


def study(lake, held_back=()):
    derive(give_verdicts(lake, hold=held_back), "book_state", "direction")
    return lake.latest()


def table(lake, name):
    return lake.latest().scan(f"direction_{name}").collect()
