"""`@model`, from its declaration to its served predictions, against plain fits on `training_set`."""

import shutil
from datetime import UTC, date, datetime, timedelta

import dagster as dg
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats
from sklearn.linear_model import Ridge

from depthstore import DepthstoreError, FeatureStore, load_model
from depthstore.labels import Return
from depthstore.lake import Day, Lake
from depthstore.operations.discovery import graph_of
from depthstore.operations.repair import repair
from depthstore.operations.status import Status
from depthstore.orchestration import build_definitions
from depthstore.report.page import render
from tests.deriving import give_verdicts, left_to_do
from tests.feature_store.lakes import SYMBOL, VENUE, requests
from tests.models.custom.markets import DATES, EDGE, books, build, model_lake, with_books, with_models

FEBRUARY = datetime(2025, 2, 1, tzinfo=UTC)
LABEL = Return("5m", unit="bps")
GRID = requests(*pl.datetime_range(FEBRUARY - timedelta(1), FEBRUARY + timedelta(7), "150s", eager=True))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return model_lake(tmp_path_factory.mktemp("models"), EDGE)


@pytest.fixture
def lake(built, tmp_path):
    return Lake(shutil.copytree(built.address, tmp_path / "lake"))


def served(lake, feature="edge:prediction"):
    return FeatureStore(lake.address).get_features(GRID, [feature])


def variant(name, settings="", estimator="Ridge()", features='["touch:lean"]', label="LABEL"):
    head = f'@model(version=1, features={features}, label={label}, every="5m", {settings})'
    return f"{head}\ndef {name}():\n    return {estimator}\n"


def reference(lake, since=None, until=FEBRUARY):
    """A plain fit on the rows whose labels were known before `until`, and February's rows."""
    data = FeatureStore(lake.address).training_set(["touch:lean"], [LABEL], every="5m", keep_unlabelled=True)
    data = data.filter(pl.col("lean").is_not_null())
    known = pl.col("label_available_at") < until, pl.col("ts") >= (since or FEBRUARY.replace(year=2000))
    train = data.filter(*known, pl.col("return_5m").is_not_null())
    return Ridge(alpha=2.0).fit(train.X, train.y), train, data.filter(pl.col("ts") >= FEBRUARY)


def test_predictions_are_those_of_a_plain_fit_through_every_reader(built):
    store, (fitted, train, test) = FeatureStore(built.address), reference(built)
    asked, expected = test.frame.select("venue", "symbol", "ts"), fitted.predict(test.X)
    query = "select feature('edge:prediction', venue, symbol, ts) as prediction from asked order by ts"
    for rows in (
        store.get_features(asked, ["edge:prediction"]),
        store.training_set(["edge"], [LABEL], requests=asked, keep_unlabelled=True).frame,
        store.sql(query, asked=asked),
    ):
        np.testing.assert_allclose(rows["prediction"], expected)
    model = load_model(built.address, "edge", VENUE, SYMBOL)
    assert (model.details["rows"], model.trained_until) == (
        len(train),
        train.frame["label_available_at"].max(),
    )
    np.testing.assert_allclose(
        model.predict(store.get_features(asked, model.features))["prediction"], expected
    )
    with pytest.raises(DepthstoreError, match="has seen labels up to"):
        model.predict(train.frame)


def test_nothing_is_served_before_the_first_fold_or_without_features(built):
    rows = FeatureStore(built.address).get_features(GRID.gather_every(2), ["edge", "touch:lean"])
    january, february = rows.filter(pl.col("ts") < FEBRUARY), rows.filter(pl.col("ts") >= FEBRUARY)
    assert january["lean"].count() and not january["prediction"].count()
    assert february["lean"].null_count() and february["prediction"].is_null().equals(
        february["lean"].is_null()
    )


def test_the_same_past_gives_the_same_predictions(built, tmp_path):
    """The last rows have no label yet, and the whole lake has days of a future that this one lacks."""
    cut = FEBRUARY + timedelta(minutes=21)
    short = model_lake(tmp_path, EDGE, rows=books().filter(pl.col("timestamp") < cut.timestamp() * 1e6))
    early = [served(each).filter(pl.col("ts") <= cut) for each in (built, short)]
    assert early[0]["prediction"].count() == 9
    assert_frame_equal(*early, check_exact=True)
    assert FeatureStore(short.address).sql("from model_predictions order by ts")["label"][-1] is None


