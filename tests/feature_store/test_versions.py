import sys
import time
from datetime import UTC, datetime

import pytest
from polars.testing import assert_frame_equal

from depthstore import DepthstoreError, FeatureStore
from depthstore.lake.pending import pending
from tests.deriving import named
from tests.feature_store.lakes import (
    DATES,
    DAYS,
    build_views,
    declare,
    give_verdicts,
    minute_file,
    one_line_view,
    requests,
    take,
)


def test_versions_live_side_by_side_and_outlive_their_code(built):
    build_views(declare(built, one_line_view("MID") + one_line_view("MID * 2", 2)), "mine")
    build_views(declare(built, one_line_view("MID * 3", 3)), "mine")
    store = FeatureStore(built.address)
    rows = store.get_features(requests("01-30T00:00:01"), ["mine@1", "mine@2:x", "mine"])
    assert rows[:, 3:].to_dicts() == [{"mine_v1__x": 300_000, "mine_v2__x": 600_000, "mine_v3__x": 900_000}]
    assert [store.sql(f"select min(x) from features.{name}").item() for name in ("mine_v1", "mine")] == [
        10_000,
        30_000,
    ]
    assert "## mine@1" in store.reference()


@pytest.mark.parametrize(
    ("edited", "how"),
    [
        (one_line_view("MID * 1.0001"), "on a fixed probe input, x at"),
        (one_line_view("MID, y=MID"), "the columns y"),
        (one_line_view("MID", lookback="2h"), "its lookback"),
        (one_line_view("MID.clip(upper_bound=20_500).fill_null(0)"), "2025-02-02"),
    ],
)
def test_a_change_under_the_same_version_is_refused(built, edited, how):
    build_views(declare(built, one_line_view("MID")), "mine")
    with pytest.raises(
        DepthstoreError, match=f"mine@1 has changed what it computes without a new version.*{how}"
    ):
        build_views(declare(built, edited), "mine")


def test_rewriting_it_to_the_same_effect_is_no_change(built):
    build_views(declare(built, one_line_view("MID / 3")), "mine")
    rewritten = '''
        @feature_view("mine", version=1, inputs={"books": ["bid_price_1", "ask_price_1"]}, lookback="60m")
        def renamed(frame):
            """A third."""
            return frame.lazy().select("available_at", "ts", x=pl.col("bid_price_1") / 6 + pl.col("ask_price_1") / 6)
    '''
    assert build_views(declare(built, rewritten), "mine") == {"mine@1": []}
    assert "A third." in FeatureStore(built.address).reference()


def test_a_correction_makes_just_its_readers_stale_and_as_of_is_unmoved(own):
    source = one_line_view("MID", lookback="0s", name="none") + one_line_view(
        "MID", lookback="25h", name="long"
    )
    names = "none", "long", "book_state", "forward_5m"
    build_views(declare(own, source), *names)
    asked, features = requests("01-31T12:00", "02-01T00:00:01"), ["book_state", "long"]
    before, then = FeatureStore(own.address).get_features(asked, features), datetime.now(UTC)
    time.sleep(0.002)
    take(own, minute_file(own, DATES[1], shift=0.5))
    give_verdicts(own)
    with pytest.raises(DepthstoreError, match="is stale"):
        FeatureStore(own.address).get_features(asked[1], ["book_state"])
    # A day's timeline takes its pace from the day before, so a view that reads it is stale one day further.
    stale = {"none@1": DAYS[1:2], "long@1": DAYS[1:], "book_state@1": DAYS[1:], "forward_5m@1": DAYS}
    own = own.latest()
    found = {each.name: pending(each, own).stale for each in named(own, "features", "labels")}
    assert {view: days for view, days in found.items() if days} == stale
    assert build_views(own, *names) == stale
    assert FeatureStore(own.address).get_features(asked, features)["mid"][0] == before["mid"][0] + 0.5
    assert_frame_equal(FeatureStore(own.address, as_of=then).get_features(asked, features), before)


def test_a_new_calendar_week_leaves_other_days_current(built, tmp_path):
    (tmp_path / "a.csv").write_text("time,country,name\n2025-01-27T10:00Z,US,A\n2025-01-31T10:00:30Z,US,B\n")
    (tmp_path / "b.csv").write_text("time,country,name\n2025-03-10T10:00Z,US,C\n")
    take(built, tmp_path / "a.csv", venue=None)
    assert build_views(built, "release_clock") == {"release_clock@1": DAYS}
    take(built, tmp_path / "b.csv", venue=None)
    assert build_views(built, "release_clock") == {"release_clock@1": []}


def test_a_view_can_read_another(built):
    source = """
        @feature_view(version=1, inputs=["bars_1m"], lookback="3m", cadence="1m")
        def trend(bars_1m):
            return bars_1m.select("available_at", mean=pl.col("close").rolling_mean_by("available_at", "3m"))
    """
    assert build_views(declare(built, source), "trend", audit=True) == {"trend@1": None}
    assert (
        FeatureStore(built.address).get_features(requests("01-31T00:10:30"), ["trend"])["mean"][0] == 310_008
    )


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (one_line_view("MID", name="book_state"), "name of a built-in"),
        (one_line_view("MID", name="mine_v2"), "version=2"),
        (one_line_view("MID") * 2, "declared twice"),
        (one_line_view("MID", version=0), "version must be"),
        (one_line_view("MID").replace("'books'", "'forward_1m'"), "labels see the future"),
        (one_line_view("MID").replace("'books'", "'bookz'"), "none of: books"),
        (one_line_view("MID").replace("'available_at', ", ""), "must return the column available_at"),
        (one_line_view("pl.col('nope')"), r"views.py, line 6: ColumnNotFoundError"),
        ("1 / 0", r"views.py, line 4: ZeroDivisionError"),
        ("", "declares no view"),
    ],
)
def test_a_faulty_declaration_is_named(built, source, message):
    with pytest.raises(DepthstoreError, match=message):
        build_views(declare(built, source), "mine")


def test_modules_are_found_by_name_beside_the_lake_and_may_import_each_other(built, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    header = "import polars as pl\nfrom depthstore import feature_view\n"
    (tmp_path / "first_views.py").write_text(header + "BID = pl.col('bid_price_1')\n" + one_line_view("BID"))
    (tmp_path / "other_views.py").write_text(
        header + "from first_views import BID\n" + one_line_view("-BID", 2)
    )
    (tmp_path / "lake" / "depthstore.toml").write_text('[features]\nmodules = ["first_views", "other_views"]')
    assert build_views(built, "mine") == {"mine@1": DAYS, "mine@2": DAYS}
