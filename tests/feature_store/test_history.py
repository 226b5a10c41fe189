import pickle
import tracemalloc

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from polars.testing import assert_frame_equal

from depthstore import DepthstoreError
from depthstore.feature_store.training.history import Sequences
from depthstore.labels import Return
from depthstore.sampling import EveryTrade, VolumeBars
from depthstore.times import MILLISECOND, SECOND, from_micros
from tests.feature_store.markets import FIRST, HOLE, LAST, MIDNIGHT, ONE, SYMBOLS, requests_at, stamps

FEATURES, LABELS, STEP = ["book_state:mid", "trade_flow_1s:volume"], [Return("1s")], 300 * MILLISECOND


@pytest.fixture(scope="module")
def data(market):
    """Two instruments, with a gap, and with rows dropped for a crossed book."""
    return market.store.training_set(FEATURES, LABELS, every="300ms", history=7)


def shuffled_requests():
    random = np.random.default_rng(0)
    asked = pl.concat(requests_at(random.integers(FIRST, LAST, 200), symbol) for symbol in SYMBOLS)
    return asked.with_columns(inventory=random.integers(-5, 5, 400), note=pl.lit("text"))


def padded_windows(steps, names, length):
    """For each row of a frame, those up to it, with NaN before the first."""
    values = np.vstack([np.full((length - 1, len(names)), np.nan), steps.select(names).to_numpy()])
    return np.array([values[row : row + length] for row in range(steps.height)])


def test_each_step_of_a_grid_is_the_features_at_its_time(market, data):
    late = market.store.training_set(FEATURES, LABELS, every="300ms", history=7, start=from_micros(MIDNIGHT))
    for each in (data, late):
        for step in range(7):
            then = each.frame.select(
                "venue", "symbol", pl.col("ts") - pl.duration(microseconds=(6 - step) * STEP)
            )
            assert_array_equal(each.X[:, step], market.store.get_features(then, FEATURES)[:, 3:].to_numpy())
    plain = market.store.training_set(FEATURES, LABELS, every="300ms")
    assert_frame_equal(data.frame, plain.frame, check_exact=True)
    assert data.X.shape == (len(plain), 7, 2) and data.unlabelled == plain.unlabelled > 0
    assert np.isfinite(late.X[0]).all() and np.isnan(data.X[0, 0]).all()


@pytest.mark.parametrize("every", [EveryTrade(), VolumeBars(2)], ids=str)
@pytest.mark.parametrize("start", [FIRST, MIDNIGHT])
def test_a_history_of_trades_stops_at_lost_ones(market, every, start):
    options = {"every": every, "instruments": ONE}
    steps = market.store.training_set(FEATURES, LABELS, keep_unlabelled=True, **options)
    runs = steps.frame.with_columns(late=pl.col("ts") > from_micros(HOLE[1])).partition_by("late")
    windows = np.concatenate([padded_windows(run, steps.feature_names, 5) for run in runs])
    found = market.store.training_set(FEATURES, LABELS, history=5, start=from_micros(start), **options)
    assert_array_equal(found.X, windows[~np.isnan(steps.y) & (np.array(stamps(steps.frame)) >= start)])


def test_a_history_of_requests_is_the_earlier_ones_with_their_own_columns(market):
    asked, features = (
        shuffled_requests().with_row_index(),
        ["book_state:mid", "inventory", "book_state:rel_spread"],
    )
    found = market.store.training_set(features, LABELS, requests=asked, history=3)
    assert found.feature_names == ["mid", "inventory", "rel_spread"] and found.unlabelled
    assert found.manifest.features == ["book_state@1:mid", "requests:inventory", "book_state@1:rel_spread"]
    expected = np.empty((asked.height, 3, 3))
    for steps in market.store.get_features(asked.sort("ts"), features[::2]).partition_by("symbol"):
        expected[steps["index"]] = padded_windows(steps, found.feature_names, 3)
    assert_array_equal(found.X, expected[found.frame["index"]])
    flat = market.store.training_set(features, LABELS, requests=asked)
    assert_array_equal(flat.X, found.X[:, -1])
    other = market.store.training_set(features, LABELS, requests=asked.with_columns(inventory=0))
    assert other.manifest.digest != flat.manifest.digest


@pytest.mark.parametrize("source", ["grid", "bars", "requests"])
def test_batches_make_up_the_whole(market, source):
    options = {
        "grid": {"every": "1500ms"},
        "bars": {"every": VolumeBars(3)},
        "requests": {"requests": shuffled_requests().sort("ts")},
    }[source]
    whole = market.store.training_set(FEATURES, LABELS, history=9, **options)
    parts = list(market.store.iter_training_set(FEATURES, LABELS, history=9, batch_rows=90, **options))
    assert len(parts) > 2 and max(map(len, parts)) <= 90
    assert_frame_equal(pl.concat(part.frame for part in parts), whole.frame, check_exact=True)
    assert_array_equal(np.concatenate([part.X for part in parts]), whole.X)


