"""Each built-in feature against a plain loop, on a real Binance recording that crosses midnight."""

import bisect
import math
import statistics
from collections import defaultdict
from itertools import accumulate, pairwise

import numpy as np
import polars as pl
import pytest

from depthstore import FeatureStore
from depthstore.lake import Lake
from depthstore.times import DAY, MINUTE, SECOND
from tests.feature_store.lakes import build_views, take
from tests.minute_lake import with_settings

WIDTHS = {"1s": SECOND, "1m": MINUTE}


def built(real, folder, settings=""):
    """Gives a function from a table's name to its rows."""
    lake = with_settings(Lake.create(folder / "lake"), settings)
    take(
        lake,
        *real.glob("binance/spot_btcusdt_*"),
        *real.rglob("fxstreet_2023.csv"),
        venue=None,
        tz="UTC",
        date_order="mdy",
    )
    assert set(build_views(lake, audit=True).values()) == {None}

    def rows(name):
        frame = FeatureStore(lake.address).sql(f"from {name} order by date, available_at, sequence")
        return frame.with_columns(pl.col(pl.Datetime("us", "*")).dt.epoch("us")).to_dicts()

    return rows


@pytest.fixture(scope="module")
def table(real, tmp_path_factory):
    """With unproven levels too, so that each formula is tried on the whole recording."""
    return built(real, tmp_path_factory.mktemp("real"), "[features]\naccept_unproven_levels = true\n")


@pytest.fixture(scope="module")
def by_default(real, tmp_path_factory):
    return built(real, tmp_path_factory.mktemp("proven"))


@pytest.fixture(scope="module")
def books(table):
    rows = table("books")
    for row in rows:
        for side in ("bid", "ask"):
            row[side] = [(row[f"{side}_price_{k}"], row[f"{side}_size_{k}"]) for k in range(1, 21)]
        row["mid"] = (row["bid_price_1"] + row["ask_price_1"]) / 2
    return rows


@pytest.fixture(scope="module")
def last_line_at(table, books):
    return max(rows[-1]["available_at"] for rows in (books, table("trades"), table("series.quotes")))


def agree(rows, expected):
    assert len(rows) == len(expected) > 0
    for name in expected[0]:
        found, wanted = (np.array([row[name] for row in each], float) for each in (rows, expected))
        np.testing.assert_allclose(
            found, wanted, 1e-6, 1e-8 * np.nanmax(np.abs(wanted), initial=0), err_msg=name
        )


def size(levels):
    return sum(each for _, each in levels)


def imbalance(book, k):
    return (size(book["bid"][:k]) - size(book["ask"][:k])) / size(book["bid"][:k] + book["ask"][:k])


