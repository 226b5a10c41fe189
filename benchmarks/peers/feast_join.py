"""Feast's point-in-time join on its DuckDB offline store. Prints the join's seconds, if it ends in time."""

import os
import sys
import threading
import time
from datetime import timedelta
from pathlib import Path

import pandas as pd
from feast import Entity, FeatureStore, FeatureView, Field, FileSource, RepoConfig, ValueType
from feast.data_format import ParquetFormat
from feast.types import Float64

folder, patience, names = Path(sys.argv[1]), float(sys.argv[2]), sys.argv[3:]
config = RepoConfig(
    project="benchmark",
    provider="local",
    registry=str(folder / "registry.db"),
    offline_store={"type": "duckdb"},
    online_store={"type": "sqlite", "path": str(folder / "online.db")},
    entity_key_serialization_version=3,
)
store, symbol = FeatureStore(config=config), Entity(name="symbol", value_type=ValueType.STRING)
source = FileSource(
    path=str(folder / "rows.parquet"), file_format=ParquetFormat(), timestamp_field="available_at"
)
schema = [Field(name=name, dtype=Float64) for name in names]
store.apply(
    [
        symbol,
        FeatureView(name="wide", entities=[symbol], ttl=timedelta(seconds=5), schema=schema, source=source),
    ]
)
requests = pd.read_parquet(folder / "requests.parquet")[["symbol", "ts"]].rename(
    columns={"ts": "event_timestamp"}
)
timer = threading.Timer(patience, os._exit, [0])
timer.daemon = True
timer.start()
started = time.perf_counter()
rows = store.get_historical_features(requests, [f"wide:{name}" for name in names]).to_df()
timer.cancel()
print(time.perf_counter() - started)
rows.to_parquet(folder / "answer.parquet")
