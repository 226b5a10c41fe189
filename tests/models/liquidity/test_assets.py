import shutil
from datetime import date

import dagster as dg
import polars as pl

from benchmarks.minute_lake import with_settings
from depthstore.assets import events, liquidity
from depthstore.assets.step import LakeResource
from depthstore.ingest.pipeline import ingest
from depthstore.lake import Lake
from depthstore.orchestration.build import build
from depthstore.simulate import MinuteMarket, write_crypto_lake_books

TABLES = ["event_windows", "features.event_summaries", "labels.event_outcomes"]
TABLES += [f"liquidity_{name}" for name in ("models", "predictions", "nulls", "scores", "notes")]


def test_a_real_calendar_drives_it_and_the_order_of_months_does_not_matter(lake, real, tmp_path):
    market = MinuteMarket(symbols=("SYNTHETICBTC",), start=date(2023, 5, 25), days=14, persistence=0.98)
    lake = with_settings(lake, "[build]\nworkers = 1\n[liquidity]\nshuffles = 2\nmin_training_windows = 50\n")
    assert not ingest(lake, write_crypto_lake_books(market, tmp_path / "books")).failed
    assert not ingest(lake, [real / "calendar/fxstreet_2023.csv"], tz="UTC").failed
    backwards = Lake(shutil.copytree(lake.address, tmp_path / "backwards"))

    assert build(lake, select=["liquidity_scores"]).problems == []
    assert build(lake, select=["liquidity_scores"]).runs == 0
    payrolls = lake.scan("liquidity_predictions").filter(window_id="event-20230602T123000Z-US", model="tree")
    assert payrolls.collect()["horizon"].to_list() == ["1m", "5m"]
    cells = lake.scan("liquidity_scores").filter(model="state", baseline="marginal", regime="all").collect()
    assert len(cells) == 8 and cells["admitted"].all()

    # No window, verdict or measure exists yet: the later month must make what it needs.
    assets = [liquidity.liquidity_folds, liquidity.liquidity_nulls, liquidity.liquidity_scores]
    for month in ("2023-06", "2023-05"):
        dg.materialize(
            assets, partition_key=month, resources={"lake": LakeResource(address=backwards.address)}
        )
    backwards.refresh()
    assert not any(
        step.pending(backwards) for module in (events, liquidity) for step in module.steps(backwards)
    )
    for name in TABLES:
        assert pl.DataFrame.equals(lake.scan(name).collect(), backwards.scan(name).collect()), name
