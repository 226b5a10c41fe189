"""Small lakes with views built, without the cost of Great Expectations."""

import textwrap
from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np
import polars as pl

from depthstore.errors import DepthstoreError
from depthstore.feature_store.registry.declared import declared_views
from depthstore.feature_store.registry.tables import unserved
from depthstore.lake import Day, Lake
from depthstore.times import MINUTE, midnight
from tests.deriving import derive, give_verdicts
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
    return lake.latest()


def minute_lake(folder, dates=DATES):
    lake = Lake.create(folder / "lake")
    return take(lake, *(minute_file(lake, each) for each in dates))


def build_views(lake, *names, audit=False):
    """By view, the days that were written or removed. The views that these read are built too.

    With `audit` it gives each view's failure of the leakage audit, or None, where it would otherwise raise it.
    """
    lake = give_verdicts(lake)
    views = declared_views(lake)
    chosen = [key for key, view in views.items() if not names or {key, view.definition.name} & {*names}]
    assert chosen, f"there is no view {names}"
    if audit:
        return {key: _audit_failure(lake, views, key) for key in chosen}
    built = derive(lake, *_with_upstream(views, chosen))
    return {key: built[key] for key in chosen}


def _with_upstream(views, keys):
    return [each for key in keys for each in (key, *_with_upstream(views, views[key].definition.upstream))]


def _audit_failure(lake, views, key):
    try:
        derive(lake, *_with_upstream(views, [key]))
    except DepthstoreError:
        if problem := unserved(lake.latest()).get(views[key].definition.table_name):
            return problem
        raise
    return None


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
