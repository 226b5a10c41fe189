"""The study on whole lakes. All markets but the Binance recordings are synthetic."""

import json
import subprocess
import sys
import zipfile
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
import pytest

from depthstore.errors import DepthstoreError
from depthstore.ingest.pipeline import ingest
from depthstore.lake import Day
from depthstore.market.schemas import books_table
from depthstore.models.direction.tables import ARM
from depthstore.orchestration.build import build
from depthstore.simulate import MinuteMarket, write_bybit, write_crypto_lake_books, write_tardis_snapshots
from depthstore.times import Month
from tests.deriving import derive, give_verdicts, left_to_do
from tests.minute_lake import put
from tests.models.direction.markets import (
    ONE_CELL,
    PLANTED,
    VENUE,
    WALK,
    configure,
    load,
    study,
    table,
)

SHORT = replace(PLANTED, start="2025-01-30T23:56:00Z", length="7m", depth=8)
CELL = {"model": "logistic", "inputs": "features", "smoother": "raw", "history": 1, "horizon_ms": 500}


def statements(lake):
    return " ".join(table(lake, "notes")["statement"])


def months_to_fit(lake):
    return {
        Month.parse(key.month) for key in left_to_do(lake, "direction_models").get("direction_models", ())
    }


def test_on_a_random_walk_only_the_centred_arm_beats_chance(tmp_path):
    scores = table(study(load(tmp_path, WALK, rounds=15)), "scores").filter(
        pl.col("test_set") != "walk_forward", sample="all"
    )
    chance = pl.when(task="binary").then(1 / 2).otherwise(1 / 3)
    error = (pl.col("balanced_ci_high") - pl.col("balanced_ci_low")) / (2 * 1.96)
    scores = scores.with_columns(errors=(pl.col("balanced_accuracy") - chance) / error)
    honest, leaky = scores.filter(leaky=False), scores.filter(leaky=True)
    assert honest.height == 168 and honest["errors"].null_count() == 0
    assert honest["errors"].abs().max() < 3.5
    assert (honest["errors"].abs() < 1.96).mean() > 0.88
    assert set(leaky["smoother"]) == {"savgol_centered"} and "savgol_centered" not in honest["smoother"]
    assert leaky["errors"].min() > 4
    by_depth = leaky.filter(task="binary", horizon_ms=500).group_by("depth").agg(pl.col("ci_low").min())
    assert dict(by_depth.rows()).keys() == {5, 40} and by_depth["ci_low"].min() > 0.6


def test_honest_arms_find_a_planted_imbalance(planted):
    scores = table(planted, "scores").filter(task="binary", horizon_ms=100, test_set="last_day", leaky=False)
    # A lag of one second outlives the imbalance, which the next move redraws.
    prompt = scores.filter(pl.col("smoother") != "savgol_lagged")
    assert prompt.height == 32
    assert (prompt["ci_low"] > prompt["majority_rate"]).all()
    assert (prompt["markout_gross_bps_low"] > 0).all()


def test_the_lagged_smoother_finds_an_imbalance_that_outlives_its_lag(tmp_path):
    slow = replace(PLANTED, start="2025-01-30T23:30:00Z", length="60m", depth=8, activity=0.2)
    settings = {
        "smoothers": ["raw", "kalman", "savgol_lagged", "savgol_edge"],
        "models": ["lightgbm"],
        "rounds": 15,
    }
    scores = table(study(load(tmp_path, slow, **ONE_CELL | settings)), "scores").filter(test_set="last_day")
    assert scores.height == 16 and (scores["balanced_ci_low"] > 0.5).all()


def test_the_split_is_in_time_order_with_an_embargo(planted):
    train, test, last_day, walk_forward, later_month = table(planted, "samples").to_dicts()
    assert (walk_forward["n"], later_month["n"]) == (last_day["n"], 0)
    assert train["embargo_ms"] == 5_000 + 900 + 2 * 1_000 + 10
    # A label may wait for a publication at its entry, its fill and its exit.
    assert 7.91 <= (test["first_at"] - train["last_at"]).total_seconds() < 8.5
    assert (test["last_at"].day, last_day["first_at"].day) == (30, 31)
    assert test["n"] / (train["n"] + 80 + test["n"]) == pytest.approx(0.2, abs=0.001)


