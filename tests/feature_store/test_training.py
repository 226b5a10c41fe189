import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import cross_val_score

from depthstore import DepthstoreError, FeatureStore
from depthstore.feature_store.training.saved import needed_files
from depthstore.labels import Return
from depthstore.lake import Provenance
from depthstore.market.series import FUNDING
from tests.feature_store.lakes import (
    DATES,
    DAYS,
    at,
    build_views,
    declare,
    give_verdicts,
    minute_file,
    requests,
    take,
)

FEATURES, LABELS = ["book_state:mid"], ["forward_5m:return_5m"]


def test_labels_start_at_the_first_book_at_or_after_each_request(built_once):
    asked = requests("01-31T10:00:30", "02-02T23:58", "01-30T23:58").with_columns(weight=pl.Series([1, 2, 3]))
    data = FeatureStore(built_once.address).training_set(FEATURES, LABELS, requests=asked)
    assert data.frame.drop("venue", "symbol", "ts").rows() == [
        (1, 310_600, 310_606 / 310_601 - 1, at("01-31T10:01"), at("01-31T10:06:00.001")),
        (3, 301_437, 310_003 / 301_438 - 1, at("01-30T23:58"), at("01-31T00:03:00.001")),
    ]
    assert data.unlabelled == 1 and data.X.shape == (2, 1) and data.y.shape == (2,)


def test_splits_purge_and_embargo(built_once):
    data = FeatureStore(built_once.address).training_set(
        FEATURES, LABELS, every="1m", start="2025-01-31", end="2025-02-02"
    )

    def edges(splits):
        return [(data.frame["ts"][int(train[-1])], data.frame["ts"][int(test[0])]) for train, test in splits]

    assert edges(data.walk_forward()) == [(at("01-31T23:54"), at("02-01T00:00"))]
    assert edges(data.walk_forward(embargo="1h")) == [(at("01-31T22:54"), at("02-01T00:00"))]
    assert edges(data.chronological(0.25, purge="30m", embargo="1h")) == [
        (at("02-01T10:30"), at("02-01T12:00"))
    ]
    assert np.isfinite(cross_val_score(DummyRegressor(), data.X, data.y, cv=data.walk_forward())).all()
    with pytest.raises(DepthstoreError, match="no split"):
        data.chronological(embargo="3d")
    with pytest.raises(DepthstoreError, match="X has 5"):
        data.chronological().split(data.X[:5])
    with pytest.raises(DepthstoreError, match="from 1 month"):
        data.filter(pl.col("ts").dt.month() == 1).walk_forward()


def test_labels_and_features_cannot_be_swapped(built_once):
    store = FeatureStore(built_once.address)
    with pytest.raises(DepthstoreError, match="is a label"):
        store.training_set(["forward_1m"], LABELS, every="1h")
    with pytest.raises(DepthstoreError, match="not a label"):
        store.training_set(FEATURES, ["bars_1m"], every="1h")


@pytest.mark.parametrize("labels", [LABELS, [Return("5m")]])
def test_held_back_days_are_reported_and_no_label_reaches_into_one(built, labels):
    give_verdicts(built, hold=[DAYS[1]])
    build_views(built, "book_state", "forward_5m")
    data = FeatureStore(built.address).training_set(FEATURES, labels, every="1m", end="2025-02-01")
    assert data.held_back.rows() == [(*DAYS[1], "level_order")] and "1 days held back" in repr(data)
    assert data.frame["ts"].max() == at("01-30T23:54")


def test_an_instrument_with_only_a_series_is_known_and_has_no_labels(built):
    day, times = DAYS[0]._replace(symbol="XYZUSDT"), [at("01-30T08:00")]
    rows = pa.Table.from_pylist([{"ts": times[0], "available_at": times[0], "sequence": 0}], FUNDING.schema)
    built.commit(FUNDING, [built.stage(FUNDING, day, Provenance("test@1", {}), rows)])
    data = FeatureStore(built.address).training_set(
        FEATURES, [Return("5m")], requests=requests(*times, symbol="XYZUSDT")
    )
    assert (len(data), data.unlabelled) == (0, 1)


def test_a_users_label_never_starts_before_its_request(built):
    source = """
        @label_view(version=1, inputs=["books"], horizon="2m")
        def ahead(books):
            return books.select("ts", start=MID, later=MID.shift(-2))
    """
    assert build_views(declare(built, source), "ahead", audit=True) == {"ahead@1": None}
    asked = requests("01-30T10:00", "01-30T23:59:30")
    frame = FeatureStore(built.address).training_set(FEATURES, ["ahead"], requests=asked).frame
    assert frame[:, -4:].rows() == [
        (300_600, 300_602, at("01-30T10:00"), at("01-30T10:02")),
        (310_000, 310_002, at("01-31T00:00"), at("01-31T00:02")),
    ]
    too_far = build_views(
        declare(built, source.replace("-2", "-9").replace("ahead", "far")), "far", audit=True
    )
    assert "horizon" in too_far["far@1"]


@pytest.mark.parametrize("how", [{"every": "10m"}, {"requests": requests("01-31T12:00", "01-30T12:00")}])
def test_a_saved_set_outlasts_a_restatement_a_move_and_the_loss_of_all_other_files(own, tmp_path, how):
    build_views(own, "book_state", "forward_5m")
    store = FeatureStore(own.address)
    data = store.training_set(FEATURES, LABELS, **how)
    data.save("first")
    take(own, minute_file(own, DATES[1], shift=0.5))
    build_views(own, "book_state", "forward_5m")
    with pytest.raises(DepthstoreError, match="Another training set"):
        store.training_set(FEATURES, LABELS, **how).save("first")
    copy = Path(shutil.copytree(own.address, tmp_path / "copy"))
    for file in copy.rglob("*=*/*.parquet"):
        file.unlink()
    assert_frame_equal(FeatureStore(copy).load_training_set("first").frame, data.frame, check_exact=True)
    assert needed_files(own) == set()
    store.delete_training_set("first")
    assert store.saved_training_sets() == [] and not list(Path(own.address).glob("training_sets/*"))


def test_a_filtered_set_is_saved_as_it_is(built):
    store = FeatureStore(built.address)
    data = store.training_set(FEATURES, LABELS, every="1h").filter(pl.col("ts").dt.hour() == 12)
    data.save("noons")
    assert len(data) == 4
    assert_frame_equal(store.load_training_set("noons").frame, data.frame, check_exact=True)


def test_names_rows_and_manifests_are_checked(built):
    store = FeatureStore(built.address)
    data = store.training_set(FEATURES, LABELS, every="6h")
    with pytest.raises(DepthstoreError, match="name is up to"):
        data.save("../outside")
    manifest = Path(data.save("set"))
    (rows,) = manifest.parent.glob("set.*.parquet")
    data.frame.with_columns(mid=0.0).write_parquet(rows)
    with pytest.raises(DepthstoreError, match="missing or damaged"):
        store.load_training_set("set")
    manifest.write_text("{")
    with pytest.raises(DepthstoreError, match="not a manifest"):
        needed_files(built)