def windows(rows, width):
    groups = defaultdict(list)
    for row in rows:
        groups[(row["available_at"] // width + 1) * width].append(row)
    return groups


def test_book_state(table, books):
    def plain(before, book):
        mids = [
            [(each["bid"][k][0] + each["ask"][k][0]) / 2 for k in range(3)] for each in (before or book, book)
        ]
        return {f"imbalance_{k}": imbalance(book, k) for k in (1, 5, 20)} | {
            "available_at": book["available_at"],
            "mid": book["mid"],
            "rel_spread": (book["ask"][0][0] - book["bid"][0][0]) / book["mid"],
            "depth_20": size(book["bid"] + book["ask"]),
            "weighted_mid_change": before
            and sum((mids[1][k] - mids[0][k]) / (k + 1) for k in range(3)) * 6 / 11,
            "proven_levels": book["proven_levels"],
        }

    agree(table("features.book_state"), [plain(*pair) for pair in pairwise([None, *books])])


def test_book_shape(table, books):
    def cost(levels, notional, mid):
        left, coins = notional, 0
        for price, offered in levels:
            coins, left = coins + min(offered, left / price), left - min(offered * price, left)
        return None if left else abs(notional / coins / mid - 1) * 1e4

    def plain(book):
        (bid, bid_size), (ask, ask_size) = book["bid"][0], book["ask"][0]
        row = {"spread": ask - bid, "weighted_mid": (bid * ask_size + ask * bid_size) / (bid_size + ask_size)}
        for side, taker in (("bid", "sell"), ("ask", "buy")):
            levels, away = book[side], [abs(price / book["mid"] - 1) * 1e4 for price, _ in book[side]]
            row |= {f"{side}_depth_{k}": size(levels[:k]) for k in (1, 5, 10, 20)}
            totals = list(accumulate(each for _, each in levels))
            row[f"{side}_slope"] = statistics.linear_regression(away, totals, proportional=True).slope
            for band in (1, 5, 25):
                row[f"{side}_depth_{band}bp"] = (
                    size(levels[: bisect.bisect(away, band)]) if away[-1] >= band else None
                )
            for name, notional in {"10k": 1e4, "100k": 1e5, "1m": 1e6}.items():
                row[f"{taker}_cost_{name}"] = cost(levels, notional, book["mid"])
        return row | {"imbalance_10": imbalance(book, 10)}

    agree(table("features.book_shape")[::7], [plain(book) for book in books[::7]])


def test_book_flow(table, books):
    def flow(old, new, k):
        (b0, q0), (b1, q1), (a0, r0), (a1, r1) = old["bid"][k], new["bid"][k], old["ask"][k], new["ask"][k]
        return (b1 >= b0) * q1 - (b1 <= b0) * q0 - (a1 <= a0) * r1 + (a1 >= a0) * r0

    steps = windows(
        [{"available_at": new["available_at"], "pair": (old, new)} for old, new in pairwise(books)], SECOND
    )
    # The first second is partial. The last six follow the recording's last line, and hold the last book's 5 s.
    first, *rows = table("features.book_flow")
    rows, unfinished = rows[:-6], rows[-6:]
    assert unfinished[-1]["ts"] == (books[-1]["available_at"] // SECOND + 6) * SECOND
    assert {row["ofi_1"] for row in (first, *unfinished)} == {None} and len(rows) >= len(steps) - 2
    agree(
        rows,
        [
            {f"ofi_{k + 1}": sum(flow(*each["pair"], k) for each in steps[row["ts"]]) for k in range(5)}
            for row in rows
        ],
    )


@pytest.mark.parametrize("cadence", WIDTHS)
def test_bars(table, books, cadence):
    expected, close = [], None
    for end, group in windows(books, WIDTHS[cadence]).items():
        mids = [book["mid"] for book in group]
        squares = [math.log(b / a) ** 2 for a, b in pairwise([close, *mids]) if a]
        prices = {"open": mids[0], "high": max(mids), "low": min(mids), "close": mids[-1]}
        spread = statistics.fmean((book["ask_price_1"] - book["bid_price_1"]) / book["mid"] for book in group)
        moves = {
            "log_return": close and math.log(mids[-1] / close),
            "realised_vol": sum(squares) ** 0.5 if squares else None,
        }
        expected.append(
            {"available_at": end, "book_count": len(mids), "mean_rel_spread": spread} | prices | moves
        )
        close = mids[-1]
    # The first bar is partial, and so is the last.
    for row in expected:
        end = row["available_at"]
        if end - WIDTHS[cadence] < books[0]["available_at"] or end > books[-1]["available_at"]:
            row |= dict.fromkeys(row) | {"available_at": end}
    expected[1]["log_return"] = None
    agree(table(f"features.bars_{cadence}"), expected)


def test_volatility(table):
    returns = [row["log_return"] for row in table("features.bars_1m")]
    recent = (returns[max(0, i - 4) : i + 1] for i in range(len(returns)))
    agree(
        table("features.volatility"),
        [
            {"realised_vol_5m": math.hypot(*each) if len(each) == 5 and None not in each else None}
            for each in recent
        ],
    )


@pytest.mark.parametrize(("view", "cadence"), [("trade_flow", "1m"), ("trade_flow_1s", "1s")])
def test_trade_flow(table, last_line_at, view, cadence):
    def plain(trades):
        signs = [1 if each["side"] == "buy" else -1 for each in trades]
        volume, turnover = (
            sum(each["size"] for each in trades),
            sum(each["size"] * each["price"] for each in trades),
        )
        signed = sum(sign * each["size"] for sign, each in zip(signs, trades, strict=True))
        return {
            "trade_count": len(trades),
            "volume": volume,
            "signed_volume": signed,
            "turnover": turnover,
        } | {
            "volume_imbalance": signed / volume if trades else None,
            "count_imbalance": statistics.fmean(signs) if trades else None,
            "vwap": turnover / volume if trades else None,
            "last_price": trades[-1]["price"] if trades else None,
            "trade_return": math.log(trades[-1]["price"] / trades[0]["price"]) if trades else None,
        }

    groups, (first, *rows) = windows(table("trades"), WIDTHS[cadence]), table(f"features.{view}")
    unfinished = [row for row in rows if row["ts"] > last_line_at]
    rows = rows[: -len(unfinished)]
    assert first["covered"] < 1 and all(
        row[name] is None for row in (first, *unfinished) for name in plain([])
    )
    partial = sum(len(groups[row["available_at"]]) for row in (first, *unfinished))
    assert sum(row["trade_count"] for row in rows) + partial == 19_904
    agree(rows, [plain(groups[row["available_at"]]) for row in rows])


def test_price_impact(table, lake, tmp_path):
    """The recording is shorter than the 31 minutes that it needs, so its trades are also played 4 times as slowly."""
    assert {row["amihud"] for row in table("features.price_impact")} == {None}
    trades = pl.DataFrame(table("trades"), infer_schema_length=None)
    slowed = 4 * pl.col("ts") - 3 * trades["ts"][0]
    trades.select("side", "price", "size", timestamp=slowed).write_parquet(tmp_path / "slow.parquet")
    take(lake, tmp_path / "slow.parquet", symbol="BTCUSDT")
    build_views(lake, "price_impact")
    bars, rows = (
        FeatureStore(lake.address).sql(f"from features.{name} order by ts").to_dicts()
        for name in ("trade_flow", "price_impact")
    )

    def plain(bars):
        if len(bars) < 31 or any(bar["covered"] < 1 for bar in bars):
            return dict.fromkeys(["kyle_lambda", "amihud", "roll_spread"])
        r = [math.log(b["last_price"] / a["last_price"]) for a, b in pairwise(bars)]
        return {
            "kyle_lambda": statistics.linear_regression([bar["signed_volume"] for bar in bars[1:]], r).slope,
            "amihud": statistics.fmean(
                abs(each) / bar["turnover"] for each, bar in zip(r, bars[1:], strict=True)
            ),
            "roll_spread": 2 * math.sqrt(max(0, -statistics.covariance(r[1:], r[:-1]))),
        }

    assert sum(row["amihud"] is not None for row in rows) >= 10
    agree(rows, [plain(bars[max(0, i - 30) : i + 1]) for i in range(len(bars))])


def test_vpin(table):
    def plain(time):
        buckets, net, room = [], 0, 1e5
        for trade in (each for each in trades if time // DAY * DAY <= each["available_at"] < time):
            left, sign = trade["price"] * trade["size"], 1 if trade["side"] == "buy" else -1
            while left >= room:
                buckets.append(abs(net + sign * room))
                left, net, room = left - room, 0, 1e5
            net, room = net + sign * left, room - left
        return {"vpin_100k": statistics.fmean(buckets[-50:]) / 1e5 if len(buckets) >= 50 else None}

    trades, rows = table("trades"), table("features.vpin")
    assert any(row["vpin_100k"] for row in rows)
    agree(rows, [plain(row["available_at"]) for row in rows])


def test_smoothed_mid(table, books, last_line_at):
    rows, available, expected, mids = (
        [row for row in table("features.smoothed_mid") if row["ts"] <= last_line_at],
        [book["available_at"] for book in books],
        [],
        [],
    )
    for row in rows:
        mids = [] if row["ts"] % DAY == 0 else mids
        mids.append(books[bisect.bisect(available, row["ts"]) - 1]["mid"])
        if len(mids) == 1:
            estimate, variance = mids[0], 1.0
        else:
            gain = (variance + 0.25) / (variance + 1.25)
            estimate, variance = estimate + gain * (mids[-1] - estimate), (1 - gain) * (variance + 0.25)
        fit = (
            np.polyval(np.polyfit(np.arange(-20, 1), mids[-21:], 3), [-10, 0])
            if len(mids) > 20
            else [np.nan] * 2
        )
        expected.append([estimate, *fit])
    found = [[row[f"mid_{name}"] for name in ("kalman", "savgol_lagged", "savgol_edge")] for row in rows]
    np.testing.assert_allclose(np.array(found, float), expected, 1e-11)


@pytest.mark.parametrize(
    ("horizon", "ahead"), [("1s", SECOND), ("10s", 10 * SECOND), ("1m", MINUTE), ("5m", 5 * MINUTE)]
)
def test_labels(table, books, horizon, ahead):
    def publication(t):
        """The stream's interval is 100 ms, so a wait that long in a step well over it skipped one."""
        i = bisect.bisect_left(times, t)
        skipped = times[i] - t >= 100_000 and times[i] - times[i - 1] >= 150_000
        return (books[i - 1], t) if skipped else (books[bisect.bisect(times, times[i]) - 1], times[i])

    def plain(t):
        now, start = publication(t)
        later, _ = publication(start + ahead)
        starts.append(start)
        return {
            f"return_{horizon}": later["mid"] / now["mid"] - 1,
            f"buy_markout_{horizon}": (later["mid"] - now["ask_price_1"]) / now["mid"] * 1e4,
            f"sell_markout_{horizon}": (now["bid_price_1"] - later["mid"]) / now["mid"] * 1e4,
        }

    times, rows, starts = [book["ts"] for book in books], table(f"labels.forward_{horizon}"), []
    assert all(row["ts"] + ahead <= min(times[-1], row["available_at"]) for row in rows)
    agree(rows, [plain(row["ts"]) for row in rows])
    assert [row["label_start_at"] for row in rows] == starts


@pytest.mark.parametrize(
    ("view", "name", "levels", "reads"),
    [
        ("book_state", "mid", 1, 1),
        ("book_state", "imbalance_5", 5, 1),
        ("book_state", "depth_20", 20, 1),
        ("book_state", "weighted_mid_change", 3, 2),
        ("book_shape", "spread", 1, 1),
        ("book_shape", "ask_depth_10", 10, 1),
        ("book_shape", "bid_slope", 20, 1),
    ],
)
def test_a_feature_is_null_unless_its_levels_are_proven(table, by_default, books, view, name, levels, reads):
    """`reads` counts the books that one row is made from."""
    proven = [book["proven_levels"] >= levels for book in books]
    assert [row[name] for row in by_default(f"features.{view}")] == [
        row[name] if all(proven[max(0, i + 1 - reads) : i + 1]) else None
        for i, row in enumerate(table(f"features.{view}"))
    ]


@pytest.mark.parametrize(
    ("view", "name", "levels", "width"),
    [
        ("book_flow", "ofi_1", 1, SECOND),
        ("book_flow", "ofi_5", 5, SECOND),
        ("bars_1s", "close", 1, SECOND),
        ("bars_1m", "realised_vol", 1, MINUTE),
    ],
)
def test_a_window_is_null_if_a_step_in_it_is_unproven(table, by_default, books, view, name, levels, width):
    steps = [new for old, new in pairwise(books) if min(old["proven_levels"], new["proven_levels"]) < levels]
    unproven = windows(steps, width)
    assert [row[name] for row in by_default(f"features.{view}")] == [
        None if row["available_at"] in unproven else row[name] for row in table(f"features.{view}")
    ]
