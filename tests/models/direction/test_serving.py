import io
import json
import zipfile
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from depthstore.errors import DepthstoreError
from depthstore.models.direction import DirectionModel, load_model
from depthstore.models.evaluation.storage import unpack
from tests.deriving import derive, give_verdicts
from tests.models.direction.markets import ONE_CELL, PLANTED, SYMBOL, VENUE, load, study, table

PROBABILITIES = ["p_down", "p_flat", "p_up"]
LATER = datetime(2025, 1, 31, 0, 2, tzinfo=UTC)


@pytest.mark.parametrize(
    "arm",
    [
        {"model": "logistic", "smoother": "kalman", "task": "ternary"},
        {"model": "lightgbm", "smoother": "savgol_edge", "inputs": "book"},
        {"model": "lightgbm", "smoother": "savgol_lagged", "task": "ternary", "horizon_ms": 1000},
        {"model": "logistic", "inputs": "book", "depth": 40},
        {"model": "lightgbm", "inputs": "book", "history": 10},
    ],
)
def test_a_loaded_model_gives_the_predictions_that_were_scored(planted, arm):
    model = load_model(planted.address, VENUE, SYMBOL, **arm)
    names = ["model", "inputs", "smoother", "task", "horizon_ms", "depth", "history"]
    stored = planted.scan("direction_predictions").filter(**{name: model.details[name] for name in names})
    stored = stored.collect().sample(40, with_replacement=True, seed=0)
    served = model.predict(stored["ts"])
    assert served["ts"].equals(stored["ts"])
    assert served[PROBABILITIES].to_numpy() == pytest.approx(stored[PROBABILITIES].to_numpy(), abs=1e-5)


def test_a_prediction_is_that_of_the_last_step_and_null_without_books(planted):
    model = load_model(planted, VENUE, SYMBOL)
    times = [LATER, LATER + timedelta(milliseconds=99), LATER + timedelta(hours=1), "2025-01-31T00:00:01Z"]
    served = model.predict(times)
    assert served["clock_at"][1] == LATER and served["p_up"][0] == served["p_up"][1]
    assert served["p_up"].is_null().to_list() == [False, False, True, False]
    assert model.predict([]).is_empty()


def test_serving_reads_nothing_after_the_time_asked_for(planted, tmp_path):
    cut = load(tmp_path, replace(PLANTED, length="12m"))
    derive(give_verdicts(cut), "book_state")
    row = table(planted, "models").filter(smoother="savgol_edge").row(0, named=True)
    whole, past = (DirectionModel(lake, row).predict(LATER) for lake in (planted, cut))
    assert whole["p_up"][0] is not None and whole.equals(past)


def test_a_model_of_the_first_release_is_served_from_the_books_alone(planted, tmp_path):
    bare = give_verdicts(load(tmp_path, replace(PLANTED, length="13m")))
    row = table(planted, "models").filter(smoother="kalman").row(0, named=True)
    released = DirectionModel(bare, row | {"feature_versions": json.dumps({"direction_inputs": 1})}).predict(
        LATER
    )
    assert released["p_up"][0] is not None and released.equals(DirectionModel(planted, row).predict(LATER))


def test_no_prediction_just_after_a_gap_or_on_a_held_back_day(tmp_path):
    lake = study(load(tmp_path, replace(PLANTED, depth=8), **ONE_CELL))
    model, start = load_model(lake, VENUE, SYMBOL), datetime(2025, 1, 30, 23, 50, tzinfo=UTC)
    early = model.predict([start + timedelta(seconds=each) for each in (5, 5.1)], in_sample=True)
    assert early["p_up"].is_null().to_list() == [True, False]
    derive(give_verdicts(lake, hold=list(lake.files("books"))[1:]), "book_state")
    assert model.predict([LATER - timedelta(seconds=121), LATER])["p_up"].is_null().to_list() == [False, True]


def test_the_centred_arm_cannot_be_served(planted):
    models = table(planted, "models")
    assert models["leaky"].any() and (models["weights"].is_null() == models["leaky"]).all()
    with pytest.raises(DepthstoreError, match="reads one second of the future"):
        load_model(planted, VENUE, SYMBOL, smoother="savgol_centered")


def test_mistakes_are_named(planted):
    model = load_model(planted, VENUE, SYMBOL, month="2025-01")
    with pytest.raises(DepthstoreError, match="has seen the future"):
        model.predict(["2025-01-30T23:55:00Z"])
    with pytest.raises(DepthstoreError, match="time zone"):
        model.predict([LATER.replace(tzinfo=None)])
    with pytest.raises(DepthstoreError, match=r"no direction model .* in 2025-02 .*horizon_ms=500"):
        load_model(planted, VENUE, SYMBOL, month="2025-02")
    older = table(planted, "models").with_columns(
        feature_versions=pl.lit(json.dumps({"direction_inputs": 0}))
    )
    with pytest.raises(DepthstoreError, match="feature versions"):
        DirectionModel(planted, older.row(0, named=True))


def test_weights_are_plain_arrays_and_a_pickle_is_refused(planted):
    for content in table(planted, "models")["weights"].drop_nulls():
        assert all(name.endswith(".npy") for name in zipfile.ZipFile(io.BytesIO(content)).namelist())
    pickled = io.BytesIO()
    np.savez(pickled, coefficients=np.array([{}], object))
    with pytest.raises(ValueError, match="pickle"):
        unpack(pickled.getvalue())
