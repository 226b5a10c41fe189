import duckdb
import pytest
from typer.testing import CliRunner

from depthstore import DepthstoreError, FeatureStore
from depthstore.cli import make_app
from depthstore.feature_store.build.derivations import DeclaredView
from depthstore.lake.catalog import write_catalog
from tests.feature_store.lakes import build_views, declare, one_line_view, requests

LEAKS = {
    "centred window": one_line_view("MID.rolling_mean(5, center=True)"),
    "negative shift": one_line_view("MID.shift(-1)"),
    "whole-day z-score": one_line_view("(MID - MID.mean()) / MID.std()"),
    "backward fill": one_line_view("pl.col('bid_size_20').backward_fill()"),
    "exchange time": one_line_view("MID").replace("'available_at',", "available_at='ts',"),
    "bar dated at its start": """
        @feature_view(version=1, inputs=["trades"], lookback="1m", cadence="1m")
        def mine(trades):
            return trades.group_by_dynamic("available_at", every="1m").agg(x=pl.col("size").sum())
    """,
    "actual before its release": """
        @feature_view(version=1, inputs=["calendar"], lookback="1d")
        def mine(calendar):
            return calendar.select(available_at="known_at", x="actual")
    """,
}


@pytest.mark.parametrize("leak", LEAKS)
def test_a_leak_is_caught_before_anything_is_built_and_can_be_mended(built, leak):
    with pytest.raises(DepthstoreError, match=r"mine@1 failed the leakage audit.*sees the future"):
        build_views(declare(built, LEAKS[leak]), "mine")
    with pytest.raises(DepthstoreError, match="failed the leakage audit"):
        FeatureStore(built.address).get_features(requests("01-30T01:00"), ["mine"])
    if leak == "negative shift":
        assert build_views(declare(built, one_line_view("MID.shift(1)")), "mine", audit=True) == {
            "mine@1": None
        }
        assert FeatureStore(built.address).get_features(requests("01-30T01:00"), ["mine"])["x"][0] == 300_058


def test_a_failed_version_names_the_last_that_is_served(built):
    build_views(declare(built, one_line_view("MID")), "mine", audit=True)
    build_views(declare(built, one_line_view("MID.cum_sum()", version=2)), "mine", audit=True)
    store, asked = FeatureStore(built.address), requests("01-30T01:00")
    with pytest.raises(DepthstoreError, match=r"features\.mine_v1 is still served"):
        store.get_features(asked, ["mine"])
    assert store.get_features(asked, ["features.mine_v1"])["x"].null_count() == 0


@pytest.mark.parametrize("expression", ["MID.cum_sum()", "MID.rolling_mean(90)"])
def test_a_lookback_that_is_too_short_is_caught(built, expression):
    problems = build_views(declare(built, one_line_view(expression)), "mine", audit=True)
    assert "depend on where partitions begin" in problems["mine@1"]


@pytest.mark.parametrize(
    "expression",
    ["MID.rolling_std(30)", "MID.ewm_mean(half_life=1)", "MID.rolling_mean_by('available_at', '1h')"],
)
def test_honest_windows_pass(built, expression):
    assert build_views(declare(built, one_line_view(expression)), "mine", audit=True) == {"mine@1": None}


def test_a_leak_that_only_real_days_show_stops_every_interface_and_the_views_downstream(built, monkeypatch):
    source = one_line_view("pl.when(pl.col('source_depth') == 5).then(MID.shift(-1)).otherwise(MID)")
    source += "@feature_view(version=1, inputs=['mine'])\ndef child(mine):\n    return mine\n"
    with monkeypatch.context() as patch:
        # A build audits a sample of its days, so it can miss a leak that a later check finds.
        patch.setattr(DeclaredView, "admit", lambda *arguments: None)
        build_views(declare(built, source), "mine", "child")
    catalog, store = write_catalog(built), FeatureStore(built.address)
    assert store.sql("from features.child").height
    checked = CliRunner().invoke(make_app(), ["check", "--lake", built.address])
    _, *problems = str(checked.exception).splitlines()
    failed = {each.split()[0]: each for each in problems}
    assert "on bybit-linear ABCUSDT" in failed["mine@1"] and failed.keys() <= {"mine@1", "child@1"}
    for name in ("mine", "mine_v1", "child"):
        with pytest.raises(DepthstoreError, match="leakage audit"):
            store.get_features(requests("01-30T01:00"), [name])
        with pytest.raises(DepthstoreError, match="leakage audit"):
            store.sql(f"select count(*) from features.{name} where x > 0")
        with (
            duckdb.connect(catalog, read_only=True) as client,
            pytest.raises(duckdb.Error, match="leakage audit"),
        ):
            client.sql(f"select x from features.{name}").fetchall()
