import subprocess
import sys
from collections import Counter, defaultdict
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
import pytest
from scipy.stats import false_discovery_control
from sklearn.metrics import brier_score_loss, log_loss

from depthstore.errors import DepthstoreError
from depthstore.feature_store.events.tables import SUMMARIES
from depthstore.ingest.pipeline import forget
from depthstore.lake import Day, Lake, reconcile
from depthstore.lake.period import Period
from depthstore.market.schemas import books_table
from depthstore.models.liquidity import forecast
from depthstore.models.liquidity.derivations import Scores
from depthstore.models.liquidity.fold import PROBABILITIES
from depthstore.models.liquidity.scores import FLOW_CELL
from depthstore.models.liquidity.state import STATES
from depthstore.models.liquidity.tables import FOLD_TABLES, NULLS
from depthstore.operations.discovery import graph_of
from depthstore.orchestration.build import build
from depthstore.simulate import MinuteMarket
from depthstore.times import Month
from tests.deriving import derive, give_verdicts, left_to_do
from tests.minute_lake import VENUE, WINDOW_VIEWS, minute_lake, put, run_study, with_settings
from tests.models.liquidity.conftest import SETTINGS

BTC, ETH = "SYNTHETICBTC", "SYNTHETICETH"
FEBRUARY = Period.of(Month(2024, 2), Month(2024, 2))
FOLDS, SHUFFLES = "liquidity_folds", "liquidity_nulls"
SHORT = MinuteMarket(
    symbols=(BTC,),
    start=date(2024, 1, 25),
    days=12,
    persistence=0.97,
    trades_a_minute=0,
    releases_a_month=1500,
)


def table(lake, name, **where):
    rows = lake.latest().scan(f"liquidity_{name}").collect()
    return rows.filter(**where) if where else rows


def test_each_planted_effect_is_found_and_flow_only_where_it_is(planted):
    cells = table(planted, "scores", regime="all")
    for model, baseline in (("state", "marginal"), ("tree", "state"), ("tree_release", "tree")):
        assert (
            cells.filter(model=model, baseline=baseline, panel="all", symbol="all")["robust"].to_list()
            == [True] * 2
        )
    gain = dict(
        cells.filter(symbol=BTC, horizon="5m", panel="all", baseline="state")
        .select("model", "joint_gain")
        .rows()
    )
    assert gain["tree"] > 2 * max(gain["multinomial_logit"], gain["ordered_logit"])
    flow = table(planted, "scores", model="tree_flow")
    assert flow.filter(symbol=ETH)["robust"].mean() >= 0.8 and flow.filter(symbol=ETH)["admitted_hour"].all()
    assert not flow.filter(symbol=BTC)["robust"].any()


def test_a_cell_equals_scikit_learns_scores_of_the_stored_predictions(planted):
    def losses(model):
        rows = table(
            planted, "predictions", symbol=ETH, horizon="1m", kind="event", pre_state="mixed", model=model
        )
        p = rows.select(PROBABILITIES).to_numpy()
        return np.array([log_loss(rows["label"], p), brier_score_loss(rows["label"], p)]), rows

    (below, _), (above, rows) = losses("tree"), losses("tree_flow")
    cell = table(
        planted, "scores", symbol=ETH, horizon="1m", panel="events", regime="mixed", model="tree_flow"
    )
    assert cell.select("n", "nll_gain", "brier_gain", "joint_gain").row(0) == pytest.approx(
        (len(rows), *(below - above), (below - above).mean())
    )
    assert cell["majority_rate"][0] == rows["label"].value_counts()["count"].max() / len(rows)
    (context_below, _), (context_above, _) = losses("context+tree"), losses("context+tree_flow")
    assert cell["context_gain"][0] == pytest.approx((context_below - context_above).mean())
    nulls = table(
        planted,
        "nulls",
        symbol=ETH,
        horizon="1m",
        kind="event",
        regime="mixed",
        model="tree_flow",
        blocks="state",
    )
    shuffled = nulls.group_by("shuffle").agg(pl.sum("joint_loss") / pl.sum("n"))["joint_loss"].to_numpy()
    assert cell["null_p95"][0] == pytest.approx(np.quantile(below.mean() - shuffled, 0.95))


