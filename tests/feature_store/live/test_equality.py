"""Live reads at seeded times against the backfill of the same lines, for every built-in view."""

import gzip
import json
import random
import re
import shutil
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
import zstandard

from depthstore import FeatureStore
from depthstore.feature_store.build.derivations import DeclaredView
from depthstore.feature_store.read.features import FeatureReader
from depthstore.feature_store.registry.declared import built_in_views, declared_views
from depthstore.ingest.frames import ingest_series
from depthstore.lake import Lake
from tests.deriving import derive, give_verdicts
from tests.feature_store.lakes import declare, take
from tests.feature_store.live.recordings import (
    BYBIT,
    PERPETUAL,
    SPOT,
    SYMBOL,
    Line,
    cells,
    minutes,
    moment,
    recording,
    replayed,
    written,
)

BUILT_IN = [view.definition.name for view in built_in_views().values() if not view.definition.is_label]
ON_REQUEST = f"include = {json.dumps(BUILT_IN)}\n"
OWN = """
from sklearn.linear_model import Ridge
from depthstore import Input, model
from depthstore.labels import Return

@feature_view(version=1, inputs={"book_state": ["rel_spread"]}, lookback="24h")
def day_z(book_state):
    spread = pl.col("rel_spread")
    mean, deviation = (each("available_at", "24h") for each in (spread.rolling_mean_by, spread.rolling_max_by))
    return book_state.select("available_at", z=(spread - mean) / deviation)

@feature_view(version=1, lookback="1m", instruments=["bybit-linear *"], inputs={
    "own": Input("book_state", ["mid"]),
    "leader": Input("book_flow", ["ofi_1"], venue="binance-usdm"),
    "mood": Input("series.mood", ["score"], lookback="1h"),
})
def lead(own, leader, mood, as_of):
    return as_of(as_of(own, "leader"), "mood").drop("mid")

@feature_view(version=1, inputs={"trades": ["size"]}, lookback="20s", cadence="20s", instruments=["binance-spot *"])
def ticks(trades):
    off_the_grid = (pl.col("available_at") - pl.duration(seconds=7)).dt.truncate("20s") + pl.duration(seconds=27)
    return trades.group_by(available_at=off_the_grid).agg(largest=pl.col("size").max())

@model(version=1, features=["book_state:imbalance_1", "bars_1s:log_return"], label=Return("5s"), every="10s",
       instruments=["bybit-linear *"])
def edge():
    return Ridge()
"""
FEATURES = [*BUILT_IN, "day_z", "lead", "ticks", "edge"]
VENUES = (BYBIT, PERPETUAL, SPOT)
START, SEAM, DROP, RESTART, QUIET, END = minutes(-75, -6, 5, 9, 13, 17)


def build(lake):
    """All but labels, which live features do not read."""
    views = [key for key, view in declared_views(lake).items() if not view.definition.is_label]
    # The audit, which other tests cover, would take most of the time.
    with patch.object(DeclaredView, "admit"):
        derive(give_verdicts(lake), "trade_gaps", *views, *["edge_folds@1"] * ("edge@1" in views))
    return lake.latest()


