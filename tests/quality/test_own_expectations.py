import json
import shutil
from datetime import UTC, datetime

import duckdb
import great_expectations as gx
import polars as pl
import pytest

from depthstore import FeatureStore
from depthstore.errors import DepthstoreError
from depthstore.labels import Return
from depthstore.lake import Lake
from depthstore.lake.catalog import write_catalog
from depthstore.market.verdicts import Verdicts
from depthstore.operations.discovery import graph_of
from depthstore.operations.status import Status
from tests.deriving import derive, give_verdicts, judge, left_to_do
from tests.feature_store.lakes import (
    DATES,
    DAYS,
    SYMBOL,
    VENUE,
    build_views,
    declare,
    minute_lake,
    one_line_view,
    requests,
)
from tests.quality.days import add, day, expectation, minute_books, take, with_settings

VIEWS = one_line_view("MID") + (
    "@feature_view(version=1, inputs=['mine'], lookback='1h')\n"
    "def child(mine):\n    return mine.select('ts', 'available_at', y=pl.col('x'))\n"
)
# The mid is 10,000 x the day of the month + the minute of the day, so only 31 January passes 310,000.
BETWEEN = {"expect": "ExpectColumnValuesToBeBetween", "column": "x"}
HOLD = expectation("low", "mine", **BETWEEN, max_value=310_000, hold_back=True)
NOONS = requests("01-30T12:00", "01-31T00:00", "01-31T12:00", "02-01T12:00", "02-02T12:00")
MIDS = [300_719, 301_439, 310_719, 10_719, 20_719]
RESULTS = "expectations_mine_v1"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    build_views(lake := declare(minute_lake(tmp_path_factory.mktemp("original")), VIEWS), "child")
    return lake.address


@pytest.fixture
def built(original, tmp_path):
    return Lake(shutil.copytree(original, tmp_path / "lake"))


def readings(lake, view, column):
    """Each way to read the view at NOONS, and the days that SQL has of it."""
    store = FeatureStore(lake.address)
    rows = ", ".join(f"('{VENUE}', '{SYMBOL}', timestamptz '{ts}')" for ts in NOONS["ts"])
    call = f"select feature('{view}:{column}', *columns(*)) from (values {rows})"
    days = f"select distinct date from features.{view} order by 1"

    def in_catalog(query):
        with duckdb.connect(write_catalog(lake.latest()), read_only=True) as db:
            return [row[0] for row in db.execute(query).fetchall()]

    macro = f"with r(venue, symbol, ts) as (values {rows}) select {column} from features.{view}(r, interval 2 day)"
    return {
        "get_features": lambda: store.get_features(NOONS, [view], max_age="2d")[column].to_list(),
        "feature": lambda: store.sql(call).to_series().to_list(),
        "macro": lambda: in_catalog(macro),
        "sql days": lambda: store.sql(days)["date"].to_list(),
        "catalog days": lambda: in_catalog(days),
    }


def assert_served(lake, view, column, held):
    values = [None if ts.date() in held else mid for ts, mid in zip(NOONS["ts"], MIDS, strict=True)]
    for way, read in readings(lake, view, column).items():
        assert read() == ([each for each in DATES if each not in held] if "days" in way else values), way


def test_a_failure_holds_back_the_views_day_and_what_is_made_from_it_in_every_reader(built):
    lake, before = declare(built, VIEWS, HOLD), built.versions
    for view, column in (("mine", "x"), ("child", "y")):
        for read in readings(lake, view, column).values():
            with pytest.raises((DepthstoreError, duckdb.Error), match="depthstore build"):
                read()
    derive(lake, RESULTS)
    assert_served(lake, "mine", "x", held=DATES[1:2])
    assert_served(lake, "child", "y", held=DATES[1:3])
    (failure,) = FeatureStore(lake.address).sql(f"from {RESULTS} where not passed").to_dicts()
    assert (failure["date"], failure["severity"], failure["observed"]) == (
        DATES[1],
        "error",
        pytest.approx(1439 / 1440),
    )
    assert failure["detail"].startswith(
        "1,439 of 1,440 rows are unexpected, such as 310001, 310002, 310003, first at 2025-01-31T00:01:"
    )
    assert "held back 31: low (of mine@1)" in Status(lake.latest()).months()["why"][0].as_py()

    lake = declare(lake, VIEWS, f'[quality]\naccept = ["{DAYS[1]}"]\n{HOLD}')
    assert derive(give_verdicts(lake), RESULTS) == {RESULTS: [DAYS[1]]}
    assert_served(lake, "child", "y", held=[])
    assert all(
        lake.latest().versions[name] == before[name] for name in before if name.startswith("features.")
    )