def test_the_twelve_flow_cells_are_corrected_together(planted):
    cells = table(planted, "scores", panel="all")
    family = cells.filter(FLOW_CELL)
    assert len(family) == cells["q_value"].count() == 12
    assert family["q_value"].to_numpy() == pytest.approx(false_discovery_control(family["p_value"]))


def test_fold_scores_add_up_to_the_cell(planted):
    where = {"symbol": "all", "horizon": "5m", "panel": "all", "model": "tree"}
    folds, cell = table(planted, "fold_scores", **where), table(planted, "scores", regime="all", **where)
    assert folds["fold"].to_list() == ["2024-02", "2024-03"]
    assert np.average(folds["joint_gain"], weights=folds["n"]) == pytest.approx(cell["joint_gain"][0])


def test_the_win_share_and_the_month_interval(planted):
    def losses(model):
        rows = table(planted, "predictions", symbol=BTC, horizon="5m", model=model)
        return [
            sum((row[f"p_{name}"] - (name == row["label"])) ** 2 for name in STATES)
            - np.log(row[f"p_{row['label']}"])
            for row in rows.to_dicts()
        ]

    where = {"symbol": BTC, "horizon": "5m", "panel": "all", "regime": "all"}
    (cell,) = table(planted, "scores", baseline="best_descriptor", **where).to_dicts()
    assert cell["win_share"] == np.mean(np.less(losses("state"), losses("best_descriptor")))
    assert cell["folds"] == 2 and cell["month_ci_low"] is None


def test_tested_events_are_counted_by_country_and_highest_importance(planted):
    tested = table(planted, "predictions", symbol=BTC, horizon="5m", model="state", kind="event")
    windows = planted.scan("event_windows").collect().join(tested, on="window_id", how="semi")
    listed = defaultdict(list)
    for row in planted.scan("calendar").collect().to_dicts():
        listed[row["country"], row["release_at"]].append(row["importance"])
    expected = Counter(
        (country, max(listed[country, at], key=["low", "medium", "high"].index))
        for country, at in windows.select("country", "window_at").rows()
    )
    found = table(planted, "counts", symbol=BTC, horizon="5m").select("country", "importance", "windows")
    assert {(country, importance): count for country, importance, count in found.rows()} == expected


def test_dagster_shows_the_robust_cells_first(planted):
    cells = table(planted, "scores", model="state", baseline="marginal", panel="events", regime="all")
    robust = cells.filter(pl.col("symbol") != "all")["robust"]
    figures = Scores().figures(planted, None)["liquidity_scores"]
    assert next(iter(figures.items())) == ("robust: state over marginal", robust.sum())
    assert figures["robust: tree_flow over tree"] == 2 and figures["cells: tree_flow over tree"] == 4


def test_a_later_months_data_changes_no_earlier_fold(copied):
    def february():
        return [
            table(copied, each.name.removeprefix("liquidity_"), symbol=BTC, fold="2024-02")
            for each in (*FOLD_TABLES, NULLS)
        ]

    before, day = february(), Day(VENUE, BTC, date(2024, 3, 1))
    put(
        copied,
        books_table(20),
        day,
        copied.scan("books", [day]).with_columns(pl.col("^bid_size.*$") * 9).collect(),
    )
    give_verdicts(copied)
    assert left_to_do(copied, FOLDS, SHUFFLES) == {
        name: [(VENUE, BTC, "2024-03")] for name in (FOLDS, SHUFFLES)
    }
    for each in (*FOLD_TABLES, NULLS):
        copied.commit(each, [], remove=[(VENUE, BTC, "2024-02")])
    derive(copied, *WINDOW_VIEWS)
    built = derive(copied, "events", FOLDS, SHUFFLES, among=FEBRUARY)
    assert built[FOLDS] == built[SHUFFLES] == [(VENUE, BTC, "2024-02")]
    assert all(map(pl.DataFrame.equals, before, february()))