def views_with_values(lake, found, features):
    columns = FeatureReader(lake).resolve(features)
    equal = {*found.filter(outcome="equal")["feature"]}
    return {column.view.name for column in columns if column.alias in equal}


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    """The session starts from a lake that ends at the seam. That lake takes each later stretch a minute late."""
    folder = tmp_path_factory.mktemp("simulated")
    lines = {venue: recording(venue, START, END, [DROP], [RESTART], [QUIET]) for venue in VENUES}
    lake = declare(Lake.create(folder / "lake"), OWN, ON_REQUEST)
    times = [moment(each) for each in range(START + 700, END, 290_000)]
    slow = pl.DataFrame({"ts": times, "score": np.sin(np.arange(len(times)))})
    ingest_series(lake.address, "mood", slow, venue=BYBIT, symbol=SYMBOL, delay="1s")
    interest = slow.select("ts", open_interest=1_000 + pl.col("score"))
    ingest_series(lake.address, "open_interest", interest, venue=PERPETUAL, symbol=SYMBOL, delay="1s")
    calendar = "time,currency,event,impact\n2025-01-31 13:30,USD,CPI,high\n2025-02-01 00:11,USD,Speech,high\n"
    (folder / "calendar.csv").write_text(calendar)
    take(lake, folder / "calendar.csv", venue=None, tz="UTC")

    def ingest(start, end):
        for venue, own in lines.items():
            path = written(
                folder / venue / f"{start}.jsonl", [each for each in own if start <= each.received < end]
            )
            take(lake, path, venue=venue)
        return build(lake.latest())

    def serve(start, end, count):
        rng = random.Random(start)
        aimed = [
            each + late for each in (DROP, RESTART, QUIET, *minutes(0)) for late in (0, 2_900, 9_500, 44_000)
        ]
        times = [
            *(rng.randrange(start, end) for _ in range(count)),
            *(each for each in aimed if start <= each < end),
        ]
        fed = [each for own in lines.values() for each in own if start <= each.received < end]
        return replayed(live, fed, [*times, end - 1], [(venue, SYMBOL) for venue in VENUES])

    ingest(START, SEAM)
    with FeatureStore(lake.address).live(FEATURES, log=folder / "log", keep="1m") as live:
        served = [serve(SEAM, turn := minutes(1)[0], 5)]
        waiting = live.status().problems
        ingest(SEAM, turn)
        live.refresh()
        served.append(serve(turn, END - 15_000, 12))
    lake = ingest(turn, END)
    return lake, cells(lake, pl.concat(served), FEATURES), waiting, folder / "log"


def test_no_value_differs_through_gaps_restarts_and_a_midnight(simulated):
    lake, found, *_ = simulated
    assert found.filter(outcome="different").rows() == []
    assert views_with_values(lake, found, FEATURES) == {*FEATURES}


def test_the_backfill_withholds_only_what_was_served_before_a_loss_showed(simulated):
    withheld = simulated[1].filter(outcome="withheld")
    unseen = pl.col("ms").is_between(DROP - 2_500, DROP + 5_000) | pl.col("ms").is_between(
        RESTART - 2_500, RESTART + 45_000
    )
    assert withheld.height and withheld.filter(~unseen).rows() == []


def test_a_value_is_lacking_only_in_a_silence_or_while_a_fold_is_awaited(simulated):
    _, found, waiting, _ = simulated
    silent = pl.col("ms").is_between(QUIET + 2_500, QUIET + 15_000)
    awaited = (pl.col("feature") == "prediction") & pl.col("ms").is_between(*minutes(0, 1))
    assert found.filter(~silent, ~awaited, outcome="unserved").rows() == []
    assert len(waiting) == 1 and "edge@1" in waiting[0] and "2025-02" in waiting[0]


def test_long_windows_have_values_from_the_first_read(simulated):
    first = simulated[1].filter(pl.col("ms") == pl.col("ms").min(), venue=BYBIT, outcome="equal")
    assert {"z", "price_z", "vpin_100k", "mid_kalman", "depth_24h", "realised_vol_60m"} <= {*first["feature"]}


def test_the_log_is_compared_in_one_call(simulated):
    lake, found, _, log = simulated
    report = FeatureStore(lake.address).compare_live(log)
    counts = dict(found["outcome"].value_counts().rows())
    expected = found.height, counts["equal"] + counts["null"], counts["withheld"], counts["unserved"], 0
    assert (
        report.select(pl.col("reads", "equal", "withheld", "unserved", "different").sum()).row(0) == expected
    )