def test_train_and_embargo_bound_a_fold(lake):
    build(lake := with_models(lake, variant("recent", 'train="50h", embargo="3h"', "Ridge(alpha=2.0)")))
    fitted, train, _ = reference(lake, FEBRUARY - timedelta(hours=50), FEBRUARY - timedelta(hours=3))
    model = load_model(lake, "recent@1", VENUE, SYMBOL, month="2025-02")
    assert model.details["rows"] == len(train) and model.estimator.coef_ == pytest.approx(fitted.coef_)


def test_scores_are_those_of_a_plain_loop(built):
    fitted, train, test = reference(built)
    test = test.filter(pl.col("return_5m").is_not_null())
    gains = (test.y - train.y.mean()) ** 2 - (test.y - fitted.predict(test.X)) ** 2
    daily = test.frame.group_by(pl.col("ts").dt.date()).agg(pl.len())
    by_day = [gains[(test.frame["ts"].dt.date() == day).to_numpy()].mean() for day in daily["ts"]]
    score = FeatureStore(built.address).sql("from model_scores where month is null").row(0, named=True)
    assert (score["n"], score["blocks"], score["beats_baseline"]) == (len(test), 6, True)
    assert score["gain"] == pytest.approx(gains.mean())
    # The days are of nearly one size, so the interval is nearly Student's on their means.
    assert score["gain_high"] - score["gain"] == pytest.approx(
        stats.t.ppf(0.975, 5) * stats.sem(by_day), 0.05
    )
    assert "edge@1" in (page := render(built)) and f"{score['skill']:.4f}" in page


def test_a_corrected_training_day_makes_later_predictions_stale(lake):
    before = served(lake)
    give_verdicts(lake, hold=[Day(VENUE, SYMBOL, date(2025, 1, 27))])
    store = FeatureStore(lake.address)
    for read in (
        lambda: store.get_features(requests("02-05T12:00"), ["edge"]),
        lambda: store.sql("from features.edge where date = '2025-02-05'"),
        lambda: load_model(lake, "edge", VENUE, SYMBOL),
    ):
        with pytest.raises(DepthstoreError, match="stale"):
            read()
    assert Status(lake.latest()).views().to_pandas().set_index("view")["stale"]["edge@1"] >= 6
    build(lake)
    assert not served(lake).equals(before) and not left_to_do(lake, "models")
    assert load_model(lake, "edge", VENUE, SYMBOL).details["rows"] == len(reference(lake)[1])


def test_a_later_day_refits_nothing(lake):
    give_verdicts(lake, hold=[Day(VENUE, SYMBOL, DATES[-1])])
    done = build(lake)
    assert done["edge_folds@1"] == [] and min(done["edge@1"]).date >= DATES[-2]


@pytest.mark.parametrize(
    ("old", "new", "what"),
    [
        ("alpha=2.0", "alpha=3.0", "estimator"),
        ('"touch:lean"', '"touch"', "features"),
        ("label=LABEL", 'label=Return("10m")', "label"),
        ('every="5m"', 'every="10m", train="3d"', "train and every"),
    ],
)
def test_an_edit_needs_a_new_version(lake, old, new, what):
    before, edited = served(lake), EDGE.replace(old, new)
    with pytest.raises(DepthstoreError, match=f"edge@1 has changed without a new version: its {what}. Raise"):
        build(with_models(lake, edited))
    assert served(lake).equals(before)


def test_a_new_version_is_served_beside_the_old_and_rewording_is_free(lake):
    before, reworded = served(lake), EDGE.replace("    return", '    """New words."""\n    return')
    assert not any(build(with_models(lake, reworded.replace("2.0", "2.0, tol=0.0001"))).values())
    build(with_models(lake, EDGE.replace("version=1", "version=2").replace("2.0", "9000.0")))
    assert served(lake, "edge@1:prediction").equals(before) and not served(lake).equals(before)
    assert FeatureStore(lake.address).sql("select distinct version from model_scores").height == 2


