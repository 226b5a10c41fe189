"""Lakes whose 40 level sizes are independent synthetic series, with a known effect after chosen times.

Each series has a daily cycle, a level for each day that lasts into the next, and noise that lasts some hours.
"""

from datetime import date

import numpy as np
import polars as pl
from scipy.signal import lfilter

from depthstore.features.arrays import TIME
from depthstore.lake import Lake
from depthstore.times import DAY, HOUR, MINUTE, from_micros, midnight
from tests.feature_store.lakes import VENUE, build_views, declare, take

START, STEP = midnight(date(2024, 1, 1)), 20 * MINUTE
SERIES = [f"{side}_size_{k}" for side in ("bid", "ask") for k in range(1, 21)]
WINDOW = {"window": ("-40m", "40m"), "every": "20m"}
_VIEW = """
@feature_view(version=1, inputs=["books"])
def sizes(books):
    return books.select("ts", "available_at", pl.col("^(bid|ask)_size_.*$"), word=pl.lit("a"))
"""


def designs(days, seed):
    """Event times by name. Each has hours of the day to itself, so one market can carry them all."""
    random, numbers = np.random.default_rng(seed), np.arange(1, days - 1)
    weekdays = numbers[numbers % 7 < 5]
    chosen = {
        "monthly": (numbers[4::28], [1]),
        "fortnightly": (numbers[3::14], [4]),
        "irregular": (random.choice(weekdays, days // 5), [7, 9]),
        "two a weekday": (np.repeat(weekdays, 2), [12, 14, 16, 18, 20, 22]),
    }
    return {
        name: np.unique(START + on * DAY + random.choice(hours, len(on)) * HOUR)
        for name, (on, hours) in chosen.items()
    }


def cycle(times):
    return 100 + np.sin(2 * np.pi * (times % DAY) / DAY)


def event_lake(folder, days, planted, effect):
    """`planted` has times by symbol. The books of the 40 minutes after each are larger by `effect`."""
    lake = declare(Lake.create(folder / "lake"), _VIEW)
    # A book comes a little before each step, so that a read at the step sees it.
    steps = START + STEP * np.arange(1, days * DAY // STEP)
    for seed, (symbol, times) in enumerate(planted.items()):
        random = np.random.default_rng(seed)
        after = np.isin(steps, np.concatenate([times + STEP, times + 2 * STEP]))
        by_day = _persistent(random, 0.6, days)[:, (steps - START) // DAY]
        sizes = cycle(steps) + by_day + _persistent(random, 0.8, len(steps)) + effect * after
        prices = {name.replace("size", "price"): _price(name) for name in SERIES}
        stamps = {"timestamp": steps - random.integers(2, 900, len(steps)) * 1_000, "symbol": symbol}
        path = folder / f"{symbol}.parquet"
        pl.DataFrame(stamps | prices | dict(zip(SERIES, sizes, strict=True))).write_parquet(path)
        lake = take(lake, path)
    build_views(lake, "sizes")
    return lake.latest()


def study_of(store, symbol, times, **options):
    times = list(map(from_micros, times))
    return store.event_study(times, ["sizes"], instruments=[(VENUE, symbol)], **WINDOW, **options)


def coverage(study, effect):
    """By kind, whether each interval holds the truth, and whether each series' effect was found."""
    events = study.windows.filter(pl.col("kind") == "control")["event_at"].unique().cast(TIME)
    offsets, frame = study.frame["offset"].to_physical().to_numpy(), study.frame
    control = cycle(events.to_physical().to_numpy()[:, None] + offsets).mean(axis=0)
    truth = {"control": control, "difference": effect * (offsets > 0)}
    truth["event"] = control + truth["difference"]
    held = {
        kind: (frame[f"{kind}_low"].to_numpy() <= value) & (value <= frame[f"{kind}_high"].to_numpy())
        for kind, value in truth.items()
    }
    return held | {"found": (study.summary.filter(part="after")["difference_low"] > 0).to_numpy()}


def _price(name):
    return 1_000.0 + int(name.rpartition("_")[2]) * (1 if name.startswith("ask") else -1)


def _persistent(random, correlation, count):
    """Autoregressions of unit variance."""
    shocks = random.normal(0, np.sqrt(1 - correlation**2), (len(SERIES), count + 50))
    return lfilter([1], [1, -correlation], shocks)[:, 50:]
