"""`basis`, `level_flow`, `ewm` and `zscore` against plain loops over synthetic vendor files."""

import math
import random
import statistics
from collections import Counter

import numpy as np
import polars as pl
import pytest

from depthstore import FeatureStore
from depthstore.times import MINUTE, midnight
from tests.feature_store.lakes import DATES, SYMBOL, build_views, minute_file, requests, take
from tests.feature_store.test_book_updates import plain_changes, top_of_a_deeper_book
from tests.minute_lake import with_settings
from tests.streams import MIDNIGHT, PlainBook, write


def stored(lake, name):
    rows = FeatureStore(lake.address).sql(f"from features.{name} order by available_at")
    return {
        row["available_at"]: row
        for row in rows.with_columns(pl.col("available_at").dt.epoch("us")).to_dicts()
    }


def test_basis(lake, tmp_path):
    spot = tmp_path / "spot.parquet"
    rows = pl.read_parquet(minute_file(lake, DATES[0], shift=-30)).filter(
        ~pl.int_range(1440).is_between(600, 659)
    )
    rows.with_columns(pl.col("timestamp") + MINUTE // 3).write_parquet(spot)
    take(take(lake, spot, venue="bybit-spot"), minute_file(lake, DATES[0]))
    assert {day.venue for day in build_views(lake, "basis")["basis@1"]} == {"bybit-linear"}
    asked = requests("01-30T01:00:10", "01-30T01:00:30", "01-30T10:05", "01-30T10:30", "01-30T11:00:30")
    mids = [(300_060, 300_029), (300_060, 300_030), None, None, (300_660, 300_630)]
    found = FeatureStore(lake.address).get_features(asked, ["basis"])["basis_bps"].to_list()
    assert found == pytest.approx([each and (each[0] / each[1] - 1) * 1e4 for each in mids])


def test_level_flow(lake, tmp_path):
    rng, start = random.Random(1), MIDNIGHT - 14_970
    messages, _ = top_of_a_deeper_book(300, 8, start)
    times = sorted(start - 3_000 + rng.randrange(36_000) for _ in range(400))
    trades = [
        (ms, sign, 199.5 + sign * (rng.randrange(12) + 0.5), 0.25)
        for ms in times
        for sign in [rng.choice([-1, 1])]
    ]
    frame = pl.DataFrame(trades, ["timestamp", "side", "price", "size"], orient="row")
    frame.with_columns(side=pl.col("side").replace_strict({1: "buy", -1: "sell"})).write_parquet(
        tmp_path / "t.parquet"
    )
    lake = with_settings(lake, '[features]\ninclude = ["level_flow"]\n')
    take(take(lake, write(tmp_path / "a.jsonl", messages)), tmp_path / "t.parquet", symbol=SYMBOL)
    build_views(lake, "level_flow")

    sums, book, changes, since = Counter(), PlainBook(), iter(plain_changes(messages, 8)), math.inf
    for message in messages:
        end, data = (message["ts"] + 1) // 1000 + 1, message["data"]
        for k in (1, 5):
            for ms, sign, price, size in trades:
                if since < ms <= message["cts"]:
                    limit = sorted(book.asks)[k - 1] if sign > 0 else sorted(book.bids)[-k]
                    sums[end, "ask" if sign > 0 else "bid", "traded", k] += size * (
                        sign * price <= sign * limit
                    )
        for _ in data["b"] + data["a"]:
            side, _, size, previous, level, at_edge = next(changes)
            for k in (1, 5) if previous is not None and not at_edge else ():
                sums[end, side, "added" if size > previous else "removed", k] += abs(size - previous) * (
                    level <= k
                )
        book.apply(data["b"], data["a"])
        since = message["cts"]

    first, *rows = stored(lake, "level_flow").items()
    assert first[1]["bid_added_5"] is None
    for time, row in rows[:28]:
        for side, k in ((side, k) for side in ("bid", "ask") for k in (1, 5)):
            flows = {name: sums[time // 10**6, side, name, k] for name in ("added", "removed", "traded")}
            flows["cancelled"] = max(flows["removed"] - flows["traded"], 0)
            assert {name: row[f"{side}_{name}_{k}"] for name in flows} == flows
    assert len(rows) >= 29 and all(sum(row[f"ask_{name}_1"] for _, row in rows[:28]) for name in flows)


def test_ewm_and_zscore(lake, tmp_path):
    rng, minutes = np.random.default_rng(0), np.delete(np.arange(-700, 900), range(1_400, 1_410))
    mids, half_spreads = (
        1_000 + rng.normal(0, 1, len(minutes)).cumsum(),
        rng.integers(1, 5, len(minutes)) / 100,
    )
    columns = {"timestamp": midnight(DATES[1]) + minutes * MINUTE + rng.integers(0, 10**6, len(minutes))}
    columns |= {
        "bid_price_1": mids - half_spreads,
        "ask_price_1": mids + half_spreads,
        "bid_size_1": 1.0,
        "ask_size_1": 1.0,
    }
    pl.DataFrame(columns).write_parquet(tmp_path / "top.parquet")
    build_views(take(lake, tmp_path / "top.parquet", symbol=SYMBOL), "ewm", "zscore")
    ewm, zscore = stored(lake, "ewm"), stored(lake, "zscore")

    def history(row, count):
        """Of the bars up to a row, newest first."""
        rows = range(row, row - count, -1)
        returns, spreads = (
            [math.log(mids[i] / mids[i - 1]) for i in rows],
            [2 * half_spreads[i] / mids[i] for i in rows],
        )
        return {"price": [mids[i] for i in rows], "return": returns, "spread": spreads}

    for row in [*range(620, 1_400, 37), 700, 1_420, 1_470, 1_589]:
        end, unbroken = midnight(DATES[1]) + (minutes[row] + 1) * MINUTE, row if row < 1_400 else row - 1_400
        for name, half_life in {"5m": 5, "15m": 15, "1h": 60}.items():
            past, weights = (
                history(row, 10 * half_life),
                [0.5 ** (k / half_life) for k in range(10 * half_life)],
            )
            means = [
                statistics.fmean(each, weights)
                for each in (past["return"], np.square(past["return"]), past["spread"])
            ]
            expected = [means[0], math.sqrt(means[1]), means[2]] if unbroken > 10 * half_life else [None] * 3
            assert [ewm[end][f"ewm_{what}_{name}"] for what in ("return", "vol", "spread")] == pytest.approx(
                expected
            )
        for name, (now, *before) in history(row, 61).items():
            expected = (now - statistics.mean(before)) / statistics.stdev(before) if unbroken > 61 else None
            assert zscore[end][f"{name}_z"] == pytest.approx(expected)
