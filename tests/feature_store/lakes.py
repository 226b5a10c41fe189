"""Small lakes with views built, without the cost of Dagster or Great Expectations."""

import textwrap
from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from depthstore.feature_store.audit.audit import audit_days
from depthstore.feature_store.build.derivation import materialize
from depthstore.feature_store.registry.declared import declared_views
from depthstore.feature_store.registry.registration import plan_for
from depthstore.lake import Day, Lake
from depthstore.market.verdicts import HELD_BACK, Verdicts
from depthstore.times import MINUTE, midnight
from tests.streams import load

VENUE, SYMBOL = "bybit-linear", "ABCUSDT"
DATES = [date(2025, 1, 30), date(2025, 1, 31), date(2025, 2, 1), date(2025, 2, 2)]
DAYS = [Day(VENUE, SYMBOL, each) for each in DATES]


def at(text):
    return datetime.fromisoformat(f"2025-{text}").replace(tzinfo=UTC)


def requests(*times, symbol=SYMBOL):
    times = [at(each) if isinstance(each, str) else each for each in times]
    return pl.DataFrame({"venue": VENUE, "symbol": symbol, "ts": times})


def minute_file(lake, on, shift=0.0, symbol=SYMBOL):
    """A day of snapshots whose mid is 10,000 x the day of the month + the minute of the day."""
    random, minutes = np.random.default_rng(on.day), np.arange(1440)
    columns = {"timestamp": midnight(on) + MINUTE * minutes, "symbol": symbol}
    for k in range(1, 6):
        for side, sign in (("bid", -1), ("ask", 1)):
            columns[f"{side}_price_{k}"] = 10_000 * on.day + minutes + shift + sign * k
            columns[f"{side}_size_{k}"] = random.integers(1, 99, 1440) / 10
    path = Path(lake.address).parent / f"{symbol}-{on}.parquet"
    pl.DataFrame(columns).write_parquet(path)
    return path


def take(lake, *paths, **options):
    load(lake, *paths, **({"venue": VENUE} | options))
    lake.refresh()


def minute_lake(folder, dates=DATES):
    lake = Lake.create(folder / "lake")
    take(lake, *(minute_file(lake, each) for each in dates))
    return lake


def give_verdicts(lake, hold=(), release=()):
    lake.refresh()
    verdicts, failed = Verdicts.of(lake), pa.table([["books"], ["level_order"], [""]], schema=HELD_BACK.schema)
    days = {*verdicts.unjudged(), *hold, *release}
    lake.commit(
        HELD_BACK,
        [lake.stage(HELD_BACK, day, verdicts.provenance(day), failed[: int(day in hold)]) for day in days],
    )


def build_views(lake, *names, audit=False):
    """The days that were built, or with `audit` the problem that was found, by view."""
    lake = Lake(lake.address)
    give_verdicts(lake)
    views = declared_views(lake)
    plan = plan_for(lake, views)
    chosen = {key: view for key, view in views.items() if not names or {key, view.definition.name} & {*names}}
    built = {key: materialize(plan, view, views) for key, view in chosen.items()}
    return (
        {key: audit_days(plan, view, lambda day: True).problem for key, view in chosen.items()}
        if audit
        else built
    )


def declare(lake, source, settings=""):
    header = "import polars as pl\nfrom depthstore import feature_view, label_view\n"
    header += "MID = (pl.col('bid_price_1') + pl.col('ask_price_1')) / 2\n"
    Path(lake.address, "views.py").write_text(header + textwrap.dedent(source))
    Path(lake.address, "depthstore.toml").write_text(f'[features]\nmodules = ["views.py"]\n{settings}')
    return Lake(lake.address)


def one_line_view(expression, version=1, lookback="1h", name="mine"):
    return (
        f"@feature_view(version={version}, inputs=['books'], lookback={lookback!r})\n"
        f"def {name}(books):\n    return books.select('ts', 'available_at', x={expression})\n"
    )