def test_labels_and_markouts_come_from_the_generators_raw_mid(planted):
    truth = PLANTED.true_books(1)
    mid = np.rint((truth["bid_price_1"] + truth["ask_price_1"]).to_numpy() * 10) / 20
    rows = table(planted, "predictions").filter(**CELL | {"smoother": "savgol_edge"}, test_set="last_day")
    scores = table(planted, "scores").filter(
        **CELL | {"smoother": "savgol_edge"}, test_set="last_day", sample="all"
    )
    for score in scores.to_dicts():
        own = rows.filter(task=score["task"])
        times, ts = own["ts"].cast(pl.Int64).to_numpy(), truth["ts"].to_numpy()
        now, later = (
            mid[np.searchsorted(truth["published_at"] + 1_000, times + each, "right") - 1]
            for each in (0, 500_000)
        )
        first = np.searchsorted(ts, times + 10_000)
        last = np.searchsorted(ts, ts[first] + 500_000)
        entry, leave = mid[first], mid[last]
        labels = np.sign(later - now) * (np.abs(later - now) > (score["epsilon"] or 0) + 1e-6)
        assert np.array_equal(own["label"].fill_null(0), labels)
        gross = np.mean(np.sign((own["p_up"] - own["p_down"]).to_numpy()) * (leave / entry - 1) * 1e4)
        assert score["markout_gross_bps"] == pytest.approx(gross, rel=1e-5)
        assert score["markout_net_bps"] == pytest.approx(gross - own["spread_bps"].mean() - 10)
        bid, ask = truth["bid_price_1"].to_numpy(), truth["ask_price_1"].to_numpy()
        assert own["spread_bps"].to_numpy() == pytest.approx(
            ((ask - bid)[first] + (ask - bid)[last]) / 2 / entry * 1e4, rel=1e-4
        )
        passive = []
        for buys, start, end in zip(own["p_up"] > own["p_down"], first, last, strict=True):
            fills = [
                k
                for k in range(start + 1, end + 1)
                if (ask[k] <= bid[start] if buys else bid[k] >= ask[start])
            ]
            for mark in mid[np.searchsorted(ts, ts[fills[:1]] + 500_000)]:
                passive.append((mark - bid[start] if buys else ask[start] - mark) / mid[start] * 1e4)
        assert score["passive_fill_rate"] == pytest.approx(len(passive) / len(first))
        assert score["passive_net_bps"] + 2 == pytest.approx(np.mean(passive), rel=1e-4)
        assert score["markout_n"] == len(labels)
        if score["task"] == "binary":
            assert score["n"] == np.count_nonzero(labels) < len(labels)
            assert score["unchanged_share"] == pytest.approx(np.mean(labels == 0))
    assert scores.height == 2


def test_what_was_fitted_is_reported(planted):
    scores = table(planted, "scores")
    assert (scores["kalman_q"].is_not_null() == (scores["smoother"] == "kalman")).all()
    assert (scores["epsilon"].is_not_null() == (scores["task"] == "ternary")).all()
    assert (scores["accuracy_gain_low"].is_null() == (scores["model"] == "logistic")).all()
    assert scores["train_seconds"].min() > 0 and scores["forward_latency_us"].min() > 0
    counts = (
        scores.filter(task="ternary", horizon_ms=1000).select("train_down", "train_flat", "train_up").row(0)
    )
    assert sum(counts) == table(planted, "samples")["n"][0] and max(counts) < 1.4 * min(counts)


def test_deciles_are_cut_on_training_rows_and_hold_every_test_row(planted):
    markouts = table(planted, "markouts").filter(**CELL, task="binary", test_set="last_day")
    assert markouts["decile"].to_list() == [*range(1, 11)]
    assert markouts["n"].sum() == table(planted, "samples")["n"][2]
    assert markouts["n"].max() - markouts["n"].min() > 10
    assert markouts["markout_gross_bps"][-3:].mean() > markouts["markout_gross_bps"][:3].mean()


def test_nothing_that_is_fitted_depends_on_the_test_rows(tmp_path):
    settings = ONE_CELL | {"smoothers": ["kalman"], "tasks": ["ternary"]}
    first = study(load(tmp_path / "a", SHORT, **settings))
    second = load(tmp_path / "b", replace(SHORT, length="4m"), **settings)
    other = replace(SHORT, start="2025-01-31T05:00:00Z", length="3m", seed=9, price=100.0, tick="0.01")
    ingest(second, write_bybit(other, tmp_path / "other"), venue=VENUE)
    fitted = [
        table(lake, "models").drop("train_seconds", "forward_latency_us") for lake in (first, study(second))
    ]
    assert fitted[0].height == 1 and fitted[0].equals(fitted[1])