OWN_CLASS = """
LIMIT = 1.0

def bounded(values):
    return np.clip(values, -LIMIT, LIMIT)

class Echo:
    def fit(self, X, y):
        self.slope = X[:, 0] @ y / (X[:, 0] @ X[:, 0])

    def predict(self, X):
        return bounded(self.slope * X[:, 0])
"""


def test_an_estimator_of_the_users_own_is_versioned_by_its_code_and_loaded_only_if_trusted(lake):
    build(with_models(lake, OWN_CLASS, variant("own", estimator="Echo()")))
    assert served(lake, "own")["prediction"].max() == 1
    with pytest.raises(DepthstoreError, match=r"trusted=\[Echo\]"):
        load_model(lake, "own", VENUE, SYMBOL)

    class Echo: ...

    loaded = load_model(lake, "own", VENUE, SYMBOL, trusted=[Echo]).estimator
    assert type(loaded) is Echo and loaded.slope == pytest.approx(0.5, abs=0.1)
    build(with_models(lake, OWN_CLASS.replace("1.0", "1.0  # bps"), variant("own", estimator="Echo()")))
    with pytest.raises(DepthstoreError, match="its estimator"):
        build(with_models(lake, OWN_CLASS.replace("1.0", "2.0"), variant("own", estimator="Echo()")))


def test_classifiers_pipelines_and_boosters(lake):
    imports = """
    from lightgbm import LGBMClassifier
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    """
    barrier = 'TripleBarrier("5m", profit_bps=2, loss_bps=2)'
    forest = "make_pipeline(SimpleImputer(), RandomForestRegressor(3, max_depth=3))"
    sources = [
        variant("sign", estimator="LogisticRegression()", features='["touch"]'),
        variant(
            "trees", "", "LGBMClassifier(n_estimators=20, num_leaves=4, verbose=-1)", '["touch"]', barrier
        ),
        variant("forest", estimator=forest, features='["touch"]'),
    ]
    build(with_models(lake, imports, *sources))
    store = FeatureStore(lake.address)
    rows = store.get_features(GRID.gather_every(2), ["touch", "sign", "trees:prediction", "forest"])
    rows = rows.filter(pl.col("ts") >= FEBRUARY).drop_nulls("lean")
    assert rows["noise"].null_count() and rows["sign__prediction"].is_null().equals(rows["noise"].is_null())
    assert {*rows["trees__prediction"]} == {-1, 0, 1} and not rows["forest__prediction"].null_count()
    known = rows.drop_nulls()
    np.testing.assert_allclose(known["p_down"] + known["p_flat"] + known["p_up"], 1)
    assert (known["sign__prediction"] == (known["p_up"] - known["p_down"]).sign()).all()
    scores = store.sql("from model_scores where month is null and model <> 'edge' order by model")
    assert (
        scores["metric"].to_list() == ["squared_error", "brier", "brier"] and scores["beats_baseline"].all()
    )
    assert load_model(lake, "forest", VENUE, SYMBOL).estimator[-1].random_state == 0


def test_a_view_without_a_value_withholds_a_prediction_even_from_an_estimator_that_takes_nulls(lake):
    sometimes = """
    from lightgbm import LGBMRegressor

    @feature_view(version=1, inputs=["touch"])
    def sometimes(touch):
        return touch.select("available_at", other="noise")
    """
    trees = variant("trees", "", "LGBMRegressor(n_estimators=2, verbose=-1)", '["touch:lean", "sometimes"]')
    build(with_models(lake, sometimes, trees), "sometimes")
    rows = FeatureStore(lake.address).get_features(GRID.gather_every(2), ["trees", "sometimes", "touch:lean"])
    rows = rows.filter(pl.col("ts") >= FEBRUARY).drop_nulls("lean")
    assert rows["other"].null_count() and rows["prediction"].is_null().equals(rows["other"].is_null())


