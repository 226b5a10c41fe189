import subprocess
import sys
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
import pytest
from scipy.stats import false_discovery_control
from sklearn.metrics import brier_score_loss, log_loss

from depthstore.errors import DepthstoreError
from depthstore.ingest.pipeline import forget
from depthstore.lake import Day, Lake, reconcile
from depthstore.lake.period import Period
from depthstore.market.schemas import books_table
from depthstore.models.liquidity.fold import PROBABILITIES
from depthstore.models.liquidity.scores import FLOW_CELL
from depthstore.models.liquidity.tables import FOLD_TABLES, NULLS
from depthstore.orchestration.build import build
from depthstore.simulate import MinuteMarket
from depthstore.times import Month
from tests.deriving import derive, give_verdicts, left_to_do
from tests.minute_lake import VENUE, minute_lake, put, run_study, with_settings
from tests.models.liquidity.trials import NOTHING, trials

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
    assert cells.filter(model="state")["admitted"].all()
    assert cells.filter(model="tree")["admitted"].all()
    gain = dict(
        cells.filter(symbol=BTC, horizon="5m", panel="all", baseline="state")
        .select("model", "joint_gain")
        .rows()
    )
    assert gain["tree"] > 2 * max(gain["multinomial_logit"], gain["ordered_logit"])
    flow = table(planted, "scores", model="tree_flow")
    assert flow.filter(symbol=ETH)["admitted"].all() and flow.filter(symbol=ETH)["admitted_hour"].all()
    assert not flow.filter(symbol=BTC)["admitted"].any()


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


def test_with_nothing_planted_hardly_anything_is_admitted(tmp_path):
    cells = trials(tmp_path, replace(NOTHING, days=30), count=2, shuffles=4)
    assert len(cells) == 48 and cells["admitted"].sum() <= 3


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
    built = derive(copied, "events", FOLDS, SHUFFLES, among=FEBRUARY)
    assert built[FOLDS] == built[SHUFFLES] == [(VENUE, BTC, "2024-02")]
    assert all(map(pl.DataFrame.equals, before, february()))


def test_interrupted_shuffles_resume(copied, monkeypatch):
    # Work is committed every so many seconds, which a real fold outlasts and these do not.
    monkeypatch.setattr(reconcile, "_COMMIT_SECONDS", 0)

    def interrupt(line):
        if ETH in line:
            raise KeyboardInterrupt

    lake = with_settings(copied, "[liquidity]\nshuffles = 1\n")
    assert not left_to_do(lake, FOLDS)
    with pytest.raises(KeyboardInterrupt):
        derive(lake, SHUFFLES, among=FEBRUARY, progress=interrupt)
    lines = []
    assert derive(lake, SHUFFLES, among=FEBRUARY, progress=lines.append) == {
        SHUFFLES: [(VENUE, ETH, "2024-02")]
    }
    assert lines == [f"shuffles 2024-02 {ETH}: {number} refits done" for number in range(1, 23)]
    derive(lake, "liquidity_scores")
    assert table(lake, "scores")["folds"].max() == 1
    assert "2024-03, not built yet" in table(lake, "notes")["note"][0]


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
        shuffles = 2
        layers.mine = {classifier = "own_layers:make", parameters = {trees = 20}, baseline = "marginal"}
        layers.guess = {classifier = "sklearn.dummy:DummyClassifier", parameters = {strategy = "stratified"}}
    """
    lake = minute_lake(tmp_path, SHORT, settings)
    cells = run_study(lake).filter(symbol=BTC, regime="all", panel="all", horizon="1m")
    mine, guess = (cells.filter(model=name).row(0, named=True) for name in ("mine", "guess"))
    assert mine["admitted"]
    assert guess["baseline"] == "tree" and -20 < guess["joint_gain"] < 0 and not guess["admitted"]
    assert any("No flow models for 2024-02" in note for note in table(lake, "notes")["note"])
    (tmp_path / "own_layers.py").write_text(source.replace("10", "20"))
    assert left_to_do(Lake(lake.address), FOLDS)

    for layer, message in (
        ('x = {classifier = "sklearn.svm:LinearSVC"}', "no predict_proba"),
        ('x = {classifier = "no_such_module:Model"}', "cannot be fitted"),
        ('x = {classifier = "a:B", baseline = "trees"}', "baseline must be one of"),
        ('tree = {classifier = "a:B"}', "built-in"),
    ):
        with pytest.raises(DepthstoreError, match=message):
            derive(with_settings(lake, f"[liquidity.layers]\n{layer}\n"), FOLDS, among=FEBRUARY)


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


def test_a_month_with_nothing_to_test_and_a_calendar_that_is_taken_away(tmp_path):
    lake = minute_lake(tmp_path, replace(SHORT, days=8, trades_a_minute=1), "[liquidity]\nshuffles = 1\n")
    day = Day(VENUE, BTC, date(2024, 2, 1))
    put(lake, books_table(20), day, lake.scan("books", [day]).slice(100, 3).collect())
    with pytest.raises(DepthstoreError, match="not been through the quality checks"):
        run_study(lake)
    assert run_study(give_verdicts(lake)).is_empty()
    assert table(lake, "folds", fold="2024-02").select("trained", "test_windows").rows() == [(True, 0)] * 2
    assert "No window could be tested in 2024-02" in table(lake, "notes")["note"][0]

    forget(lake, [tmp_path / "synthetic_calendar.csv"])
    assert build(with_settings(lake, "[build]\nworkers = 1\n"), select=["liquidity_scores"]).problems == []
    lake = lake.latest()
    assert not any(
        lake.files(name) for name in ("event_windows", "labels.event_outcomes", "liquidity_models")
    )
    assert "no calendar" in table(lake, "notes")["note"][0]
