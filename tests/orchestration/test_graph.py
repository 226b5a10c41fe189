from collections import defaultdict

import dagster as dg
import pytest

from depthstore.lake import Lake
from depthstore.orchestration.graph import definitions, load_steps

GROUPS = {
    "sources": "sources",
    "market": "book_updates books calendar gaps trades",
    "quality": "held_back level_completeness quality_results",
    "features": "bars_1m bars_1s book_flow book_shape book_state price_impact release_clock smoothed_mid "
    "trade_flow trade_flow_1s volatility vpin",
    "labels": "forward_10s forward_1m forward_1s forward_5m",
    "events": "event_controls event_exclusions event_matching event_outcomes event_summaries event_windows",
    "liquidity": "liquidity_cuts liquidity_fold_scores liquidity_folds liquidity_models liquidity_notes "
    "liquidity_nulls liquidity_predictions liquidity_scores liquidity_shares liquidity_transitions",
    "direction": "direction_markouts direction_models direction_notes direction_predictions direction_samples "
    "direction_scores",
}


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    lake = Lake.create(tmp_path_factory.mktemp("lake"))
    steps = load_steps(lake)
    defs = definitions(lake, steps)
    dg.Definitions.validate_loadable(defs)
    return steps, defs.resolve_asset_graph()


def test_each_asset_is_in_its_group_and_described(loaded):
    groups = defaultdict(list)
    for node in loaded[1].asset_nodes:
        groups[node.group_name].append(node.key.to_user_string())
        assert node.description, node.key
        # A view's columns are known once it has run, and come with each materialization.
        assert node.group_name in ("features", "labels") or "dagster/column_schema" in node.metadata
    assert {group: " ".join(sorted(names)) for group, names in groups.items()} == GROUPS


@pytest.mark.parametrize(
    ("asset", "parent", "months"),
    [
        ("held_back", "books", ["2020-03"]),
        ("book_state", "books", ["2020-02", "2020-03"]),
        ("volatility", "bars_1m", ["2020-02", "2020-03"]),
        ("forward_5m", "books", ["2020-02", "2020-03", "2020-04"]),
        ("event_outcomes", "books", ["2020-02", "2020-03", "2020-04"]),
        ("liquidity_folds", "event_outcomes", [f"{2017 + n // 12}-{n % 12 + 1:02}" for n in range(39)]),
    ],
)
def test_assets_say_which_months_they_need(loaded, asset, parent, months):
    graph, key = loaded[1], dg.AssetKey(asset)
    assert dg.AssetKey(parent) in graph.get(key).parent_keys
    partitions = graph.get(key).partitions_def
    needed = graph.get_partition_mapping(
        key, dg.AssetKey(parent)
    ).get_upstream_mapped_partitions_result_for_partitions(
        partitions.subset_with_partition_keys(["2020-03"]), partitions, partitions
    )
    assert sorted(needed.partitions_subset.get_partition_keys()) == months


def test_no_asset_needs_a_later_stage(loaded):
    stage = {key: step.stage for step in loaded[0] for key in step.asset.keys}
    assert all(
        stage[parent] <= stage[node.key] for node in loaded[1].asset_nodes for parent in node.parent_keys
    )


def test_no_check_blocks_a_month(loaded):
    graph = loaded[1]
    assert graph.asset_check_keys
    assert not any(graph.get_check_spec(key).blocking for key in graph.asset_check_keys)
