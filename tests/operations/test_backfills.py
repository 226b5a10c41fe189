"""Months in any order, and at once, against one `build` in order."""

import dagster as dg

from depthstore.orchestration import build_definitions
from tests.operations.lakes import built_market, contents, differences, make_lake, through_catalog
from tests.operations.processes import Command, succeed


def test_the_later_month_first_as_the_ui_runs_them(tmp_path, tmp_path_factory):
    sources, built, clean = built_market(tmp_path_factory)
    lake = make_lake(tmp_path / "lake", sources)
    job, instance = build_definitions(lake.address).resolve_job_def("build"), dg.DagsterInstance.ephemeral()
    job.get_subset(asset_selection={dg.AssetKey("sources")}).execute_in_process(instance=instance)
    for month in ("2025-02", "2025-01"):
        job.execute_in_process(partition_key=month, instance=instance)
    assert not differences(contents(lake.address), clean)
    count = "select count(*) from features.volatility"
    assert through_catalog(lake.address, count) == through_catalog(built, count) != [(0,)]
    assert "up to date" in succeed("build", "--lake", lake.address)


def test_months_at_once(tmp_path, tmp_path_factory):
    sources, _, clean = built_market(tmp_path_factory)
    address = make_lake(tmp_path / "lake", sources).address
    months = ("2025-02", "2025-01")
    for each in [Command("build", "--from", month, "--to", month, "--lake", address) for month in months]:
        assert each.wait().code == 0, each.output
    assert not differences(contents(address), clean)
