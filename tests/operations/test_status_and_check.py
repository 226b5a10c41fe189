"""`depthstore status` and `depthstore check`."""

import json
import subprocess
import sys
from datetime import date
from pathlib import Path

import pytest
from typer.testing import CliRunner

from depthstore.cli import make_app
from depthstore.feature_store.registry import declared
from depthstore.feature_store.registry.tables import unserved
from depthstore.ingest.pipeline import ingest
from depthstore.lake import Lake
from depthstore.lake.damage import find_damage
from tests.deriving import derive, judge
from tests.operations.damage import unrepaired
from tests.quality.days import VENUE, add, changed, minute_books, minute_trades, take, with_settings

VIEW = """
import polars as pl
from depthstore import feature_view

@feature_view(version=1, inputs=["books"])
def touch(books):
    "The best bid."
    return books.select("ts", "available_at", bid=pl.col("bid_price_1"){})
"""


def run(lake, *arguments):
    return CliRunner().invoke(make_app(), [*arguments, "--lake", lake.address])


def shown(lake, part="months"):
    return json.loads(run(lake, "status", "--show", part, "--format", "json").stdout)


def books(lake, on, corrupt=False):
    frame = minute_books(on, rows=20)
    return add(lake, f"books-{on}", "A", changed(frame, [3], bid_size_2=0.0) if corrupt else frame)


@pytest.fixture
def lake(lake, monkeypatch):
    """Without the built-in views, whose audit would be most of each test's time."""
    monkeypatch.setattr(declared, "built_in_views", dict)
    return lake


def test_status_tells_missing_stale_and_held_back_days(lake):
    first, second, last = date(2025, 1, 27), date(2025, 1, 28), date(2025, 3, 1)
    take(lake, books(lake, first), books(lake, second, corrupt=True), books(lake, last))
    assert [row["unbuilt"] for row in shown(lake)] == [2, 0, 1]
    judge(lake)
    derive(lake, "book_verification")
    take(lake, add(lake, "trades", "A", minute_trades(last)))
    january, february, march = shown(lake)
    assert (january["book_days"], january["books"], january["missing"], january["held_back"]) == (2, 40, 5, 1)
    assert january["why"] == "held back 28: positive_levels; missing 29-31: books; missing 27-31: trades"
    assert (february["month"], february["missing"]) == ("2025-02", 28)
    assert (march["trades"], march["stale"]) == (1440, 1)
    assert march["why"] == "stale 1: quality; unbuilt 1-2: trade_gaps"


def test_status_tells_sources_and_calendar_coverage(lake):
    paths = [books(lake, date(2025, 1, number)) for number in (1, 2)]
    for name, days in {"a": (6, 8), "b": (8, 10), "c": (20, 20)}.items():
        rows = "".join(f"2025-01-{number:02}T15:00:00Z,US,Survey {name}\n" for number in days)
        paths[0].with_name(f"{name}.csv").write_text(f"time,country,name\n{rows}")
    assert not ingest(lake, [paths[0].parent], venue=VENUE).failed
    paths[0].unlink()
    books(lake, date(2025, 1, 2), corrupt=True)
    new = books(lake, date(2025, 1, 3))
    states = {row["path"]: row["state"] for row in shown(lake, "sources")}
    assert states == {str(paths[0]): "gone", str(paths[1]): "changed", str(new): "new"}
    assert "stale 2: source file (changed)" in shown(lake)[0]["why"]
    spans = [(row["start_at"][:10], row["end_at"][:10]) for row in shown(lake, "calendar")]
    assert spans == [("2025-01-06", "2025-01-11"), ("2025-01-20", "2025-01-21")]
    assert "2025-01-06 00:00 to 2025-01-11 00:00 UTC" in run(lake, "status").stdout


def test_status_labels_synthetic_data_and_imports_nothing_heavy(lake):
    take(lake, add(lake, "books", "SYNTHETICA", minute_books(rows=3)))
    command = [sys.executable, "-X", "importtime", "-m", "depthstore", "status", "--lake", lake.address]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "(synthetic data)" in done.stdout
    assert "unbuilt 30:" in done.stdout
    assert not imported & {"dagster", "great_expectations", "numba"}


def test_an_empty_lake_has_a_status_and_fails_its_check(lake):
    assert "No books or trades yet" in run(lake, "status").stdout
    assert "no books or trades to check" in str(run(lake, "check").exception)


def test_check_fails_for_a_held_back_day_and_not_for_warnings(lake):
    take(lake, books(lake, date(2025, 1, 1)), books(lake, date(2025, 2, 1), corrupt=True))
    warned = run(lake, "check", "--to", "2025-01", "--format", "json")
    assert warned.exit_code == 0
    assert [row["check_name"] for row in json.loads(warned.stdout)] == ["coverage"]
    assert "bybit-linear A 2025-02-01 is held back by positive_levels" in str(run(lake, "check").exception)
    with_settings(lake, '[quality]\naccept = ["bybit-linear A 2025-02-01"]')
    assert run(lake, "check").exit_code == 0


def test_check_names_a_rotten_page_and_build_mends_it(lake):
    lake = take(lake, books(lake, date(2025, 1, 1)), books(lake, date(2025, 1, 2)))
    path = Path(lake.address, next(iter(lake.files("books").values())).path)
    path.write_bytes(b"PAR1" + bytes(100) + path.read_bytes()[104:])
    assert f"{path} cannot be read" in str(run(lake, "check").exception)
    assert "damaged 1: books" in shown(lake)[0]["why"]
    assert run(lake, "build", "--select", "books").exit_code == 0
    assert run(lake, "check").exit_code == 0


def declare(lake, change=""):
    Path(lake.address, "mine.py").write_text(VIEW.format(change))
    return with_settings(lake, '[features]\nmodules = ["mine"]\n')


def delete(lake, table):
    Path(lake.address, next(iter(Lake(lake.address).files(table).values())).path).unlink()


def test_a_leaky_view_fails_the_check_and_stays_unserved_if_that_record_is_lost(lake):
    take(lake, books(lake, date(2025, 1, 1)))
    lake = declare(lake, ".shift(-1)")
    assert "touch@1 failed the leakage audit" in str(run(lake, "check").exception)
    assert "touch@1 failed the leakage audit" in run(lake, "status").stdout
    delete(lake, "leaky_views")
    assert unrepaired(lake) == []
    assert list(unserved(lake.latest())) == ["features.touch_v1"]


def test_a_view_is_rebuilt_while_it_is_declared(lake):
    take(lake, books(lake, date(2025, 1, 1)))
    lake = declare(lake)
    assert run(lake, "build", "--select", "touch").exit_code == 0
    delete(lake, "features.touch_v1")
    delete(lake, "view_definitions")
    assert run(lake, "build", "--select", "touch").exit_code == 0
    assert not find_damage(Lake(lake.address))
    assert [(row["view"], row["built"]) for row in shown(lake, "views")] == [("touch@1", 1)]
    delete(lake, "features.touch_v1")
    (problem,) = unrepaired(with_settings(lake, ""))
    assert "no longer declared" in problem
