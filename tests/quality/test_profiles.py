import re

import numpy as np
import polars as pl
import pytest

from depthstore.market.verdicts import Verdicts
from depthstore.operations.status import Status
from depthstore.quality import profiles, sketches
from depthstore.quality.drift import DRIFT
from depthstore.quality.results import QUANTILES
from depthstore.times import Month
from tests.deriving import derive, left_to_do
from tests.feature_store.lakes import DATES, build_views, declare, minute_file, minute_lake, take

ALL = ("view_sketches", "view_profiles", "view_drift")
VIEW = """
@feature_view(version=1, inputs=['books'])
def mine(books):
    size, day = pl.col('bid_size_1'), pl.col('available_at').dt.day()
    return books.select(
        'ts', 'available_at', mid=MID, steady=size, signed=size - pl.col('ask_size_1'), flag=size > 8,
        word=pl.when(size > 5).then(pl.lit('big')), never=pl.lit(None, pl.Float64), skewed=size**3 * (day % 28),
        patchy=pl.when((day > 2) | (size > 6)).then(size + day % 2),
    )
"""


@pytest.fixture
def built(tmp_path):
    lake = minute_lake(tmp_path)
    build_views(lake := declare(take(lake, minute_file(lake, DATES[0], symbol="OTHER")), VIEW), "mine")
    return lake


@pytest.mark.parametrize(("most_sorted", "tolerance"), [(50_000, 0.0105), (700, 0.06)])
def test_a_profile_has_the_months_nulls_exactly_and_its_quantiles_nearly(
    built, monkeypatch, most_sorted, tolerance
):
    monkeypatch.setattr(sketches, "_MOST_SORTED", most_sorted)
    monkeypatch.setattr(profiles, "_SKETCHES_AT_ONCE", 18)
    derive(built, *ALL)
    rows = (
        built.latest()
        .scan("features.mine_v1")
        .with_columns(month=pl.col("date").dt.strftime("%Y-%m"))
        .collect()
    )
    found = built.latest().scan("view_profiles").collect().to_dicts()
    assert len(found) == 3 * 8
    for profile in found:
        column = rows.filter(symbol=profile["symbol"], month=profile["month"])[profile["column_name"]]
        assert (profile["rows"], profile["null_share"]) == (len(column), column.null_count() / len(column))
        for name, share in QUANTILES.items():
            if column.name in ("word", "never"):
                assert profile[name] is None
            else:
                values = column.drop_nulls().to_numpy()
                assert np.mean(values < profile[name]) - tolerance <= share
                assert np.mean(values <= profile[name]) + tolerance >= share


def test_drift_warns_of_the_columns_that_changed_and_holds_nothing_back(built):
    def drifted(settings=""):
        derive(lake := declare(built, VIEW, settings), *ALL)
        return {row["column_name"]: row["detail"] for row in Status(lake.latest()).drift().to_pylist()}

    found = drifted()
    assert found.keys() == {"mid", "patchy"}
    assert re.fullmatch(r"its \d+th percentile went from 3\.\d+e\+05 to \S+e\+04", found["mid"])
    assert found["patchy"].startswith("its share of nulls went from 0% to 6")
    finding = DRIFT.findings(built.latest(), Month(2025, 2))["no_drift"]
    assert not finding.is_error and finding.problems[0].startswith(
        "mine@1:mid of bybit-linear ABCUSDT drifted in 2025-02"
    )
    assert drifted(
        '[quality]\nignore_drift = ["mine:mid"]\nmax_null_share_change = 0.9\nmax_drift = 0.5'
    ).keys() == {
        "skewed",
        "patchy",
    }
    assert not Verdicts.of(built.latest()).unjudged() and not left_to_do(built, "mine@1")


def test_a_changed_day_is_profiled_again_without_reading_the_others(built):
    derive(built, *ALL)
    lake = take(built, minute_file(built, DATES[0], shift=1e6, symbol="OTHER"))
    build_views(lake, "mine")
    for day, stored in lake.files("features.mine_v1").items():
        if day.symbol != "OTHER":
            lake.storage.delete(stored.path)
    assert derive(lake, *ALL) == dict(
        zip(ALL, ([(DATES[0],)], [("2025-01",)], [("2025-01",), ("2025-02",)]), strict=True)
    )
    mids = lake.latest().scan("view_profiles").filter(column_name="mid", month="2025-01").collect()
    assert dict(mids.select("symbol", pl.col("p50") > 1e6).rows()) == {"ABCUSDT": False, "OTHER": True}