def test_adding_changing_or_misspelling_a_warning_takes_no_row_out_of_service(built):
    derive(declare(built, VIEWS, HOLD), RESULTS)
    for bound in ({"max_value": 1}, {"max_value": 300_000, "mostly": 0.5}, {"max_valu": 1}):
        lake = declare(built, VIEWS, HOLD + expectation("warning", "mine@1", **BETWEEN, **bound))
        assert left_to_do(lake, RESULTS, "child@1") == {RESULTS: DAYS}
        if "max_valu" in bound:
            with pytest.raises(DepthstoreError, match=r"'warning' on mine@1.*max_valu.*depthstore.toml"):
                derive(lake, RESULTS)
        assert readings(lake, "child", "y")["get_features"]() == [MIDS[0], None, None, None, MIDS[4]]
        if "mostly" in bound:
            derive(lake, RESULTS)
            failed = lake.latest().scan(RESULTS).filter(check_name="warning", passed=False).collect()
            assert failed["date"].to_list() == DATES[:2]


def test_a_read_of_the_past_goes_by_the_expectations_of_that_time(built):
    def read(as_of):
        return FeatureStore(built.address, as_of=as_of).get_features(NOONS, ["mine"])["x"][2]

    def now():
        return datetime.now(UTC)

    before = now()
    derive(declare(built, VIEWS, HOLD), RESULTS)
    during = now()
    lake = declare(built, VIEWS)
    assert [read(before), read(during), read(None)] == [MIDS[2], None, MIDS[2]]
    assert derive(lake, RESULTS) == {RESULTS: DAYS}
    assert read(now()) == MIDS[2] and RESULTS not in map(str, graph_of(lake.latest()).order)


def test_each_day_gets_the_result_that_it_would_get_alone(built):
    wanted = {
        "mostly": BETWEEN | {"max_value": 301_000, "mostly": 0.6},
        "twin": BETWEEN | {"max_value": 301_000, "mostly": 0.6},
        "mean": {"expect": "expect_column_mean_to_be_between", "column": "x", "min_value": 15_000},
        "rising": {"expect": "ExpectColumnValuesToBeIncreasing", "column": "x"},
        "rows": {"expect": "ExpectTableRowCountToEqual", "value": 1440},
        "pair": {
            "expect": "ExpectColumnPairValuesAToBeGreaterThanB",
            "column_A": "x",
            "column_B": "sequence",
        },
        "elsewhere": BETWEEN | {"max_value": 0, "instruments": ["* ETH*"], "hold_back": True},
    }
    lake = declare(built, VIEWS, "".join(expectation(name, "mine", **each) for name, each in wanted.items()))
    assert readings(lake, "mine", "x")["get_features"]() == MIDS
    derive(lake, RESULTS)
    results = lake.latest().scan(RESULTS).collect()
    assert dict(results.group_by("check_name").agg("passed").rows()) == {
        "mostly": [True, False, True, True],
        "twin": [True, False, True, True],
        "mean": [True, True, False, True],
        **dict.fromkeys(["rising", "rows", "pair"], [True] * 4),
    }
    assert results.filter(check_name="mean")["observed"].to_list() == [
        each.day * 10_000 + 719.5 for each in DATES
    ]
    suite = gx.ExpectationSuite(**json.loads(lake.storage.get("quality/suites/mine_v1.json")))
    assert [each.notes.partition(":")[0] for each in suite.expectations] == list(wanted)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (expectation("a", "mien", **BETWEEN), "'a' is on 'mien', which is neither.*mine"),
        (expectation("a", "mine", **BETWEEN | {"column": "z"}, max_value=1), "no column 'z'. There are: .*x"),
        (
            expectation("a", "mine", expect="ExpectColumnValuesToBeBetwen"),
            "Nearest: ExpectColumnValuesToBeBetween",
        ),
        (expectation("a", "mine", **BETWEEN, max_value=1, hold_bak=True), "hold_bak"),
        (expectation("a", "mine", **BETWEEN, max_value=1, severity="critical"), "set `hold_back`"),
        (expectation("a", "mine", **BETWEEN, max_value="2025-01-01"), "cannot be evaluated for bybit"),
        (HOLD + HOLD, "'low' is that of another"),
    ],
)
def test_a_mistake_names_the_expectation(built, settings, message):
    with pytest.raises(DepthstoreError, match=message):
        derive(declare(built, VIEWS, settings), RESULTS)