def test_no_row_reaches_across_lost_messages(tmp_path):
    (archive,) = write_bybit(replace(SHORT, start="2025-01-30T12:00:00Z"), tmp_path)
    with zipfile.ZipFile(archive) as source:
        lines = source.read(source.namelist()[0]).decode().splitlines()
    # The last message of a recording's first part is followed by a break, and 100 ms later by a snapshot.
    resumed = replace(SHORT, start="2025-01-30T12:06:20.1Z", length="40s", price=70_000.0)
    with zipfile.ZipFile(write_bybit(resumed, tmp_path / "resumed")[0]) as source:
        rest = source.read(source.namelist()[0]).decode().splitlines()
    broken = json.loads(lines[3800])
    broken["data"]["u"] += 50
    (tmp_path / "joined.jsonl").write_text("\n".join([*lines[:3800], json.dumps(broken), *rest]) + "\n")
    lake = configure(tmp_path / "lake", **ONE_CELL)
    ingest(lake, [tmp_path / "joined.jsonl"], venue=VENUE)
    rows, gap = table(study(lake), "predictions"), lake.latest().scan("gaps").collect().row(0, named=True)
    before, after = rows.filter(pl.col("ts") < gap["start_at"]), rows.filter(pl.col("ts") > gap["start_at"])
    assert (gap["start_at"] - before["ts"].max()).total_seconds() > 1
    assert (after["ts"].min() - gap["end_at"]).total_seconds() >= 5
    assert rows["markout_bps"].abs().max() < 2


def test_a_feed_shallower_than_the_input_has_no_complete_rows(tmp_path):
    lake = study(load(tmp_path, SHORT, **ONE_CELL | {"inputs": ["book"], "depths": [5, 40]}))
    scores = table(lake, "scores").filter(test_set="last_day").sort("depth", "sample")
    n = scores["n"][0]
    assert scores["n"].to_list() == [n, n, n, 0]
    assert scores["accuracy"].is_null().to_list() == [False, False, False, True]
    assert scores["note"][3].startswith("Too little data")


def test_training_on_complete_books_only_and_given_kalman_variances(tmp_path):
    settings = {
        "inputs": ["book"],
        "depths": [5, 40],
        "smoothers": ["kalman"],
        "kalman_q": 0.25,
        "kalman_r": 1,
    }
    lake = study(load(tmp_path, SHORT, **ONE_CELL | settings, complete_books_only=True))
    models = table(lake, "models").select("depth", "complete_books_only", "kalman_q", "kalman_r")
    assert models.rows() == [(5, True, 0.25, 1)] and table(lake, "models")["kalman_size_q"][0] > 0
    assert statements(lake) == "No model of 40 levels: too few training rows have complete books."


def test_a_later_entry_earns_less(planted, tmp_path):
    cell = CELL | {"horizon_ms": 100, "task": "binary", "test_set": "last_day", "sample": "all"}
    late = study(load(tmp_path, PLANTED, **ONE_CELL | {"horizons_ms": [100]}, entry_latency_ms=1_000))
    prompt, slow = (table(each, "scores").filter(**cell).row(0, named=True) for each in (planted, late))
    assert slow["markout_gross_bps"] < prompt["markout_gross_bps"] / 2
    assert slow["accuracy"] == pytest.approx(prompt["accuracy"], abs=0.02)


def test_the_second_day_is_scored_across_a_months_edge(tmp_path):
    lake = study(load(tmp_path, replace(SHORT, start="2025-01-31T23:56:00Z"), **ONE_CELL))
    scores = table(lake, "scores").filter(sample="all", month="2025-02")
    assert set(scores["test_set"]) == {"test", "last_day", "walk_forward", "later_month"}
    assert scores.filter(test_set="last_day")["ci_low"][0] > 0.5 and scores["robust"].count() == 0
    assert table(lake, "folds").filter(fold="2025-02-01")["trained_until"][0].month == 1


def test_a_slow_feed_is_left_out(tmp_path):
    slow = replace(SHORT, start="2025-01-30T12:00:00Z", length="30m").true_books(5).gather_every(10)
    rows = slow.with_columns(
        sequence=pl.int_range(pl.len()), replayed=False, after_gap=False, proven_levels=5
    )
    lake = put(configure(tmp_path, **ONE_CELL), books_table(20), Day(VENUE, "A", date(2025, 1, 30)), rows)
    assert statements(study(lake)).startswith("Left out, as books come too seldom")


def test_a_mid_that_never_moves_gives_a_statement(tmp_path):
    lake = study(load(tmp_path, replace(SHORT, move_chance=0), **ONE_CELL))
    assert table(lake, "scores").is_empty()
    assert statements(lake).startswith("No binary model at 500 ms: the training rows are 0 down, 0 up")


def test_an_embargo_that_leaves_no_test_gives_a_statement(tmp_path):
    lake = study(load(tmp_path, replace(SHORT, length="4m"), **ONE_CELL | {"horizons_ms": [60_000]}))
    assert table(lake, "scores").is_empty()
    assert "the embargo of 125.01 s leaves no row" in statements(lake)


