import dagster as dg
import pytest
from polars.testing import assert_frame_equal

from depthstore import FeatureStore
from depthstore.assets.step import LakeResource
from depthstore.assets.views import steps
from depthstore.lake import Lake
from depthstore.times import Month
from tests.feature_store.lakes import DAYS, declare, give_verdicts, minute_lake, one_line_view

pytestmark = pytest.mark.filterwarnings("ignore::dagster.BetaWarning", "ignore::dagster.PreviewWarning")


def step_of(lake, name):
    return next(step for step in steps(lake) if step.asset.key == dg.AssetKey(name))


def run(step, lake, month):
    resources = {"lake": LakeResource(address=lake.address)}
    return dg.materialize([step.asset], partition_key=month, resources=resources, raise_on_error=False)


def test_one_month_alone_builds_what_it_needs_and_gives_the_rows_of_a_run_in_order(tmp_path):
    whole, alone = (minute_lake(tmp_path / name) for name in ("whole", "alone"))
    give_verdicts(whole)
    for month in ("2025-01", "2025-02"):
        assert run(step_of(whole, "volatility"), whole, month).success
    alone.commit(alone.log("books").table, [], DAYS)
    step = step_of(alone, "volatility")
    assert [check.passed for check in run(step, alone, "2025-02").get_asset_check_evaluations()] == [True]
    assert step.pending(alone) == {Month(2025, 1)}
    query = "from features.volatility where date >= '2025-02-01' order by ts"
    rows = FeatureStore(alone.address).sql(query)
    assert rows["realised_vol_60m"].null_count() == 0
    assert_frame_equal(rows, FeatureStore(whole.address).sql(query), check_exact=True)


def test_a_users_view_is_an_asset_whose_check_fails_on_a_leak(tmp_path):
    lake = minute_lake(tmp_path)
    give_verdicts(lake)
    step = step_of(declare(lake, one_line_view("MID.shift(-1)")), "mine")
    result = run(step, lake, "2025-01")
    assert not result.success and [check.passed for check in result.get_asset_check_evaluations()] == [False]
    step = step_of(declare(lake, one_line_view("MID")), "mine")
    assert step.asset.dependency_keys == {dg.AssetKey("books"), dg.AssetKey("held_back")}
    assert all(run(step, lake, str(month)).success for month in step.pending(lake))
    assert step.pending(Lake(lake.address)) == set()
    assert FeatureStore(lake.address).sql("select count(*) from features.mine").item() == 4 * 1440
