import shutil
from datetime import date

import dagster as dg
import polars as pl

from depthstore.ingest.pipeline import ingest
from depthstore.lake import Lake
from depthstore.orchestration import build_definitions
from depthstore.orchestration.build import build
from depthstore.simulate import MinuteMarket, write_crypto_lake_books
from tests.deriving import left_to_do
from tests.minute_lake import with_settings

TABLES = ["event_windows", "features.event_summaries", "labels.event_outcomes"]
TABLES += [f"liquidity_{name}" for name in ("models", "predictions", "nulls", "scores", "notes")]


def test_a_real_calendar_drives_it_and_the_order_of_months_does_not_matter(lake, real, tmp_path):
    market = MinuteMarket(symbols=("SYNTHETICBTC",), start=date(2023, 5, 25), days=14, persistence=0.98)
    lake = with_settings(lake, "[build]\nworkers = 1\n[liquidity]\nshuffles = 2\nmin_training_windows = 50\n")
    assert not ingest(lake, write_crypto_lake_books(market, tmp_path / "books")).failed
    assert not ingest(lake, [real / "calendar/fxstreet_2023.csv"], tz="UTC").failed
    backwards = Lake(shutil.copytree(lake.address, tmp_path / "backwards"))

    assert build(lake, select=["liquidity_scores"]).problems == []
    assert build(lake, select=["liquidity_scores"]) == (0, [])
    lake = lake.latest()
    payrolls = lake.scan("liquidity_predictions").filter(window_id="event-20230602T123000Z-US", model="tree")
    assert payrolls.collect()["horizon"].to_list() == ["1m", "5m"]
    cells = lake.scan("liquidity_scores").filter(model="state", baseline="marginal", regime="all").collect()
    assert len(cells) == 8 and (cells["ci_low"] > 0).all()

    # No window, verdict or measure exists yet: the later month must make what it needs.
    job = build_definitions(backwards.address).resolve_job_def("build")
    assets = {dg.AssetKey(f"liquidity_{name}") for name in ("folds", "nulls", "scores")}
    instance = dg.DagsterInstance.ephemeral()
    instance.add_dynamic_partitions(job.partitions_def.name, ["2023-05", "2023-06"])
    for month in ("2023-06", "2023-05"):
        job.get_subset(asset_selection=assets).execute_in_process(partition_key=month, instance=instance)
    backwards = backwards.latest()
    assert not left_to_do(backwards, "events", "liquidity")
    for name in TABLES:
        assert pl.DataFrame.equals(lake.scan(name).collect(), backwards.scan(name).collect()), name