def real_lines(path, venue):
    """Where there are no receive times, the exchange's stand in."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        texts = [each for each in file if each.endswith("\n")]
    times = [
        int(each[:19]) // 10**6 if each[0].isdigit() else json.loads(each).get("ts", 0) for each in texts
    ]
    return [
        Line(time, venue, text)
        for time, text in zip(np.maximum.accumulate(times).tolist(), texts, strict=True)
    ]


REAL = {
    SPOT: ["binance/spot_btcusdt_20240808.gz", "binance/spot_btcusdt_20240809.gz"],
    PERPETUAL: ["binance/usdm_btcusdt_20240718.gz", "binance/usdm_btcusdt_20240719.gz"],
    BYBIT: ["bybit-linear/orderbook.200.BTCUSDT.jsonl", "bybit-linear/publicTrade.BTCUSDT.jsonl"],
}


@pytest.fixture(scope="module")
def real_lakes(real, tmp_path_factory):
    """An empty lake, so that all must come from frames, and the backfill."""
    folder = tmp_path_factory.mktemp("real")
    lake = Lake.create(folder / "lake")
    (folder / "lake" / "depthstore.toml").write_text(f"[features]\n{ON_REQUEST}")
    empty = shutil.copytree(lake.address, folder / "empty")
    for venue, names in REAL.items():
        lake = take(lake.latest(), *(real / name for name in names), venue=venue)
    return empty, build(lake)


@pytest.mark.parametrize("venue", REAL)
def test_real_recordings(real, real_lakes, venue):
    lines = [each for name in REAL[venue] for each in real_lines(real / name, venue)]
    books, trades = (
        [each.received for each in lines if re.search(kind, each.text[:60])]
        for kind in ("depth|orderbook", "rade")
    )
    times = random.Random(venue).sample(range(books[0], min(books[-1], trades[-1])), 12)
    with FeatureStore(real_lakes[0]).live(BUILT_IN) as live:
        found = cells(real_lakes[1], replayed(live, lines, times, [(venue, "BTCUSDT")]), BUILT_IN)
        assert live.status().garbled == 0
    assert found.filter(~pl.col("outcome").is_in(["equal", "null"])).rows() == []
    quick = {
        "book_state",
        "book_shape",
        "book_flow",
        "level_flow",
        "bars_1s",
        "smoothed_mid",
        "trade_flow_1s",
    }
    assert views_with_values(real_lakes[1], found, BUILT_IN) >= quick


def test_real_recordings_of_other_venues_with_a_line_lost(real, lake, tmp_path):
    """Kraken has no ids, so only its checksum shows the loss."""
    features, recorded = ["book_state", "book_flow"], {}
    for name in ("KRAKEN", "OKX", "COINBASE"):
        with zstandard.open(real / "cryptofeed" / f"{name}.jsonl.zst", "rt") as file:
            texts = list(file)
        times = np.maximum.accumulate([int(json.loads(each).get("ts", 0) * 1_000) for each in texts])
        recorded[name] = [Line(time, None, text) for time, text in zip(times.tolist(), texts, strict=True)]
    kraken = recorded["KRAKEN"]
    kraken[:] = [each for i, each in enumerate(kraken) if not (2_000 < i < 2_500 and "XMR/USD" in each.text)]
    lake = take(
        lake, *(written(tmp_path / f"{name}.jsonl", own) for name, own in recorded.items()), venue=None
    )
    derive(give_verdicts(lake), *features)
    lake = lake.latest()
    for name, lines in recorded.items():
        instruments = sorted({day[:2] for day in lake.files("books") if day.venue.startswith(name.lower())})
        times = random.Random(name).sample(range(lines[len(lines) // 4].received, lines[-1].received), 3)
        with FeatureStore(lake.address).live(features) as live:
            found = cells(lake, replayed(live, lines, times, instruments), features)
            status = live.status(moment(max(times)))
        settled = found.filter(pl.col("symbol") != "XMR/USD")
        assert settled.filter(pl.col("outcome").is_in(["different", "withheld"])).rows() == []
        assert settled.filter(outcome="equal").height > settled.height / 2 and status.garbled == 0
        gaps = status.feeds.filter(state="gap").select("symbol", "cause").rows()
        assert gaps == [("XMR/USD", "checksum_mismatch")] * (name == "KRAKEN")
