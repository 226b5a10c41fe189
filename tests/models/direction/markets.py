"""Small simulated lakes for the direction study."""

import json
from dataclasses import replace

from depthstore.ingest.pipeline import ingest
from depthstore.lake import Lake
from depthstore.market.verdicts import HELD_BACK, Verdicts
from depthstore.models.direction.plan import FitPlan
from depthstore.models.direction.scoring import score_lake
from depthstore.models.direction.study import fit_month
from depthstore.simulate import TickMarket, write_bybit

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
    return lake


def pass_checks(lake, but=()):
    """Write verdicts without running the suites, which take seconds to import."""
    verdicts, none = Verdicts.of(lake), HELD_BACK.schema.empty_table()
    failed = none.from_pylist([{"table_name": "books", "check_name": "spread"}], HELD_BACK.schema)
    staged = [
        lake.stage(HELD_BACK, day, verdicts.provenance(day), failed if day in but else none)
        for day in verdicts.days()
    ]
    lake.commit(HELD_BACK, staged)


def study(lake, held_back=()):
    pass_checks(lake, held_back)
    for month in FitPlan(lake).months_to_fit():
        fit_month(lake, month)
    score_lake(lake)
    return lake


def table(lake, name):
    return lake.scan(f"direction_{name}").collect()
