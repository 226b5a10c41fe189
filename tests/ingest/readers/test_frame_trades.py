"""The lists of trades in JSON frames, which all venues read alike. Coinbase's are the most deeply nested."""

import json
import random

import pytest

from depthstore.errors import InputError
from tests.ingest.readers.samples import T, lines, only, rows, written

NOON = "2025-01-30T12:00:00Z"
TRADE = {"product_id": "A-USD", "trade_id": "7", "price": "1.5", "size": "2", "time": NOON, "side": "SELL"}


def frame(number, *events):
    return {"channel": "market_trades", "timestamp": NOON, "sequence_num": number, "events": list(events)}


def update(trades):
    return {"type": "update", "trades": trades}


@pytest.mark.parametrize("separators", [(",", ":"), (" , ", " : ")])
def test_trades_are_those_that_python_parses(tmp_path, separators):
    rng, frames, expected = random.Random(3), [], {"A-USD": [], "B-USD": []}
    for number in range(60):
        trades = [
            {
                "note": rng.choice(['"}],{', "\\", "é", [{"price": "9"}, []], None]),
                "product_id": rng.choice(list(expected)),
                "trade_id": rng.choice([str, int])(10 * number + 5 + k),
                "price": rng.choice([str, float])(rng.random() * 10 ** rng.randint(-7, 7)),
                "size": rng.choice([str, int])(rng.randrange(5)),
                "time": f"2025-01-30T12:00:00.{number:06}789Z",
                "side": rng.choice(["BUY", "SELL"]),
            }
            for k in range(rng.randrange(8))
        ]
        history = {"type": "snapshot", "trades": [TRADE]}
        frames.append(frame(number, update(trades[:2:-1]), history, update(trades[2::-1])))
        for each in trades:
            side = "buy" if each["side"] == "SELL" else "sell"
            row = T + number, str(each["trade_id"]), side, float(each["price"]), float(each["size"])
            expected[each["product_id"]].append(row)
    found = rows(written(tmp_path, lines(*(json.dumps(each, separators=separators) for each in frames))))
    names = "ts", "trade_id", "side", "price", "size"
    assert {key[1]: [tuple(map(row.get, names)) for row in own] for key, own in found.items()} == expected


BAD_VALUES = {
    "price": ["", "nan", "-1", "1e999", None, [1]],
    "size": ["-2", True],
    "time": ["2025-01-30T12:00:00", "2025-02-30T12:00:00Z", 5, None],
    "side": ["buy", 1],
    "trade_id": [None, 1.5, -1, {}],
    "product_id": [None],
}
BAD_EVENTS = [
    *(update([TRADE, TRADE | {key: value}]) for key, values in BAD_VALUES.items() for value in values),
    *(update([{key: value for key, value in TRADE.items() if key != lost}]) for lost in TRADE),
    *(update(trades) for trades in (None, TRADE, [TRADE, 5], [[]])),
    {"trades": [TRADE]},
    {"type": "update"},
]


@pytest.mark.parametrize("event", BAD_EVENTS)
def test_a_bad_trade_is_refused_with_its_line(tmp_path, event):
    frames = [frame(k, event if k == 2 else update([TRADE] * 3)) for k in range(4)]
    with pytest.raises(InputError) as refusal:
        only(written(tmp_path, lines(*map(json.dumps, frames))))
    assert refusal.value.line == 3
