import csv
import gzip
import io
import json
import zipfile
import zlib
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from depthstore import simulate
from depthstore.errors import DepthstoreError
from depthstore.simulate import TickMarket, ticks

MIDNIGHT = {"start": "2025-01-31T23:59:45Z", "length": "30s"}
MARKETS = {
    "dear": TickMarket(depth=50, **MIDNIGHT),
    "cheap": TickMarket(
        seed=1, depth=30, price=0.00001234, tick="0.000000001", lot="100", typical_lots=1e6, **MIDNIGHT
    ),
    "quiet": TickMarket(seed=2, depth=25, changes=2, activity=0.2, tick="0.5", **MIDNIGHT),
}


@pytest.fixture(params=MARKETS)
def market(request):
    return MARKETS[request.param]


def text_of(path):
    if path.suffix == ".gz":
        return gzip.decompress(path.read_bytes()).decode()
    with zipfile.ZipFile(path) as archive:
        return archive.read(archive.namelist()[0]).decode()


def rows_of(paths):
    return [row for path in paths for row in csv.DictReader(io.StringIO(text_of(path)))]


def messages_of(path):
    return [json.loads(line) for line in text_of(path).splitlines()]


class Replay:
    def __init__(self):
        self.bids, self.asks = {}, {}

    def apply(self, bids, asks):
        for side, levels in ((self.bids, bids), (self.asks, asks)):
            for price, size in levels:
                if float(size):
                    side[float(price)] = float(size)
                else:
                    del side[float(price)]
        pairs = zip(sorted(self.bids.items(), reverse=True), sorted(self.asks.items()), strict=True)
        return tuple(value for bid, ask in pairs for value in (*bid, *ask))


def truth(market, key, depth=5000):
    books = market.true_books(depth)
    return dict(zip(books[key], books[:, 4:].rows(), strict=True))


def test_bybit_archives_replay_to_the_true_book_and_overlap_at_midnight(market, tmp_path):
    first, second = map(messages_of, simulate.write_bybit(market, tmp_path))
    expected, seen = truth(market, "update_id"), set()
    for message in first + second:
        data = message["data"]
        if message["type"] == "snapshot":
            replay = Replay()
        assert replay.apply(data["b"], data["a"]) == expected[data["u"]]
        assert data["b"] == sorted(data["b"], key=lambda level: -float(level[0]))
        assert data["a"] == sorted(data["a"], key=lambda level: float(level[0]))
        assert message["cts"] < message["ts"]
        seen.add(data["u"])
    assert seen == set(expected) == set(range(min(seen), max(seen) + 1))
    assert first[-1] == second[0] and second[0]["type"] == "snapshot"
    assert first[-2]["data"]["u"] == first[-1]["data"]["u"]
    assert 700 < first[-1]["ts"] % 86_400_000 < 800


def test_tardis_updates_replay_to_the_true_book(market, tmp_path):
    books = {}
    for path in simulate.write_tardis_updates(market, tmp_path):
        replay, messages = Replay(), {}
        for row in rows_of([path]):
            messages.setdefault(row["local_timestamp"], []).append(row)
        for index, rows in enumerate(messages.values()):
            assert {row["is_snapshot"] for row in rows} == {"false" if index else "true"}
            sides = [
                [(r["price"], r["amount"]) for r in rows if r["side"] == side] for side in ("bid", "ask")
            ]
            books[int(rows[0]["timestamp"])] = replay.apply(*sides)
    assert books == truth(market, "ts")


def test_tardis_snapshots_are_the_true_book(market, tmp_path):
    rows = rows_of(simulate.write_tardis_snapshots(market, tmp_path))
    names = [
        f"{side}[{k}].{part}" for k in range(25) for side in ("bids", "asks") for part in ("price", "amount")
    ]
    books = {int(row["timestamp"]): tuple(float(row[name]) for name in names) for row in rows}
    assert books == truth(market, "ts", 25)