def test_readers_of_a_view_come_after_its_verdict(lake):
    graph = graph_of(declare(lake, VIEWS, HOLD + expectation("high", "child", **BETWEEN, hold_back=True)))
    wave = {each.name: number for number, own in enumerate(graph.waves) for each in own}
    assert wave["mine@1"] < wave[RESULTS] < wave["child@1"] < wave["expectations_child_v1"]
    assert RESULTS in map(str, graph.named(["mine"]))


def test_an_expectation_on_the_hourly_measures_warns_or_holds_the_whole_day(lake):
    books = minute_books()
    lake = take(lake, add(lake, "a", "A", books), add(lake, "b", "B", pl.concat([books[:150], books[180:]])))
    judge(lake)
    rule = {"expect": "ExpectColumnValuesToBeBetween", "column": "books", "min_value": 60}
    lake = with_settings(lake, expectation("busy", "level_completeness", **rule))
    assert not Verdicts.of(lake).unjudged() and judge(lake) == [day("A"), day("B")]
    (row,) = (
        lake.latest().scan("quality_results").filter(check_name="busy", passed=False).collect().to_dicts()
    )
    assert (row["symbol"], row["severity"], row["first_at"].hour) == ("B", "warning", 2)
    assert not Verdicts.of(lake.latest()).held_back()

    lake = with_settings(lake, expectation("busy", "level_completeness", **rule, hold_back=True))
    assert Verdicts.of(lake).unjudged() == judge(lake) == [day("A"), day("B")]
    verdicts = Verdicts.of(Lake(lake.address))
    assert verdicts.held_back() == {day("B"): ("busy",)} and not verdicts.failed_book_checks(day("B"))


MODEL = """
from sklearn.dummy import DummyRegressor
from depthstore import model
from depthstore.labels import Return

class Mean(DummyRegressor):
    def fit(self, X, y):
        return super().fit(X, X[:, 0])

@model(version=1, features=["mine:x"], label=Return("1m"), every="1h", train="30d", min_rows=5, allow_nulls=True)
def edge():
    return Mean()
"""


def test_a_model_is_not_fitted_on_a_held_day_and_a_training_set_lists_it(built):
    def prediction(settings):
        derive(
            lake := declare(built, VIEWS + MODEL, settings),
            *[RESULTS] * bool(settings),
            "edge_folds@1",
            "edge@1",
        )
        return FeatureStore(lake.address).get_features(NOONS, ["edge"])["prediction"][-1]

    assert prediction("") == pytest.approx(305_700, abs=300)
    assert prediction(HOLD) == pytest.approx(300_700, abs=300)
    data = FeatureStore(built.address).training_set(["mine"], [Return("1m")], every="1h")
    assert data.held_back.rows() == [(*DAYS[1], "low")]