def test_interrupted_shuffles_resume(copied, monkeypatch):
    # Work is committed every so many seconds, which a real fold outlasts and these do not.
    monkeypatch.setattr(reconcile, "_COMMIT_SECONDS", 0)

    def interrupt(line):
        if ETH in line:
            raise KeyboardInterrupt

    lake = with_settings(copied, SETTINGS.replace("19", "1"))
    assert not left_to_do(lake, FOLDS)
    with pytest.raises(KeyboardInterrupt):
        derive(lake, SHUFFLES, among=FEBRUARY, progress=interrupt)
    lines = []
    assert derive(lake, SHUFFLES, among=FEBRUARY, progress=lines.append) == {
        SHUFFLES: [(VENUE, ETH, "2024-02")]
    }
    assert lines == [f"shuffles 2024-02 {ETH}: {number} refits done" for number in range(1, 25)]
    derive(lake, "liquidity_scores")
    assert table(lake, "scores")["folds"].max() == 1
    too_few, unbuilt = table(lake, "notes")["note"][:2]
    assert "2024-03, not built yet" in unbuilt and "needs at least 19 shuffles" in too_few
    assert table(lake, "scores").select("robust", "admitted", "admitted_hour").count().row(0) == (0, 0, 0)


def test_too_little_data_is_said_plainly(tmp_path):
    lake = minute_lake(tmp_path, MinuteMarket(symbols=(BTC,), start=date(2024, 1, 30), days=4))
    assert run_study(lake).is_empty()
    (note,) = table(lake, "notes")["note"]
    assert note.startswith("No fold could be trained") and "training needs 200" in note
    assert not left_to_do(lake, "liquidity")


def test_a_users_classifier_faces_the_same_gate(tmp_path):
    source = (
        "from sklearn.ensemble import ExtraTreesClassifier\n"
        "def make(trees):\n"
        "    return ExtraTreesClassifier(trees, min_samples_leaf=10)\n"
    )
    (tmp_path / "own_layers.py").write_text(source)
    settings = """[liquidity]
        shuffles = 19
        tree = {rounds = 5, rate = 0.3}
        layers.mine = {classifier = "own_layers:make", parameters = {trees = 4}, baseline = "marginal"}
        layers.guess = {classifier = "sklearn.dummy:DummyClassifier", parameters = {strategy = "stratified"}}
    """
    lake = minute_lake(tmp_path, SHORT, settings)
    cells = run_study(lake).filter(symbol=BTC, regime="all", panel="all", horizon="1m")
    mine, guess = (cells.filter(model=name).row(0, named=True) for name in ("mine", "guess"))
    assert mine["admitted"] and mine["context_gain"] > 0
    assert guess["baseline"] == "tree" and -20 < guess["joint_gain"] < 0 and not guess["admitted"]
    assert any("0 windows with trade data" in note for note in table(lake, "notes")["note"])
    (tmp_path / "own_layers.py").write_text(source.replace("10", "20"))
    assert left_to_do(Lake(lake.address), FOLDS)

    for layer, message in (
        ('x = {classifier = "sklearn.svm:LinearSVC"}', "no predict_proba"),
        ('x = {classifier = "no_such_module:Model"}', "cannot be fitted"),
        ('x = {classifier = "a:B", baseline = "trees"}', "baseline must be one of"),
        ("x = {parameters = {depth = 2}}", "parameters need a classifier"),
        ('tree = {classifier = "a:B"}', "built-in"),
    ):
        with pytest.raises(DepthstoreError, match=message):
            derive(with_settings(lake, f"[liquidity.layers]\n{layer}\n"), FOLDS, among=FEBRUARY)


def needed_by(lake, asset):
    graph = graph_of(lake)
    return graph.needs(graph.named([asset]), Period.of(None, None))