def test_views_and_models_can_read_a_model(tmp_path):
    doubled = """
    @feature_view(version=1, inputs=["edge"])
    def doubled(edge):
        return edge.select("available_at", twice=2 * pl.col("prediction"))
    """
    dates = [date(2025, 1, 31), date(2025, 2, 10), date(2025, 3, 10)]
    lake = with_books(Lake.create(tmp_path / "lake"), books(dates))
    build(with_models(lake, EDGE, doubled, variant("stacked", features='["doubled"]')), "doubled")
    rows = FeatureStore(lake.address).get_features(
        requests("02-10T12:00", "03-10T12:00"), ["doubled", "edge"]
    )
    assert rows["twice"].to_list() == (2 * rows["prediction"]).to_list()
    folds = FeatureStore(lake.address).sql("from stacked_folds_v1 order by month")
    assert "0 training rows" in folds["problem"][0] and folds["trained_from"][1].month == 2


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (variant("bad", features='["touch:leen"]'), "bad@1 cannot be built. touch@1 has no column 'leen'"),
        (variant("bad", features='["touch:word"]'), "is not a number"),
        (variant("bad", features='["forward_1m"]'), "labels see the future"),
        (variant("bad", label='"touch:lean"'), "whose view must be one of: forward_10s@1"),
        (variant("bad", label="[LABEL]"), "label must be one label"),
        (variant("bad", estimator="Ridge"), "must return an estimator with fit and predict"),
        (variant("bad", estimator="Ridge(alpha=-1)"), "could not be fitted for bybit-linear ABCUSDT 2025-02"),
        (variant("bad", "classes=[0, 1]", "LogisticRegression()"), r"its classes are \[0, 1\]"),
        (variant("bad", 'train="1h", embargo="2h"'), "train must be longer than embargo"),
        (variant("bad") + variant("bad_folds"), "the name of a model's folds"),
    ],
)
def test_mistakes(lake, source, message):
    with pytest.raises(DepthstoreError, match=message):
        build(with_models(lake, source))


def test_a_model_that_failed_to_fit_is_corrected_under_its_version(lake):
    imports = "from sklearn.pipeline import make_pipeline\nfrom sklearn.cluster import Birch\n"
    with pytest.raises(DepthstoreError, match="cannot be kept without pickle"):
        build(with_models(lake, imports, variant("mine", estimator="make_pipeline(Birch(), Ridge())")))
    build(with_models(lake, variant("mine", estimator="Ridge(alpha=2.0)")))
    assert served(lake, "mine").equals(served(lake))


def test_a_stored_label(lake):
    build(with_models(lake, variant("slow", label='"forward_5m:return_5m"')), "forward_5m")
    model = load_model(lake, "slow", VENUE, SYMBOL)
    assert model.estimator.coef_ * 1e4 == pytest.approx(reference(lake)[0].coef_, 1e-3)


def test_a_damaged_fold_is_fitted_again(lake):
    before, (stored,) = served(lake), lake.files("edge_folds_v1").values()
    lake.storage.put(stored.path, b"damaged")
    assert repair(graph_of(lake), lake) == {}
    assert load_model(lake, "edge", VENUE, SYMBOL).details["rows"] and served(lake).equals(before)


def test_dagster_builds_a_month_with_all_that_its_fold_needs(built, tmp_path):
    lake = with_models(with_books(Lake.create(tmp_path / "lake"), books()), EDGE)
    definitions, names = (
        build_definitions(lake.address, studies=False),
        ["edge_folds", "edge", "model_predictions"],
    )
    with dg.instance_for_test() as instance:
        instance.add_dynamic_partitions("months", ["2025-02"])
        result = definitions.resolve_job_def("build").execute_in_process(
            instance=instance, partition_key="2025-02", asset_selection=list(map(dg.AssetKey, names))
        )
    assert [each.passed for each in result.get_asset_check_evaluations()] == [True]
    february = pl.col("ts") >= FEBRUARY
    read = [
        FeatureStore(each.address).get_features(GRID.filter(february), ["edge"]) for each in (lake, built)
    ]
    assert_frame_equal(*read)