def test_rows_are_views_on_one_array(market, data):
    assert np.shares_memory(data.X[10], data.X[12]) and data.X.nbytes < 1.1 * data.X[:, -1].nbytes
    span = {"start": from_micros(MIDNIGHT + 60 * SECOND), "end": from_micros(MIDNIGHT + 90 * SECOND)}
    run = market.store.training_set(FEATURES, LABELS, every="1s", instruments=ONE, history=50, **span)
    assert np.shares_memory(np.asarray(run.X), run.X.steps) and not run.X[0].flags.writeable

    def peak(history):
        tracemalloc.start()
        X = market.store.training_set(["book_state"], LABELS, every="50ms", history=history).X
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert X.shape[1] == history
        return most

    assert peak(100) < 1.3 * peak(1)


def test_it_is_indexed_as_an_array_is(data):
    whole, index = np.array(list(data.X)), np.s_
    keys = [3, -1, index[5:40], index[::2], index[::-1], index[:0], [4, 1, 4], data.y > 0, index[..., 0], ()]
    keys += [
        index[:, -1],
        index[:, 2:, 1],
        index[7, 2, 0],
        index[:9, :, [1, 0]],
        index[[1, 2], [3, 4]],
        index[2:3],
    ]
    for key in keys:
        assert_array_equal(data.X[key], whole[key], strict=True)
    assert_array_equal(data.X.reshape(len(data), -1), whole.reshape(len(data), -1))
    assert_array_equal(data.X * 2, whole * 2)
    assert_array_equal(np.asarray(data.X, np.float32), whole.astype(np.float32), strict=True)
    assert_array_equal(pickle.loads(pickle.dumps(data.X)), whole)


def test_a_copy_larger_than_memory_is_refused():
    rows = 2_000_000
    steps = np.broadcast_to(0.0, (rows + 100_000, 1_000))
    huge = Sequences(steps, np.arange(len(steps)), np.arange(rows), 100_000)
    assert huge[:].shape == huge.shape
    for copy in (lambda: huge[np.arange(rows)], lambda: np.array(huge)):
        with pytest.raises(DepthstoreError, match="batches"):
            copy()


def test_filters_and_minibatches_keep_each_rows_history(data):
    rising = data.filter(pl.col("return_1s") > 0)
    assert_array_equal(rising.X, data.X[data.y > 0])
    ((train, _),) = data.chronological()
    in_order, shuffled = (list(data.batches(500, train, seed=seed)) for seed in (None, 1))
    assert_array_equal(np.concatenate([X for X, _ in in_order]), data.X[train])

    def pairs(batches):
        return [(row.tobytes(), label) for X, y in batches for row, label in zip(X, y, strict=True)]

    assert pairs(shuffled) != pairs(in_order) and sorted(pairs(shuffled)) == sorted(pairs(in_order))


def test_k_fold_trains_on_no_row_whose_history_shows_the_test(data):
    times, known_at = (np.array(stamps(data.frame, name)) for name in ("ts", "label_available_at"))
    train, test = list(data.purged_k_fold(4, embargo="2s"))[2]
    earlier, later = train[times[train] < times[test].min()], train[times[train] > times[test].max()]
    assert 2 * SECOND <= times[test].min() - known_at[earlier].max() < 3 * SECOND
    assert 2 * SECOND <= times[later].min() - 6 * STEP - known_at[test].max() < 2 * SECOND + STEP


def test_a_history_is_saved(market, data):
    some = data.filter(pl.col("return_1s") != 0)
    for _ in range(2):
        some.save("sequences")
    again = market.store.load_training_set("sequences")
    assert_frame_equal(again.frame, some.frame, check_exact=True)
    assert_array_equal(again.X, some.X)
    assert (again.manifest.history, again.manifest.sampling) == (7, "Grid(300ms)")
    shorter = market.store.training_set(FEATURES, LABELS, every="300ms", history=6)
    with pytest.raises(DepthstoreError, match="Another training set"):
        shorter.filter(pl.col("return_1s") != 0).save("sequences")


def test_a_set_with_no_rows_has_its_shape(market):
    empty = market.store.training_set(FEATURES, LABELS, requests=requests_at([LAST + 60 * SECOND]), history=4)
    assert np.asarray(empty.X).shape == (0, 4, 2) and empty.unlabelled == 1


def test_bad_histories_and_columns_are_refused(market):
    asked = shuffled_requests()
    for features, history, problem in [
        (FEATURES, 0, "history must be a whole number"),
        (FEATURES, "1m", "history must be a whole number"),
        (["note"], 2, "note is of type String"),
        (["requests:position"], None, "not a column of the requests"),
    ]:
        with pytest.raises(DepthstoreError, match=problem):
            market.store.training_set(features, LABELS, requests=asked, history=history)
    with pytest.raises(DepthstoreError, match="must be in time order"):
        list(market.store.iter_training_set(FEATURES, LABELS, requests=asked, history=2, batch_rows=50))
