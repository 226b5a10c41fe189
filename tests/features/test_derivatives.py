"""Funding, open interest and liquidations, from vendor files to `get_features`, against plain references."""

import math
import random
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from depthstore import FeatureStore
from depthstore.ingest.frames import ingest_series
from depthstore.lake import Lake
from tests.feature_store.lakes import build_views
from tests.ingest.readers.samples import lines, written
from tests.streams import load

START = datetime(2025, 1, 30, 20, tzinfo=UTC)
T0, HOUR = int(START.timestamp()), 3600
TARDIS = "exchange,symbol,timestamp,local_timestamp"
INSTRUMENT = {"venue": "binance-usdm", "symbol": "ABCUSDT"}


def read(lake, view, seconds):
    """The view's features at so many seconds after `START`."""
    requests = pl.DataFrame({**INSTRUMENT, "ts": [START + timedelta(seconds=each) for each in seconds]})
    return FeatureStore(lake.address).get_features(requests, [view]).drop(requests.columns).rows()


def tardis(second):
    """A row that is received 20 ms after it happened."""
    micros = round((T0 + second) * 10**6)
    return f"binance-futures,ABCUSDT,{micros},{micros + 20_000}"


def approximately(rows):
    return [tuple(each and pytest.approx(each, rel=1e-9, abs=1e-12) for each in row) for row in rows]


