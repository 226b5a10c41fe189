"""The liquidity study at the article's size, and its shuffle nulls against a plain scikit-learn loop."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
from joblib import Parallel, cpu_count, delayed

from benchmarks.harness import Figure
from depthstore.feature_store.events.tables import SUMMARIES
from depthstore.lake import Lake
from depthstore.lake.period import Period, month_of
from depthstore.models.liquidity.derivations import usable_windows
from depthstore.models.liquidity.fold import LiquidityFold
from depthstore.models.liquidity.layers import ladder
from depthstore.models.liquidity.nulls import Null
from depthstore.models.liquidity.plan import FoldPlan
from depthstore.simulate import MinuteMarket
from depthstore.times import Month
from tests.deriving import derive
from tests.minute_lake import WINDOW_VIEWS, minute_lake, with_settings
from tests.models.liquidity.reference import refit

ARTICLE_SIZE = MinuteMarket(
    start=date(2023, 1, 1),
    months=41,
    persistence=0.9,
    nonlinear_effect=0.3,
    flow_effects={"SYNTHETICETH": 0.3},
    price_drift=0.05,
    trades_a_minute=2,
    releases_a_month=326,
)
QUICK = replace(ARTICLE_SIZE, months=3)


def run(work: Path, quick: bool) -> Iterator[Figure]:
    lake = minute_lake(work, QUICK if quick else ARTICLE_SIZE, "[liquidity]\nshuffles = 1\n")
    views = seconds_of(lambda: derive(lake, *WINDOW_VIEWS))
    measuring = seconds_of(lambda: derive(lake, "events"))
    fitting = seconds_of(lambda: derive(lake, "liquidity_folds"))
    derive(lake, "liquidity_nulls")
    scoring = seconds_of(lambda: derive(lake, "liquidity_scores"))
    lake = lake.latest()
    months = sorted(set(map(month_of, FoldPlan(lake).folds)))
    windows = sum(stored.rows for stored in lake.files(SUMMARIES.name).values())
    size = f"{len(months) - 1} folds, {windows:,} windows, two symbols, synthetic"
    yield Figure("book_state and the four window views, at every minute", views)
    yield Figure(
        "Event windows, summaries and outcomes", measuring, note=f"{len(months)} months of minute books"
    )
    yield Figure("Fit and test every fold", fitting)
    yield Figure("Scores and bootstrap intervals", scoring)
    yield Figure(
        "Liquidity study but the views and shuffles, in one process", measuring + fitting + scoring, note=size
    )

    shuffles, middle = 4 if quick else 64, months[(len(months) + 1) // 2]
    lake = with_settings(lake, f"[liquidity]\nshuffles = {shuffles}\n")
    note = f"fold {months.index(middle)} of {len(months) - 1}, both symbols and horizons, {cpu_count()} cores"
    one = seconds_of(lambda: derive(lake, "liquidity_nulls", among=Period.of(middle, middle)))
    yield Figure(f"All nulls of the middle fold, {shuffles} shuffles", one, note=note)
    yield from _against_scikit_learn(lake, middle, shuffles)
    rest = seconds_of(lambda: derive(lake, "liquidity_nulls"))
    yield Figure(f"All nulls of all {len(months) - 1} folds, {shuffles} shuffles", one + rest)


def seconds_of(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _against_scikit_learn(lake: Lake, month: Month, shuffles: int) -> Iterator[Figure]:
    plan = FoldPlan(lake)
    symbol = plan.folds[-1].symbol
    windows = usable_windows(plan, [key for key in plan.folds if key.symbol == symbol])
    fold, layer = (
        LiquidityFold(windows.filter(horizon="5m"), month, plan.settings),
        ladder(plan.settings)["tree_flow"],
    )
    start = time.perf_counter()
    null = Null(fold, layer, "state", symbol)
    with ThreadPoolExecutor(cpu_count()) as pool:
        ours = np.array(list(pool.map(null.probabilities, range(shuffles))))
    seconds = time.perf_counter() - start
    yield Figure(f"The flow null of that fold, {null.split:,} training rows", seconds)

    inputs, labels = layer.matrix(null.windows), fold.train["label"].to_numpy()
    jobs = [(inputs, labels, null.added, null.shuffler.donors(shuffle)) for shuffle in range(shuffles)]
    with Parallel(cpu_count()) as parallel:
        parallel(delayed(refit)(*job) for job in jobs[: 2 * cpu_count()])
        for name, loop in (
            ("a scikit-learn loop", lambda: [refit(*job) for job in jobs]),
            (
                "scikit-learn in a warm process for each core",
                lambda: parallel(delayed(refit)(*job) for job in jobs),
            ),
        ):
            start = time.perf_counter()
            difference = np.abs(np.array(loop()) - ours).max()
            theirs = time.perf_counter() - start
            note = f"{theirs / seconds:.1f} times as long; probabilities differ by at most {difference:.0e}"
            yield Figure(f"The same, {name}", theirs, note=note)
