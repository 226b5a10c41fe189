"""A release's lake and docs under today's code. `.ci/released` installs the release, and runs this.

The lake stays where the release wrote it, since its catalog works only there. So the tests that read it come first.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from depthstore import FeatureStore
from tests.released import reads
from tests.streams import NOON, diff, rest, write
from tests.test_docs import ENVIRONMENT, run, script_of

RESTATED = re.compile(
    r"(features|labels)\..*|main\.(event_exclusions|liquidity_.*|direction_.*|view_definitions|quality_results)"
)
"""Tables that today's `build` corrects on purpose. The changelog says how."""
RESTATED_COLUMNS = {"main.calendar": "known_at", "main.books": "proven_levels"}
MARKET_TABLES = {
    "main.books",
    "main.book_updates",
    "main.book_messages",
    "main.book_checkpoints",
    "main.deep_levels",
    "main.snapshot_checks",
    "main.gaps",
    "main.trades",
    "main.calendar",
    "main.calendar_coverage",
    "main.calendar_sources",
}
RELEASE = Path(os.environ["RELEASE"])
SOURCE = RELEASE / "source"
PAGES = [page for page in [SOURCE / "README.md", *sorted(SOURCE.glob("docs/*.md"))] if script_of(page)]


def recorded(lake, kind):
    files = {path.stem: path for path in sorted((lake.parent / "answers" / kind).iterdir())}
    assert files, f"The release recorded no {kind}."
    return files


def assert_as_recorded(lake, kind, answer, restated=False):
    """Compare `answer(name)` with each recorded frame. It may have more columns than the release gave."""
    # Only predictions are arithmetic that a newer library may round differently.
    rules = {"rel_tol": 1e-9, "abs_tol": 1e-12} if kind == "predictions" else {"check_exact": True}
    differences = []
    for name, path in recorded(lake, kind).items():
        expected = pl.read_parquet(path)
        if restated and name in RESTATED_COLUMNS:
            expected = expected.drop(RESTATED_COLUMNS[name])
        actual = answer(name).select(expected.columns)
        if restated and RESTATED.fullmatch(name):
            assert actual.height >= 0.9 * expected.height, f"{name} has lost its rows"
            continue
        if kind in ("features", "earlier", "books"):
            actual, expected = where_both_answer(actual, expected)
        try:
            assert_frame_equal(actual, expected, check_row_order=kind != "tables", **rules)
        except AssertionError as error:
            differences.append(f"{kind} {name}: {error}")
    assert not differences, "\n\n".join(differences)


def where_both_answer(actual, expected):
    """Today's reads give null from the start of a gap, and go by the trailing pace. That moves a few nulls."""
    if "requested_at" in expected.columns:
        kept = expected.filter(pl.col("requested_at").is_in(actual["requested_at"].implode()))
        assert kept.height >= 0.9 * expected.height
        return actual, kept
    same = pl.DataFrame([a.is_null() == b.is_null() for a, b in zip(actual, expected, strict=True)])
    both = same.select(pl.all_horizontal(pl.all())).to_series()
    assert both.sum() >= 0.95 * expected.height
    return actual.filter(both), expected.filter(both)


def assert_same_tables(lake, restated=False):
    store = FeatureStore(lake)
    assert_as_recorded(lake, "tables", lambda name: store.sql(f"from {name}"), restated)
    with duckdb.connect(lake / "catalog.duckdb", read_only=True) as client:
        client.execute("set timezone = 'UTC'")
        assert_as_recorded(lake, "tables", lambda name: client.sql(f"from {name}").pl(), restated)


def assert_same_reads(lake, restated=False):
    assert_as_recorded(lake, "books", reads.books(lake).get)
    views = recorded(lake, "features")
    assert_as_recorded(lake, "features", reads.features(lake, views).get, restated)
    assert_as_recorded(lake, "predictions", reads.predictions(lake).get, restated)


def files_of(lake):
    """All but scratch files, and the Data Docs that `report` writes."""
    paths = [path for path in lake.rglob("*") if path.is_file()]
    paths = [path for path in paths if path.relative_to(lake).parts[0] not in (".work", "quality")]
    return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in paths}


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    script = Path(__file__).with_name("write_lake.py")
    run(["env", "-u", "PYTHONPATH", RELEASE / "python/bin/python", script], folder)
    return folder / "lake"