def test_funding(lake, tmp_path):
    rng = random.Random(0)
    # Settlements at 16:00, 00:00 and 04:00, and then the one of 08:00 is missing. The ticker fails from 22:00 to 23:00.
    settlements = [(-4 * HOUR, 8, 1e-4), (4 * HOUR, 4, -2e-4), (8 * HOUR, 4, 3e-4)]
    seconds = [each + rng.random() for each in range(0, 5 * HOUR, 10) if not 2 * HOUR <= each < 3 * HOUR]
    ticks = [
        (at, (at // (4 * HOUR) + 1) * 4 * HOUR, rng.gauss(0, 1e-4), rng.uniform(99, 101)) for at in seconds
    ]
    header = "funding_timestamp,funding_rate,predicted_funding_rate,open_interest,index_price,mark_price"
    ticker = (f"{tardis(at)},{int(T0 + due) * 10**6},{rate},,,100,{mark}" for at, due, rate, mark in ticks)
    rates = (f"{(T0 + at) * 1000 + 4},{hours},{rate}" for at, hours, rate in settlements)
    load(
        lake,
        written(tmp_path, lines(f"{TARDIS},{header}", *ticker)),
        written(
            tmp_path,
            lines("calc_time,funding_interval_hours,last_funding_rate", *rates),
            "ABCUSDT-fundingRate-2025-01.csv",
        ),
    )
    build_views(lake, "funding")

    def plain(now):
        settled = rate = due = premium = None
        for at, hours, value in settlements:
            if at + 0.005 <= now:
                settled, due = (value, at + hours * HOUR) if now <= at + hours * HOUR + 60 else (None, None)
        known = [each for each in ticks if each[0] + 0.021 <= now]
        if known and now - known[-1][0] - 0.021 <= 60:
            premium = known[-1][3] / 100 - 1
            if known[-1][1] > now:
                _, due, rate, _ = known[-1]
        return settled, rate, due - now if due is not None and due > now else None, premium

    minutes = range(-5 * HOUR, 14 * HOUR, 60)
    assert read(lake, "funding", minutes) == approximately(map(plain, minutes))
    before, unknown, after = read(lake, "funding", [4 * HOUR - 1.5, 4 * HOUR + 0.004, 4 * HOUR + 0.005])
    assert (before[0], before[2]) == (1e-4, 1.5)
    assert unknown[:3] == (1e-4, None, None)
    assert (after[0], after[2]) == (-2e-4, pytest.approx(4 * HOUR - 0.005))


def test_with_no_stated_interval_the_countdown_goes_by_the_last_one(lake):
    rates = pl.DataFrame({"ts": [START, START + timedelta(hours=2)], "settled_rate": [0.1, 0.2]})
    ingest_series(lake.address, "funding", rates, delay="0s", **INSTRUMENT)
    build_views(lake, "funding")
    assert read(lake, "funding", [HOUR, 3 * HOUR, 5 * HOUR]) == [
        (0.1, None, None, None),
        (0.2, None, HOUR, None),
        (None, None, None, None),
    ]


def test_open_interest_from_metrics_with_a_hole(lake, tmp_path):
    rng = random.Random(1)
    figures = {at: rng.uniform(50, 60) for at in range(0, 7 * HOUR, 300) if not 9_000 <= at < 10_800}
    rows = (
        f"{START + timedelta(seconds=at):%Y-%m-%d %H:%M:%S},ABCUSDT,{size},1" for at, size in figures.items()
    )
    load(
        lake, written(tmp_path, lines("create_time,symbol,sum_open_interest,sum_open_interest_value", *rows))
    )
    build_views(lake, "open_interest")

    def latest(now):
        """A figure is known just after five minutes. It is good for two steps, or for a minute if it is the first."""
        at = max((each for each in figures if each + 300 < now), default=None)
        return at if at is not None and now - at - 300 <= (600 if at else 60) else None

    def plain(now):
        row = [figures.get(at := latest(now))]
        for width in (300, HOUR):
            then = latest(now - width)
            whole = all(latest(each) is not None for each in range(now - width, now + 1, 60))
            if whole and abs(at - then - width) <= width / 2:
                row += [figures[at] - figures[then], math.log(figures[at] / figures[then])]
            else:
                row += [None, None]
        return tuple(row)

    minutes = range(0, 8 * HOUR, 60)
    expected = list(map(plain, minutes))
    assert read(lake, "open_interest", minutes) == approximately(expected)
    assert sum(row[3] is not None for row in expected) > 200


@pytest.fixture(scope="module")
def liquidations(tmp_path_factory):
    """One about every 40 s for five hours, then none for two."""
    folder, rng = tmp_path_factory.mktemp("liquidations"), random.Random(2)
    times = sorted(rng.uniform(0, 5 * HOUR) for _ in range(450))
    orders = [
        (at, rng.choice(["buy", "sell"]), rng.uniform(9, 11), rng.randint(1, 99)) for at in (*times, 7 * HOUR)
    ]
    lakes = []
    for name, some in (("whole", orders), ("cut", [each for each in orders if each[0] < 4 * HOUR])):
        rows = (f"{tardis(at)},,{side},{price},{size}" for at, side, price, size in some)
        lakes.append(Lake.create(folder / name))
        load(
            lakes[-1],
            written(folder, lines(f"{TARDIS},id,side,price,amount", *rows), f"{name}_liquidations.csv"),
        )
        build_views(lakes[-1], "liquidation_flow")
    return orders, *lakes


def test_liquidation_flow_is_zero_when_quiet_and_null_when_lost(liquidations):
    orders, lake, _ = liquidations

    def plain(now):
        inside = [each[1:] for each in orders if now - 60 <= each[0] + 0.021 < now]
        longs, shorts = (sum(size for side, _, size in inside if side == each) for each in ("sell", "buy"))
        return len(inside), longs, shorts, shorts - longs, sum(price * size for _, price, size in inside)

    minutes = range(600, 5 * HOUR + 300, 60)
    expected = list(map(plain, minutes))
    assert read(lake, "liquidation_flow", minutes) == approximately(expected)
    assert (0, 0, 0, 0, 0) in expected
    assert read(lake, "liquidation_flow", [-60, 5.5 * HOUR, 7 * HOUR + 60]) == [(None,) * 5] * 3


def test_a_later_liquidation_changes_no_earlier_answer(liquidations):
    _, whole, cut = liquidations
    minutes = range(0, 4 * HOUR + 1, 60)
    assert read(cut, "liquidation_flow", minutes) == read(whole, "liquidation_flow", minutes)
