"""Small instrument-days written from scratch, as a user's files."""

import json
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

from depthstore.ingest.pipeline import ingest
from depthstore.lake import Day, Lake
from depthstore.times import MILLISECOND, MINUTE, midnight

VENUE = "bybit-linear"
DATE = date(2025, 1, 30)


def day(symbol, on=DATE):
    return Day(VENUE, symbol, on)


def minute_books(on=DATE, depth=10, rows=1440):
    rng = np.random.default_rng(on.day)
    mid = 1000 + rng.integers(-1, 2, rows)
    columns = {"timestamp": midnight(on) + MINUTE * np.arange(rows)}
    for k in range(1, depth + 1):
        for side, sign in (("bid", -1), ("ask", 1)):
            columns[f"{side}_price_{k}"] = mid + sign * 2.0 * k
            columns[f"{side}_size_{k}"] = rng.integers(1, 99, rows) / 10
    return pl.DataFrame(columns)


def minute_trades(on=DATE):
    times = midnight(on) + MINUTE * np.arange(1440) + 1_000_000
    sides = ["buy", "sell"] * 720
    return pl.DataFrame({"timestamp": times, "id": range(1440), "side": sides, "price": 1000.0, "size": 1.0})


def changed(frame, rows, **values):
    """With these values in these rows."""
    chosen = pl.int_range(pl.len()).is_in(list(rows))
    return frame.with_columns(
        pl.when(chosen).then(value).otherwise(name).alias(name) for name, value in values.items()
    )


def add(lake, name, symbol, frame):
    path = Path(lake.address).parent / "files" / f"{name}.parquet"
    path.parent.mkdir(exist_ok=True)
    frame.with_columns(symbol=pl.lit(symbol)).write_parquet(path)
    return path


def take(lake, *paths):
    assert not ingest(lake, paths, venue=VENUE).failed
    return lake.latest()


def bybit_file(path, symbol, *messages, on=DATE):
    """Each message is (milliseconds after midnight, type, u, bids, asks), with levels as {price: size}."""
    lines = []
    for offset, kind, update_id, *sides in messages:
        bids, asks = ([[str(price), str(size)] for price, size in side.items()] for side in sides)
        data = {"s": symbol, "b": bids, "a": asks, "u": update_id, "seq": update_id}
        ts = midnight(on) // MILLISECOND + offset
        topic = f"orderbook.200.{symbol}"
        lines.append(json.dumps({"topic": topic, "type": kind, "ts": ts, "data": data, "cts": ts}))
    path.write_text("\n".join(lines) + "\n")
    return path


def with_settings(lake, text):
    Path(lake.address, "depthstore.toml").write_text(text)
    return Lake(lake.address)


def expectation(name, on, **keys):
    """As it is written in the settings."""
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in {"name": name, "on": on, **keys}.items())
    return "[[quality.expectations]]\n" + "".join(lines)