class TestBeforeAnyWrite:
    @pytest.fixture(autouse=True)
    def changes_no_file(self, lake):
        before = files_of(lake)
        yield
        assert files_of(lake) == before

    def test_tables(self, lake):
        assert_same_tables(lake)

    def test_reads(self, lake):
        assert_same_reads(lake)

    def test_reads_as_of_before_the_correction(self, lake):
        as_of = (lake.parent / "answers/as_of").read_text()
        assert_as_recorded(lake, "earlier", reads.earlier(lake, as_of).get)

    def test_saved_training_sets(self, lake):
        assert_as_recorded(lake, "training_sets", reads.training_sets(lake).get)

    def test_status_and_report(self, lake, tmp_path):
        assert run(["depthstore", "status", "--lake", lake], tmp_path)
        run(["depthstore", "report", "--lake", lake, "--output", "report.html"], tmp_path)
        assert "SYNTHETICETH" in (tmp_path / "report.html").read_text()


@pytest.fixture(scope="module")
def maintained(lake):
    run(["depthstore", "build"], lake.parent)
    # The held-back day fails `check`, but so would a crash or a damaged file. The later months must pass.
    assert subprocess.run(["depthstore", "check"], cwd=lake.parent, env=ENVIRONMENT).returncode == 1
    run(["depthstore", "check", "--from", "2024-12"], lake.parent)
    before = files_of(lake)
    run(["depthstore", "gc", "--keep", "0s", "--yes"], lake.parent)
    assert before.keys() - files_of(lake).keys(), "gc deleted nothing, though a day was corrected."
    return lake


class TestAfterBuildCheckAndGc:
    def test_tables(self, maintained):
        assert not any(map(RESTATED.fullmatch, MARKET_TABLES)), "Market rows are never restated."
        assert_same_tables(maintained, restated=True)

    def test_reads(self, maintained):
        assert_same_reads(maintained, restated=True)

    def test_saved_training_sets(self, maintained):
        assert_as_recorded(maintained, "training_sets", reads.training_sets(maintained).get)


BOOK = [(99, 1)], [(101, 1)]
TRADE = {"e": "trade", "s": "ABCUSDT", "p": "1", "q": "2", "m": True, "M": True}


def diffs_with_an_early_snapshot():
    return [rest(35, NOON, *BOOK), *(diff(n * 10 + 1, n * 10 + 10, NOON + n * 1000) for n in range(1, 5))]


def depth_between_trades():
    for n, ms in enumerate((NOON, NOON + 900, NOON + 5000)):
        yield ms + 5, TRADE | {"E": ms, "T": ms, "t": n}
        if n < 2:
            yield ms + 50, {"stream": "abcusdt@depth5", "data": rest(n + 1, 0, *BOOK)[1]}


@pytest.mark.parametrize(
    ("messages", "is_timed", "expected"),
    [
        (diffs_with_an_early_snapshot, False, [(35, 3000), (40, 3000), (50, 4000)]),
        (diffs_with_an_early_snapshot, True, [(35, 5), (40, 3005), (50, 4005)]),
        (depth_between_trades, False, [(1, 900), (2, 5000)]),
    ],
)
def test_books_with_no_time_are_restated_without_their_file(tmp_path, messages, is_timed, expected):
    path = write(tmp_path / "recording.jsonl", [each if is_timed else each[1] for each in messages()])
    release = ["env", "-u", "PYTHONPATH", RELEASE / "python/bin/python", "-m", "depthstore"]
    run([*release, "ingest", path, "--lake", "lake"], tmp_path)
    path.unlink()
    run(["depthstore", "build", "--select", "books", "--lake", "lake"], tmp_path)
    query = f"select update_id, epoch_ms(available_at) - {NOON + 1} from books order by sequence"
    assert FeatureStore(tmp_path / "lake").sql(query).rows() == expected


class TestReleasedExamples:
    @pytest.fixture
    def folder(self, lake, tmp_path):
        """The pages are written for the demo's lake. One adds a `[features]` section, which the other lake has."""
        shutil.copytree(lake.with_name("demo-lake"), tmp_path / "lake")
        (tmp_path / "demo-lake").symlink_to("lake")
        return tmp_path

    @pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
    def test_page(self, folder, page):
        (folder / "page.py").write_text(script_of(page))
        run([sys.executable, "page.py"], folder)

    def test_training_job(self, folder):
        assert run([sys.executable, SOURCE / "examples/train_lightgbm.py", "lake"], folder)
