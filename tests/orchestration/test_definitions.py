from collections import defaultdict
from pathlib import Path

import dagster as dg
import pytest

from depthstore import FeatureStore
from depthstore.lake import Lake
from depthstore.orchestration import build_definitions
from tests.feature_store.lakes import DATES, declare, minute_file, minute_lake, one_line_view
from tests.quality.days import expectation

GROUPS = {
    "sources": "sources",
    "market": "book_checkpoints book_messages book_updates book_verification books calendar calendar_coverage "
    "calendar_sources deep_levels gaps series_funding series_liquidations series_open_interest series_quotes "
    "snapshot_checks trade_gaps trades",
    "quality": "held_back level_completeness quality_results",
    "profiles": "view_drift view_profiles view_sketches",
    "features": "bars_1m bars_1s basis book_flow book_shape book_state ewm funding liquidation_flow "
    "open_interest price_impact release_clock smoothed_mid trade_flow trade_flow_1s volatility vpin "
    "window_context window_summaries zscore",
    "labels": "forward_10s forward_1m forward_1s forward_5m window_outcomes_1m window_outcomes_5m",
    "events": "event_controls event_exclusions event_matching event_outcomes event_summaries event_windows",
    "liquidity": "liquidity_counts liquidity_cuts liquidity_fold_scores liquidity_folds liquidity_inputs "
    "liquidity_models liquidity_notes "
    "liquidity_nulls liquidity_predictions liquidity_scores liquidity_shares liquidity_transitions",
    "direction": "direction_day_scores direction_folds direction_markouts direction_models direction_notes "
    "direction_predictions direction_samples direction_scores",
}


def materialize(defs, instance, name, month=None, job="build"):
    subset = defs.resolve_job_def(job).get_subset(asset_selection={dg.AssetKey.from_user_string(name)})
    return subset.execute_in_process(instance=instance, partition_key=month, raise_on_error=False)


@pytest.fixture
def instance():
    with dg.instance_for_test() as temporary:
        yield temporary


def test_each_asset_is_in_its_group_and_described_and_no_check_blocks(lake):
    defs = build_definitions(lake.address)
    dg.Definitions.validate_loadable(defs)
    graph, groups = defs.resolve_asset_graph(), defaultdict(list)
    for node in graph.asset_nodes:
        groups[node.group_name].append(node.key.to_user_string())
        assert node.description, node.key
        # A view's columns are known once it has run, and come with each materialization.
        assert node.group_name in ("features", "labels") or "dagster/column_schema" in node.metadata
    assert {group: " ".join(sorted(names)) for group, names in groups.items()} == GROUPS
    assert {key.path[0] for key in graph.get(dg.AssetKey("volatility")).parent_keys} == {
        "bars_1m",
        "books",
        "held_back",
    }
    checks = list(map(graph.get_check_spec, graph.asset_check_keys))
    assert checks and all(each.description and not each.blocking for each in checks)


def test_the_assets_live_in_a_project_with_its_own_executor_and_names(tmp_path, instance):
    address = minute_lake(tmp_path).address

    @dg.asset
    def trades():
        return "the project's own"

    @dg.asset(deps=[["depthstore", "bars_1m"]])
    def bars(lake: dg.ResourceParam[str]):
        return FeatureStore(lake).sql("select count(*) from features.bars_1m").item()

    mine = dg.Definitions(
        assets=[trades, bars],
        jobs=[dg.define_asset_job("build", [trades, bars])],
        resources={"lake": address},
        executor=dg.multiprocess_executor,
    )
    defs = dg.Definitions.merge(mine, build_definitions(address, key_prefix="depthstore", studies=False))
    dg.Definitions.validate_loadable(defs)
    keys = {key.to_user_string() for key in defs.resolve_asset_graph().get_all_asset_keys()}
    assert {"trades", "depthstore/trades", "depthstore/event_summaries"} <= keys
    assert not any("liquidity" in key or "direction" in key for key in keys)
    assert materialize(defs, instance, "depthstore/sources", job="depthstore_build").success
    assert materialize(defs, instance, "depthstore/bars_1m", "2025-01", "depthstore_build").success
    assert materialize(defs, instance, "trades").output_for_node("trades") == "the project's own"
    assert materialize(defs, instance, "bars").output_for_node("bars") == 2 * 1440 - 1
    # What the run built for its own needs is on record too.
    assert "2025-01" in instance.get_materialized_partitions(dg.AssetKey(["depthstore", "held_back"]))


