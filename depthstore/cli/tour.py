"""The opening of `depthstore demo`: three faults in a scratch lake, and what depthstore does about each."""

import tempfile
import textwrap
from pathlib import Path

from depthstore import FeatureStore
from depthstore.cli.options import Format
from depthstore.cli.output import fail_for, write_rows
from depthstore.ingest.pipeline import ingest
from depthstore.lake import Lake
from depthstore.lake.settings import FILE_NAME
from depthstore.orchestration.build import build
from depthstore.simulate.demo import write_faulty_files

_SETTINGS = '[build]\nworkers = 1\n[features]\nmodules = ["views.py"]\n'
_LEAKY_LINE = 'book_state.select("available_at", smooth=pl.col("mid").rolling_mean(5, center=True))'
_VIEWS = f"""
import polars as pl
from depthstore import feature_view

@feature_view(version=1, inputs={{"book_state": ["mid"]}}, lookback="10s")
def smooth_mid(book_state):
    return {_LEAKY_LINE}
"""
_MIDS = """
select ts, symbol, round(feature('book_state:mid', 'bybit-linear', symbol, ts), 2) as mid
from (select unnest($times)::timestamptz as ts, $symbol as symbol)
"""
_AROUND_THE_GAP = ["2025-01-30 23:58:30", "2025-01-30 23:59:30", "2025-01-31 00:00:30"]


def tour(picture: Path) -> None:
    """Print the three cases, and draw the first in `picture`."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(Lake.create(Path(scratch, "lake")).address)
        (folder / FILE_NAME).write_text(_SETTINGS)
        (folder / "views.py").write_text(_VIEWS)
        files = write_faulty_files(Path(scratch, "files"))
        fail_for(ingest(Lake(folder), files, venue="bybit-linear").failed)
        refusals = build(Lake(folder), select=["smooth_mid"]).problems
        store = FeatureStore(folder)

        print("1. A recording lost one message. Until the next snapshot the mid is null, not an old value.\n")
        _show(
            store, "select min(start_at) as start_at, max(end_at) as end_at, cause from gaps group by cause"
        )
        _show(store, _MIDS, times=_AROUND_THE_GAP, symbol="SYNTHETICBTC")
        store.plot("bybit-linear", "SYNTHETICBTC", path=picture)
        print(f"A picture of it: {picture}\n")

        print(f"2. A feature looks into the future, so it is refused.\n\n    {_LEAKY_LINE}\n")
        print(*(textwrap.fill(each, 110) for each in refusals), sep="\n", end="\n\n")

        print(
            "3. A vendor marked all of a day's trades as buys. That day is held back, and its features are null.\n"
        )
        _show(
            store,
            "select symbol, date, check_name from quality_results where not passed and severity = 'error'",
        )
        _show(store, _MIDS, times=_AROUND_THE_GAP[:1], symbol="SYNTHETICETH")


def _show(store: FeatureStore, query: str, **parameters: object) -> None:
    write_rows(store.sql(query, parameters), Format.TABLE)
    print()
