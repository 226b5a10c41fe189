from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.signal import savgol_coeffs

from depthstore.market.schemas import level_columns
from depthstore.models.direction.inputs import BookGrid, Filter, Scaler, input_reach, input_rows
from depthstore.models.direction.sampling import STEP
from depthstore.models.direction.settings import Design
from depthstore.models.direction.smoothing import KALMAN_WINDOW, Variances, fit_variances, kernel
from tests.models.direction.markets import WALK

HONEST = ["raw", "kalman", "savgol_lagged", "savgol_edge"]
VARIANCES = Filter(Variances(0.25, 1), Variances(2, 1))


def grid(books, depth=5):
    counts = dict.fromkeys(["bid_levels", "ask_levels", "proven_levels"], depth)
    sums = {
        k: [pl.sum_horizontal(f"{side}_size_{n + 1}" for n in range(k)) for side in ("bid", "ask")]
        for k in (1, 5)
    }
    state = {f"imbalance_{k}": (bid - ask) / (bid + ask) for k, (bid, ask) in sums.items()}
    books = books.with_columns(**counts, **state, mid=(pl.col("bid_price_1") + pl.col("ask_price_1")) / 2)
    return BookGrid.of(np.arange(books.height) * STEP, books, depth)


def plain_smooth(series, step, smoother, variances):
    if smoother == "kalman":
        estimate, variance = series[step - KALMAN_WINDOW + 1], variances.r
        for value in series[step - KALMAN_WINDOW + 2 : step + 1]:
            gain = (variance + variances.q) / (variance + variances.q + variances.r)
            estimate, variance = estimate + gain * (value - estimate), (1 - gain) * (variance + variances.q)
        return estimate
    if smoother == "raw":
        return series[step]
    end = step + 1 + (10 if smoother == "savgol_centered" else 0)
    weights = savgol_coeffs(21, 3, pos=20 if smoother == "savgol_edge" else 10, use="dot")
    return series[step] + weights @ (series[end - 21 : end] - series[step])


@pytest.fixture(scope="module")
def books():
    return replace(WALK, length="20s").true_books(5)


def test_the_articles_worked_snapshot():
    sizes = [(12, 4), (8, 6), (5, 8), (3, 10), (2, 12)]
    now = np.array([[103_700.0 - 10 * k, bid, 103_710 + 10 * k, ask] for k, (bid, ask) in enumerate(sizes)])
    before = now - np.outer([1.0, 0.4, -0.2, 0, 0], [1, 0, 1, 0])
    books = pl.DataFrame([before.ravel(), now.ravel()], level_columns(5), orient="row")
    row = input_rows(grid(books), np.array([1]), Design("features", "raw", 5, 1))[0, 0]
    assert row * [10.3705, 1, 1, 10.3705] == pytest.approx([-1, 0.5, -1 / 7, 6.8 / 11], rel=1e-6)


def test_the_centred_smoother_sees_the_articles_lifted_prints():
    for ahead, expected in [(1, 103_701.06), (10, 103_699.44), (11, 103_700)]:
        prices = 103_700 + 10.0 * (np.arange(60) == 30 + ahead)
        assert kernel("savgol_centered").smooth(prices)[30] == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("smoother", [*HONEST, "savgol_centered"])
def test_rows_equal_a_plain_reference(books, smoother):
    steps, column = np.array([70, 71, 150]), {name: books[name].to_numpy() for name in books.columns}
    flat, built = (
        input_rows(grid(books), steps, Design(each, smoother, 5, 10), VARIANCES)
        for each in ("book", "features")
    )
    mids = [(column[f"bid_price_{k}"] + column[f"ask_price_{k}"]) / 2 for k in (1, 2, 3)]
    bids, asks = (np.cumsum([column[f"{side}_size_{k + 1}"] for k in range(5)], 0) for side in ("bid", "ask"))
    imbalance = (bids - asks) / (bids + asks)

    def price(series, step, origin):
        return (plain_smooth(series, step, smoother, VARIANCES.prices) / origin - 1) * 1e4

    def size(series, step):
        return plain_smooth(series, step, smoother, VARIANCES.sizes)

    for row, step in enumerate(steps):
        origin = mids[0][step]
        for snapshot, then in enumerate(range(step - 9, step + 1)):
            expected = [
                price(column[name], then, origin) if "price" in name else size(np.cbrt(column[name]), then)
                for name in level_columns(5)
            ]
            assert flat[row, snapshot] == pytest.approx(expected, abs=1e-6)
            changes = [price(mid, then, origin) - price(mid, then - 1, origin) for mid in mids]
            expected = [price(mids[0], then - 1, origin), size(imbalance[0], then), size(imbalance[4], then)]
            assert built[row, snapshot] == pytest.approx(
                [*expected, np.dot([6, 3, 2], changes) / 11], abs=1e-6
            )


@pytest.mark.parametrize("inputs", ["features", "book"])
@pytest.mark.parametrize("smoother", [*HONEST, "savgol_centered"])
def test_only_the_centred_rows_depend_on_books_outside_their_reach(books, inputs, smoother):
    other, first = (
        replace(WALK, length="20s", seed=5).true_books(5),
        100 - input_reach(10, False).back // STEP,
    )
    spliced = pl.concat([other[:first], books[first:101], other[101:]])
    design = Design(inputs, smoother, 5, 10)
    before, after = (input_rows(grid(each), np.array([100]), design, VARIANCES) for each in (books, spliced))
    assert np.array_equal(before, after) == (smoother in HONEST)


def test_a_thin_book_keeps_its_row(books):
    thin = books.with_columns(pl.lit(None, pl.Float64).alias(name) for name in level_columns(5)[-2:])
    row = input_rows(grid(thin), np.array([100]), Design("book", "raw", 5, 1))[0, 0]
    assert (row[-2], row[-1]) == (row[-6], 0)


def test_kalman_variances_are_recovered():
    rng = np.random.default_rng(3)
    windows = rng.normal(0, 1, (20_000, KALMAN_WINDOW + 1)).cumsum(axis=1)
    assert fit_variances(windows + rng.normal(0, 3**0.5, windows.shape)) == pytest.approx((1, 3), rel=0.1)
    q, r = fit_variances(windows)
    assert q == pytest.approx(1, rel=0.05) and r < 0.02


def test_a_column_that_was_constant_in_training_stays_out():
    training = np.array([[[0.1, 1]], [[0.1, 3]]], np.float32)
    assert Scaler.fit(training).standardise(np.array([[[7, 4]]], np.float32)).tolist() == [[[0, 2]]]
