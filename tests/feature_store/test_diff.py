import json

import pytest
from typer.testing import CliRunner

from depthstore import DepthstoreError
from depthstore.cli import make_app
from tests.feature_store.lakes import DATES, build_views, declare, minute_lake

VERSIONS = """
@feature_view("mine", version=1, inputs=["books"])
def first(books):
    return books.select("ts", "available_at", same=MID, moved=MID, lost=MID, side=pl.lit("bid"), dropped=MID)

@feature_view("mine", version=2, inputs=["books"])
def second(books):
    return books.filter(MID != 300_005).select(
        "ts",
        "available_at",
        same=MID / 3 * 3,
        moved=MID + pl.when(MID.is_between(310_010, 310_012)).then(MID - 310_009).otherwise(0),
        lost=pl.when(MID != 300_007).then(MID),
        side=pl.when(MID == 310_000).then(pl.lit("ask")).otherwise(pl.lit("bid")),
    )
"""


@pytest.fixture(scope="module")
def two_versions(tmp_path_factory):
    lake = declare(minute_lake(tmp_path_factory.mktemp("diff"), DATES[:3]), VERSIONS)
    build_views(lake, "mine")
    return lake


def diff(lake, *arguments):
    command = ["features", "--lake", lake.address, "diff", *arguments, "--format", "json"]
    done = CliRunner().invoke(make_app(), command, catch_exceptions=False)
    return {row["column"]: row for row in json.loads(done.stdout)}, done.stderr


def test_it_says_where_and_by_how_much(two_versions):
    rows, notes = diff(two_versions, "mine@1", "mine@2")
    counts = {
        name: (row["rows"], row["differing"], row["null_in_one"], row["days"]) for name, row in rows.items()
    }
    assert counts == {
        "(row)": (4320, 1, 1, 1),
        "moved": (4319, 3, 0, 1),
        "lost": (4319, 1, 1, 1),
        "side": (4319, 1, 0, 1),
    }
    moved = rows["moved"]
    assert [moved[name][:16] for name in ("first_at", "worst_at")] == ["2025-01-31T00:10", "2025-01-31T00:12"]
    assert (moved["worst_old"], moved["worst_new"]) == ("310012.0", "310015.0")
    assert (rows["lost"]["worst_old"], rows["lost"]["worst_new"]) == ("300007.0", None)
    assert "Only mine@1 has dropped." in notes


def test_months_in_which_they_agree(two_versions):
    rows, notes = diff(two_versions, "mine@1", "mine@2", "--from", "2025-02")
    assert rows == {} and "On 1 instrument-days, mine@1 and mine@2 agree" in notes


def test_a_version_that_the_lake_lacks_is_named(two_versions):
    with pytest.raises(DepthstoreError, match=r"no version 3. It has: 1, 2"):
        diff(two_versions, "mine@1", "mine@3")