def test_a_users_view_is_an_asset_whose_check_fails_on_a_leak(tmp_path, instance):
    lake = declare(minute_lake(tmp_path), one_line_view("MID.shift(-1)"))
    materialize(defs := build_definitions(lake.address), instance, "sources")
    result = materialize(defs, instance, "mine", "2025-01")
    assert not result.success and [check.passed for check in result.get_asset_check_evaluations()] == [False]

    defs = build_definitions(declare(lake, one_line_view("MID")).address)
    for month in ("2025-02", "2025-01"):
        result = materialize(defs, instance, "mine", month)
        assert result.success and [check.passed for check in result.get_asset_check_evaluations()] == [True]
    assert len(Lake(lake.address).files("features.mine_v1")) == 4


def test_an_expectation_on_a_view_is_a_check_that_leads_to_its_data_docs(tmp_path, instance, monkeypatch):
    rule = {"expect": "ExpectColumnValuesToBeBetween", "column": "x", "max_value": 310_000, "hold_back": True}
    lake = declare(minute_lake(tmp_path, DATES[:2]), one_line_view("MID"), expectation("low", "mine", **rule))
    defs = build_definitions(lake.address)
    materialize(defs, instance, "sources")
    (check,) = materialize(defs, instance, "expectations_mine", "2025-01").get_asset_check_evaluations()
    assert (check.passed, check.severity) == (False, dg.AssetCheckSeverity.ERROR)
    assert "2025-01-31 is held back by low" in check.metadata["problem 1"].value
    assert "held back" in Path(check.metadata["Data Docs"].value).read_text()

    monkeypatch.setenv("DEPTHSTORE_DATA_DOCS_URL", "http://127.0.0.1:3001/")
    checks = materialize(defs, instance, "quality_results", "2025-01").get_asset_check_evaluations()
    links = {each.check_name: each.metadata.get("Data Docs") for each in checks}
    assert links["book_timing"] == dg.MetadataValue.url("http://127.0.0.1:3001/book_timing/2025-01.html")


def reader_of(view, name, version=1):
    return (
        f"@feature_view(version={version}, inputs=[{view!r}], lookback='1h')\n"
        f"def {name}(rows):\n    return rows.select('ts', 'available_at', 'x')\n"
    ).replace("rows", view.partition("@")[0])


def test_a_view_that_reads_one_of_two_versions_runs_while_a_source_file_has_changed(tmp_path, instance):
    views = one_line_view("MID") + one_line_view("2 * MID", version=2) + reader_of("mine@1", "child")
    lake = declare(minute_lake(tmp_path), views)
    materialize(defs := build_definitions(lake.address), instance, "sources")
    minute_file(lake, DATES[0], shift=1.0)
    assert materialize(defs, instance, "child", "2025-01").success


def test_an_asset_depends_on_every_view_that_it_reads_unless_that_closes_a_cycle(lake):
    views = one_line_view("MID") + reader_of("mine@1", "child") + one_line_view("MID", name="a")
    views += reader_of("a@1", "b") + reader_of("b@1", "mine", version=2) + reader_of("b@1", "a", version=2)
    graph = build_definitions(declare(lake, views).address).resolve_asset_graph()
    parents = {
        key.path[-1]: {each.path[-1] for each in graph.get(key).parent_keys}
        for key in graph.get_all_asset_keys()
    }
    assert "mine" in parents["child"] and "b" in parents["mine"]
    assert "a" in parents["b"] and "b" not in parents["a"]