def test_vendor_snapshots_give_the_scores_of_the_same_market_as_a_stream(tmp_path):
    stream, snapshots = study(load(tmp_path, SHORT, **ONE_CELL)), configure(tmp_path / "other", **ONE_CELL)
    assert not ingest(snapshots, write_tardis_snapshots(SHORT, tmp_path / "tardis")).failed
    first, second = (table(lake, "scores")["accuracy"].to_list() for lake in (stream, study(snapshots)))
    assert len(first) == 6 and first == pytest.approx(second, abs=0.01)


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(DepthstoreError, match=r"deeplob needs torch.*\.\[deep\]"):
        study(load(tmp_path, SHORT, **ONE_CELL | {"models": ["deeplob"]}))


def test_minute_snapshots_are_ruled_out_from_the_logs(lake, tmp_path):
    ingest(lake, write_crypto_lake_books(MinuteMarket(symbols=("SYNTHETICBTC",), days=2), tmp_path / "files"))
    assert not months_to_fit(lake)
    assert table(study(lake), "scores").is_empty()
    assert statements(lake).startswith("Too little data: every day has fewer than 1,500 books")
    assert not left_to_do(lake, "direction")


def test_a_days_tail_is_not_taken_for_the_last_day(tmp_path):
    lake = study(load(tmp_path, replace(SHORT, length="243s"), **ONE_CELL))
    assert set(table(lake, "scores")["test_set"]) == {"test"}
    assert statements(lake) == "Left out, with fewer than 1,500 books: 2025-01-31."


def test_held_back_and_unchecked_days_stay_out(tmp_path):
    lake = load(tmp_path, SHORT, **ONE_CELL)
    assert derive(lake, "direction") == {
        "direction_models": [],
        "direction_scores": [],
        "direction_notes": [()],
    }
    assert "has not been through the quality checks" in statements(lake)
    days = list(lake.files("books"))
    assert table(study(lake), "predictions")["ts"].max().day == 31
    assert table(study(lake, held_back=days[1:]), "predictions")["ts"].max().day == 30
    assert "held back by a quality check: 2025-01-31" in statements(lake)
    study(lake, held_back=days)
    assert all(table(lake, name).is_empty() for name in ("models", "predictions", "scores", "markouts"))
    assert not left_to_do(lake, "direction")


def test_build_redoes_only_what_is_stale(tmp_path):
    lake = load(tmp_path, SHORT, **ONE_CELL)
    assert build(lake, select=["direction_scores"]).problems == []
    assert build(lake, select=["direction_scores"]) == (0, [])
    models, net = lake.latest().files("direction_models"), table(lake, "scores")["markout_net_bps"]

    lake = configure(tmp_path / "lake", **ONE_CELL, fee_bps=1)
    assert build(lake, select=["direction_scores"]) == (1, [])
    assert lake.latest().files("direction_models") == models
    assert (table(lake, "scores")["markout_net_bps"] - net).to_list() == pytest.approx([8] * 6)

    ingest(lake, write_bybit(replace(SHORT, start="2025-03-05T00:00:00Z"), tmp_path / "march"), venue=VENUE)
    give_verdicts(lake)
    assert months_to_fit(lake) == {Month(2025, 3)}
    assert months_to_fit(configure(tmp_path / "lake", **ONE_CELL, entry_latency_ms=200)) == {
        Month(2025, 1),
        Month(2025, 3),
    }


@pytest.mark.parametrize(("module", "also"), [("derivations", []), ("tables", ["polars"])])
def test_naming_the_tables_and_deciding_what_is_stale_import_nothing_heavy(module, also):
    code = f"import sys, depthstore.models.direction.{module}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"sklearn", "lightgbm", "numba", "scipy", "torch", *also} & set(loaded.split())


def test_the_real_binance_recordings(real, tmp_path):
    settings = {"smoothers": ["raw", "savgol_centered"], "tasks": ["binary"], "horizons_ms": [500]}
    lake = configure(tmp_path, **settings, histories=[1], depths=[5, 40], rounds=15)
    assert not ingest(lake, sorted((real / "binance").glob("*btcusdt*"))).failed
    scores = table(study(lake), "scores").filter(test_set="last_day")
    assert scores.select("venue", "sample", *ARM).is_unique().all()
    raw = scores.filter(**CELL, venue="binance-spot", sample="all").row(0, named=True)
    assert raw["ci_low"] > raw["majority_rate"] and raw["unchanged_share"] > 0.5
    assert 0 < raw["markout_gross_bps"] < 0.4 and raw["markout_net_bps"] < 0
    assert "the training rows are 5 down, 20 up" in statements(lake)
    # The spot book drifts out of its snapshot's price range, where deep levels are not proven.
    deep = dict(scores.filter(venue="binance-spot", depth=40, model="logistic").select("sample", "n").rows())
    assert 0 < deep["complete"] < deep["all"]