@pytest.mark.parametrize("spot", [False, True])
def test_binance_recordings_replay_to_the_true_book_and_their_own_ticker(market, tmp_path, spot):
    paths = simulate.write_binance(market, tmp_path, spot)
    replay, books, trades = Replay(), {}, []
    for line in "".join(map(text_of, paths)).splitlines():
        message = json.loads(line.split(" ", 1)[1])
        data, stream = message.get("data"), message.get("stream", "")
        if not stream:
            assert not books
            last = message["lastUpdateId"]
            books[last] = replay.apply(message["bids"], message["asks"])
        elif "@depth" in stream:
            assert data["U"] == last + 1 if spot else data["pu"] == last < data["U"]
            last = data["u"]
            books[last] = replay.apply(data["b"], data["a"])
        elif "@trade" in stream:
            side = "sell" if data["m"] else "buy"
            trades.append((data["T"] * 1000, data["t"], side, float(data["p"]), float(data["q"])))
        else:
            assert tuple(float(data[key]) for key in "bBaA") == books[data["u"]][:4]
    assert len(paths) == 2
    assert books == truth(market, "seq")
    assert trades == market.true_trades().rows()


def test_trade_archives_hold_the_true_trades(market, tmp_path):
    expected = market.true_trades().drop("trade_id").rows()
    bybit = rows_of(simulate.write_bybit_trades(market, tmp_path))
    assert expected == [
        (int(r["timestamp"].replace(".", "")) * 100, r["side"].lower(), float(r["price"]), float(r["size"]))
        for r in bybit
    ]
    assert len({row["trdMatchID"] for row in bybit}) == len(bybit) > 10
    sides = {"true": "sell", "false": "buy"}
    assert expected == [
        (int(r["transact_time"]) * 1000, sides[r["is_buyer_maker"]], float(r["price"]), float(r["quantity"]))
        for r in rows_of(simulate.write_binance_trades(market, tmp_path))
    ]


def test_the_market_depends_on_its_seed_and_not_on_how_it_is_cut(monkeypatch, tmp_path):
    market = MARKETS["dear"]
    books = market.true_books()
    paths = [simulate.write_bybit(market, tmp_path / name)[0] for name in "ab"]
    assert paths[0].read_bytes() == paths[1].read_bytes()
    monkeypatch.setattr(ticks, "CHANGES_A_RUN", 420)
    assert market.true_books().equals(books)
    assert not replace(market, seed=9).true_books().equals(books)


def test_the_default_market_is_no_easier_than_real_archives(tmp_path):
    (path,) = simulate.write_bybit(TickMarket(length="3m"), tmp_path)
    opening, *deltas = (message["data"] for message in messages_of(path))
    held, kinds = {price for price, _ in opening["b"] + opening["a"]}, Counter()
    for delta in deltas:
        for price, size in delta["b"] + delta["a"]:
            kinds["delete" if size == "0" else "resize" if price in held else "insert"] += 1
            (held.discard if size == "0" else held.add)(price)
    assert 55 < kinds.total() / len(deltas) < 65
    # The real BTCUSDT recording has 22% deletes, and zlib packs it to 4.2 bytes a change.
    assert 0.15 < kinds["delete"] / kinds.total() < 0.3
    assert 4.0 < len(zlib.compress(text_of(path).encode())) / kinds.total() < 5.0


@pytest.mark.parametrize(("signal", "low", "high"), [(0, -0.02, 0.02), (0.8, 0.1, 1)])
def test_only_a_planted_signal_predicts_the_mid(signal, low, high):
    books = TickMarket(length="1h", depth=5, changes=4, imbalance_signal=signal).true_books(1)
    moves = np.diff((books["bid_price_1"] + books["ask_price_1"]).round(4))
    imbalance = (books["bid_size_1"] - books["ask_size_1"]) / (books["bid_size_1"] + books["ask_size_1"])
    assert 0.8 < np.mean(moves == 0) < 0.9
    assert low < np.corrcoef(imbalance[:-1], moves)[0, 1] < high
    assert abs(np.corrcoef(moves[:-1], moves[1:])[0, 1]) < 0.02


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"symbol": "BTCUSDT"}, "SYNTHETIC"),
        ({"symbol": "SYNTHETIC/../X"}, "SYNTHETIC"),
        ({"depth": 0}, "depth must be from 2"),
        ({"tick": "0"}, "tick must be"),
        ({"price": 1.0}, "price, in ticks"),
        ({"length": "1ms"}, "length"),
        ({"imbalance_signal": float("nan")}, "imbalance_signal"),
    ],
)
def test_bad_parameters_are_refused(parameters, message):
    with pytest.raises(DepthstoreError, match=message):
        TickMarket(**parameters)


def test_a_price_that_reaches_zero_is_refused_and_leaves_no_file(tmp_path):
    with pytest.raises(DepthstoreError, match="walked down to zero"):
        simulate.write_bybit(TickMarket(price=4.0, depth=5, length="1h"), tmp_path)
    assert not list(tmp_path.iterdir())
