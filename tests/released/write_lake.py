"""Run by a release's Python in an empty folder. It uses only commands and documented names.

It leaves `demo-lake` as the docs expect it, `lake` with more in it, the release's `answers`, and no source file.
"""

import gzip
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import reads

import depthstore
from depthstore import FeatureStore

VIEWS = '''
import polars as pl
from depthstore import feature_view, label_view


@feature_view(version=1, inputs={"books": ["bid_size_1", "ask_size_1"]}, lookback="5m")
def pressure(books):
    """The mean of ln(bid size / ask size) over 5 minutes."""
    ratio = (pl.col("bid_size_1") / pl.col("ask_size_1")).log()
    return books.select("ts", "available_at", mean_log_ratio=ratio.rolling_mean_by("available_at", "5m"))


@label_view(version=1, inputs=["bars_1m"], horizon="5m", cadence="1m")
def range_5m(bars_1m):
    """The high less the low of the next 5 minutes."""
    ahead = bars_1m.rolling("ts", period="5m", offset="0s", closed="right")
    return ahead.agg(range_5m=pl.col("high").max() - pl.col("low").min())
'''


def command(line):
    subprocess.run([Path(sys.executable).with_name("depthstore"), *line.split()], check=True)


def simulate(name, options):
    command(
        f"simulate files/{name} --symbol SYNTHETIC{name} --start 2024-12-20T12:00:00Z --length 2m {options}"
    )


def write_demo():
    command("demo --small --lake lake")
    shutil.copytree("lake", "demo-lake", ignore=shutil.ignore_patterns("synthetic-files"))


def add_sources():
    simulate("GAP", "--format binance-spot --depth 50")
    (recording,) = Path("files/GAP").iterdir()
    lines = gzip.decompress(recording.read_bytes()).splitlines(keepends=True)
    del lines[-200:-180]
    recording.write_bytes(gzip.compress(b"".join(lines)))

    simulate("FIX", "--format tardis-snapshots --seed 1")

    # A negative size holds the day back. It is alone in its month, so that `check` can pass on the others.
    rows = [f"{ts.isoformat()},kraken,SYNTHETICBAD,99,-1,101,1\n" for ts in reads.HELD_BACK["ts"]]
    header = "ts,venue,symbol,bid_price_1,bid_size_1,ask_price_1,ask_size_1\n"
    Path("files/bad.csv").write_text(header + "".join(rows))
    command("ingest files")


def add_views():
    Path("lake/views.py").write_text(VIEWS)
    with Path("lake/depthstore.toml").open("a") as settings:
        settings.write('\n[features]\nmodules = ["views.py"]\n')


def correct_a_day():
    """Return a time before the correction."""
    features = ["book_state:mid", "pressure"]
    FeatureStore("lake").training_set(features, ["forward_10s"], requests=reads.CORRECTED).save(
        "before-correction"
    )
    before = datetime.now(UTC).isoformat()
    simulate("FIX", "--format tardis-snapshots --seed 2")
    command("ingest files")
    command("build")
    return before


def save_training_sets():
    store, features = FeatureStore("lake"), ["book_state", "trade_flow:volume_imbalance", "pressure"]
    instruments = [("binance-usdm", "SYNTHETICBTC")]
    store.training_set(features, ["forward_5m:return_5m"], every="5m", instruments=instruments).save("grid")
    store.training_set(features, ["range_5m"], requests=reads.MINUTES).save("requests")


def record(as_of):
    store = FeatureStore("lake")
    tables = {name: store.sql(f"from {name}") for name in reads.table_names(store)}
    answers = {
        "tables": tables,
        "features": reads.features("lake", tables),
        "books": reads.books("lake"),
        "earlier": reads.earlier("lake", as_of),
        "training_sets": reads.training_sets("lake"),
        "predictions": reads.predictions("lake"),
    }
    for kind, frames in answers.items():
        Path("answers", kind).mkdir(parents=True)
        for name, frame in frames.items():
            frame.write_parquet(f"answers/{kind}/{name}.parquet")
    Path("answers/as_of").write_text(as_of)

    # Equal answers would prove little if they were empty.
    for name in ("gaps", "held_back", "deep_levels", "calendar", "liquidity_scores", "direction_scores"):
        assert tables[f"main.{name}"].height, name
    assert all(frame.height for frame in answers["training_sets"].values())
    assert all(frame.drop_nulls("^p_(up|calm)$").height for frame in answers["predictions"].values())
    assert not answers["earlier"]["features"].equals(reads.earlier("lake", None)["features"])


if __name__ == "__main__":
    assert Path(depthstore.__file__).is_relative_to(sys.prefix), f"{depthstore.__file__} is not the release"
    write_demo()
    add_sources()
    add_views()
    command("build")
    as_of = correct_a_day()
    save_training_sets()
    record(as_of)
    shutil.rmtree("files")
    shutil.rmtree("lake/synthetic-files")
