"""Train a model on a synthetic market's January, then score its February as a live feed would bring it.

`python examples/score_live.py` works in a temporary folder, and takes about a minute.
"""

import json
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import polars as pl

from depthstore import FeatureStore
from depthstore.simulate import TickMarket, write_bybit

VENUE, SYMBOL, FEBRUARY = "bybit-linear", "SYNTHETICBTC", 1_738_368_000_000
MODEL = """
from sklearn.linear_model import Ridge

from depthstore import model
from depthstore.labels import Return


@model(version=1, features=["book_state:imbalance_1", "book_flow:ofi_1"], label=Return("1s", unit="bps"), every="1s")
def edge():
    return Ridge()
"""


def backfill(lake: Path, recording: Path, lines: list[str]) -> None:
    recording.write_text("".join(lines))
    for command in (["ingest", recording, "--venue", VENUE], ["build", "--select", "edge"]):
        subprocess.run(
            [sys.executable, "-m", "depthstore", *command, "--lake", lake],
            check=True,
            stdout=subprocess.DEVNULL,
        )


with tempfile.TemporaryDirectory() as name:
    folder, lake = Path(name), Path(name, "lake")
    market = TickMarket(start="2025-01-31T23:45:00Z", length="16m", imbalance_signal=0.8)
    archives = map(zipfile.ZipFile, write_bybit(market, folder))
    lines = [line.decode() for each in archives for line in each.open(each.namelist()[0])]
    january = [line for line in lines if json.loads(line)["ts"] < FEBRUARY + 5_000]
    february = lines[len(january) :]

    lake.mkdir()
    (lake / "models.py").write_text(MODEL)
    (lake / "depthstore.toml").write_text('[features]\nmodules = ["models.py"]\n')
    backfill(lake, folder / "january.jsonl", january)

    store, reads = FeatureStore(lake), []
    with store.live(["book_state:mid", "edge"], venue=VENUE, log=folder / "served") as live:
        for line in february:
            live.feed(line)
            now = pl.DataFrame({"venue": VENUE, "symbol": SYMBOL, "ts": [live.fed_until]})
            reads.append(live.get_features(now))
    served = pl.concat(reads)
    print(served.tail(3))
    next_second = pl.col("mid").shift(-10) / pl.col("mid") - 1
    print(served.select(correlation_with_next_second=pl.corr("prediction", next_second)))

    backfill(lake, folder / "february.jsonl", february)
    report = store.compare_live(folder / "served")
    print(report.select("feature", "reads", "equal", "withheld", "unserved", "different"))
    assert (report["equal"] == report["reads"]).all()
