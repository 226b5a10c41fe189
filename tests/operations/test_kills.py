"""SIGKILL at seeded points. DEPTHSTORE_TEST_SEEDS=20 asks for more seeds."""

import random
import shutil
import signal
from pathlib import Path

import pytest

from depthstore.book.query import read_book
from depthstore.ingest.pipeline import ingest
from depthstore.lake import Lake
from depthstore.lake.gc import delete_garbage, find_garbage
from tests.operations.lakes import (
    SEEDS,
    TICK_BOOKS,
    TICKS,
    built_market,
    contents,
    differences,
    make_lake,
    through_catalog,
    write_ticks,
)
from tests.operations.processes import Kill, run, succeed


def seeded_kills(seed, **most_calls):
    chance = random.Random(seed)
    while True:
        point = chance.choice(list(most_calls))
        delay = chance.uniform(0, 1.5) if point == "start" else chance.choice([0, chance.uniform(0, 0.02)])
        yield Kill(point, chance.randint(1, most_calls[point]), delay)


def was_killed(*arguments, kill):
    done = run(*arguments, kill=kill)
    assert done.code in (0, -signal.SIGKILL), (kill, done.output)
    return done.code != 0


def assert_whole(address, *allowed):
    """Each partition is one that a clean run gives, and the catalog has no part of one."""
    for partition, rows in contents(address).items():
        assert rows in [each.get(partition) for each in allowed], partition
    if Path(address, "catalog.duckdb").exists():
        for *day, rows in through_catalog(
            address, "select venue, symbol, date, count(*) from books group by all"
        ):
            assert rows in [each["books", tuple(day)][0] for each in allowed]


def deep_books(address):
    times = ("2025-01-31T23:59:55Z", "2025-02-01T00:00:15Z")
    return [read_book(Lake(address), *TICKS, at, depth=50) for at in times]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_killed_first_ingest_is_finished_by_the_next(seed, ingested, ticks, tmp_path):
    clean, kills = contents(ingested.address), seeded_kills(seed, create=15, commit=8, put=2)
    for attempt in range(4):
        address = tmp_path / f"killed{attempt}"
        assert was_killed("ingest", ticks, "--venue=bybit-linear", "--lake", address, kill=next(kills)) or (
            contents(address) == clean
        )
        assert_whole(Lake.create(address).address, clean)
        ingest(Lake(address), [ticks], venue="bybit-linear")
        assert not differences(contents(address), clean)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_killed_correction_serves_the_old_book_or_the_new_even_after_gc(seed, ingested, ticks, tmp_path):
    old, old_books = contents(ingested.address), deep_books(ingested.address)
    write_ticks(ticks, seed=1)
    clean = shutil.copytree(ingested.address, tmp_path / "clean")
    ingest(Lake(clean), [ticks])
    new, new_books = contents(clean), deep_books(clean)
    assert not old_books[0].equals(new_books[0])
    kills = seeded_kills(seed, create=15, commit=8)
    # The sixth commit falls among the tables beside `books`.
    for attempt, kill in enumerate([Kill("commit", 6), *(next(kills) for _ in range(4))]):
        address = shutil.copytree(ingested.address, tmp_path / f"killed{attempt}")
        was_killed("ingest", ticks, "--lake", address, kill=kill)
        delete_garbage(Lake(address), find_garbage(Lake(address), retention=0))
        assert_whole(address, old, new)
        for book, *allowed in zip(deep_books(address), old_books, new_books, strict=True):
            assert any(map(book.equals, allowed)), kill
        ingest(Lake(address), [ticks])
        assert not differences(contents(address), new)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_killed_gc_takes_nothing_that_is_needed(seed, ingested, ticks):
    write_ticks(ticks, seed=1)
    ingest(ingested, [ticks])
    expected, kills = contents(ingested.address), seeded_kills(seed, delete=5, put=1)
    command = ("gc", "--keep=0s", "--yes", "--lake", ingested.address)
    for kill in [Kill("put", 1), *(next(kills) for _ in range(3))]:
        was_killed(*command, kill=kill)
        assert contents(ingested.address) == expected
        assert through_catalog(ingested.address, "select count(bid_price_1) from books") == [(TICK_BOOKS,)]
    succeed(*command)
    assert "Nothing to delete" in succeed(*command)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_build_that_is_killed_again_and_again_ends_as_a_clean_one(seed, tmp_path, tmp_path_factory):
    sources, _, clean = built_market(tmp_path_factory)
    address = make_lake(tmp_path / "lake", sources).address
    kills = seeded_kills(seed, create=25, commit=14, start=1)
    killed = 0
    for _ in range(6):
        killed += was_killed("build", "--lake", address, kill=next(kills))
        assert_whole(address, clean)
    assert killed >= 3
    succeed("build", "--lake", address)
    assert not differences(contents(address), clean)
    assert "up to date" in succeed("build", "--lake", address)