def test_any_view_can_be_a_layers_input(tmp_path):
    (tmp_path / "views.py").write_text(
        "from depthstore import feature_view\n"
        "@feature_view(version=1, inputs=['book_state'])\n"
        "def own(book_state):\n"
        "    return book_state.select('available_at', 'depth_20', 'rel_spread', note=book_state['mid'].cast(str))\n"
    )
    settings = """[features]
        modules = ["views.py"]
        [liquidity]
        shuffles = 19
        tree = {rounds = 5, rate = 0.3}
        layers.mine = {inputs = ["own", "bars_1m:book_count"], baseline = "marginal"}
        layers.no_trades = {inputs = "book+trade_flow:volume"}
    """
    lake = minute_lake(tmp_path, SHORT, settings)
    assert {"own", "bars_1m", "trade_flow"} <= {
        each.assets[0] for each in needed_by(lake, "liquidity_scores")
    }
    derive(lake, "book_state", "own", "bars_1m", "trade_flow")
    assert (
        run_study(lake).filter(model="mine", regime="all", horizon="1m")["admitted"].to_list() == [True] * 4
    )
    assert "0 windows with every input of no_trades" in table(lake, "folds", fold="2024-02")["missing"][0]

    inputs = table(lake, "inputs")
    assert set(inputs["feature"]) == {
        "own:depth_20",
        "own:rel_spread",
        "bars_1m:book_count",
        "trade_flow:volume",
    }
    depths = inputs.filter(feature="own:depth_20").join(
        lake.latest().scan(SUMMARIES).collect(), on="window_id"
    )
    assert depths["value"].to_numpy() == pytest.approx(depths["depth_1m"].to_numpy())
    stored = table(lake, "predictions", model="mine", horizon="5m")[:20]
    served = forecast(lake, VENUE, BTC, stored["window_at"], model="mine")
    assert served.select(PROBABILITIES).to_numpy() == pytest.approx(stored.select(PROBABILITIES).to_numpy())

    for name, message in (("own:note", "numbers"), ("forward_1m", "forward_1m"), ("nothing", "no view")):
        changed = with_settings(lake, settings.replace('"own"', f'"{name}"'))
        assert left_to_do(changed, FOLDS)
        with pytest.raises(DepthstoreError, match=f"liquidity.layers.*{message}"):
            derive(changed, "liquidity_inputs")


def test_deciding_what_is_stale_imports_nothing_heavy(planted):
    code = f"""if True:
        import sys
        from depthstore.lake import Lake
        from depthstore.lake.pending import pending
        from depthstore.models.liquidity.derivations import derivations
        lake = Lake({planted.address!r})
        assert not any(pending(each, lake).keys for each in derivations(lake))
        assert not {{"sklearn", "numba", "scipy"}} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", code], check=True)


def test_declaring_the_tables_imports_no_polars():
    code = """if True:
        import sys
        import depthstore.feature_store.events.tables
        import depthstore.features.events.tables
        import depthstore.models.liquidity.tables
        assert not {"polars", "duckdb", "sklearn", "numba", "scipy"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_month_with_nothing_to_test_and_a_calendar_that_is_taken_away(tmp_path):
    lake = minute_lake(tmp_path, replace(SHORT, days=8, trades_a_minute=1), "[liquidity]\nshuffles = 1\n")
    day = Day(VENUE, BTC, date(2024, 2, 1))
    put(lake, books_table(20), day, lake.scan("books", [day]).slice(100, 3).collect())
    with pytest.raises(DepthstoreError, match="not been through the quality checks"):
        run_study(lake)
    assert run_study(give_verdicts(lake)).is_empty()
    assert table(lake, "folds", fold="2024-02").select("trained", "test_windows").rows() == [(True, 0)] * 2
    assert "No window could be tested in 2024-02" in table(lake, "notes")["note"][-1]

    forget(lake, [tmp_path / "synthetic_calendar.csv"])
    assert build(with_settings(lake, "[build]\nworkers = 1\n"), select=["liquidity_scores"]).problems == []
    lake = lake.latest()
    assert not any(
        lake.files(name) for name in ("event_windows", "labels.event_outcomes", "liquidity_models")
    )
    assert "no calendar" in table(lake, "notes")["note"][0]
