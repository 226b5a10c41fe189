"""The reads that a release records and today's code repeats. Both run this file, so it uses documented names only."""

import re
from datetime import datetime, timedelta

import polars as pl

from depthstore import FeatureStore
from depthstore.models.direction import load_model
from depthstore.models.liquidity import forecast


def grid(venue, symbol, start, step_seconds, count):
    first = datetime.fromisoformat(start)
    times = [first + timedelta(seconds=step_seconds * each) for each in range(count)]
    return pl.DataFrame({"venue": venue, "symbol": symbol, "ts": times})


BYBIT = grid("bybit-linear", "SYNTHETICBTC", "2025-01-30T23:45:00Z", 7.3, 160)
MINUTES = grid("binance-usdm", "SYNTHETICETH", "2024-12-30T00:00:30Z", 3_660, 200)
WITH_GAP = grid("binance-spot", "SYNTHETICGAP", "2024-12-20T12:00:00Z", 1.1, 110)
CORRECTED = grid("bybit-linear", "SYNTHETICFIX", "2024-12-20T12:00:00Z", 1.1, 110)
HELD_BACK = grid("kraken", "SYNTHETICBAD", "2024-11-20T12:00:00Z", 1, 10)
STREAMS = pl.concat([BYBIT, WITH_GAP])
EVERY_SOURCE = pl.concat([STREAMS, MINUTES, CORRECTED, HELD_BACK])
SUB_MINUTE_VIEWS = {"bars_1s", "book_flow", "smoothed_mid", "trade_flow_1s"}
"""Asking for one of these on minute snapshots is an error."""


def table_names(store):
    return [
        f"{schema}.{name}" for schema, name in store.sql("show all tables").select("schema", "name").rows()
    ]


def features(lake, tables):
    """`get_features` of every version of every view, by the name of its table."""
    store, answers = FeatureStore(lake), {}
    for table in tables:
        if found := re.fullmatch(r"features\.(\w+)_v(\d+)", table):
            view, version = found.groups()
            requests = STREAMS if view in SUB_MINUTE_VIEWS else EVERY_SOURCE
            answers[table] = store.get_features(requests, [f"{view}@{version}"], with_age=True)
    return answers


def books(lake):
    store, answers = FeatureStore(lake), {}
    for (venue, symbol), requests in EVERY_SOURCE.group_by("venue", "symbol"):
        answers[f"{venue}.{symbol}"] = store.book(venue, symbol, at=requests["ts"].to_list())
    return answers


def earlier(lake, as_of):
    store = FeatureStore(lake, as_of=as_of)
    return {
        "books": store.sql("from books where symbol = 'SYNTHETICFIX' order by date, sequence"),
        "features": store.get_features(CORRECTED, ["book_state@1", "pressure@1"]),
    }


def training_sets(lake):
    store = FeatureStore(lake)
    return {name: store.load_training_set(name).frame for name in ("grid", "requests", "before-correction")}


def predictions(lake):
    """Those of both studies, by the name of the table that holds the models."""
    liquidity = [
        forecast(lake, "binance-usdm", "SYNTHETICETH", MINUTES["ts"].to_list(), horizon="5m", model=model)
        for model in ("state", "ordered_logit", "tree_flow")
    ]
    direction = [
        load_model(lake, "bybit-linear", "SYNTHETICBTC", model=model, smoother="kalman").predict(
            BYBIT["ts"].to_list(), in_sample=True
        )
        for model in ("logistic", "lightgbm")
    ]
    return {"main.liquidity_models": pl.concat(liquidity), "main.direction_models": pl.concat(direction)}
