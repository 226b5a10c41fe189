"""The ticks of `source_files`, with the runs that it requests."""

from pathlib import Path

import pytest

from depthstore import DepthstoreError, FeatureStore
from depthstore.ingest.sources.registry import registered
from depthstore.lake import Lake
from depthstore.times import MINUTE, from_micros
from tests.feature_store.lakes import requests
from tests.operations.lakes import through_catalog
from tests.orchestration.daemon import month_states, problems_of
from tests.orchestration.test_truth import run
from tests.streams import NOON, random_bybit, write

SOURCES = (None, "sources")


def months_of(requested, asset):
    return [month for month, *assets in requested if asset in assets]


def edit_settings(daemon, old, new):
    path = Path(daemon.address, "depthstore.toml")
    path.write_text(path.read_text().replace(old, new))


def test_new_files_are_read_and_their_months_built_in_the_graphs_order(daemon, drop):
    assert daemon.settle() == []
    drop("2025-01-31"), drop("2025-03-15")
    requested = daemon.settle()
    firsts = [
        [asset in each for each in requested].index(True)
        for asset in ("sources", "books", "held_back", "bars_1m", "volatility")
    ]
    assert firsts == sorted(set(firsts))
    assert months_of(requested, "volatility") == ["2025-01", "2025-03"]
    assert through_catalog(daemon.address, "select count(*) from features.bars_1m") == [(2 * 1440,)]
    assert "up to date" in run(daemon, "build").output

    drop("2025-03-15")
    assert {month for month, *_ in daemon.settle()} == {None, "2025-03"}


def test_months_that_were_ingested_before_are_left_to_a_backfill(daemon, drop):
    run(daemon, "ingest", drop("2024-06-15"))
    assert daemon.settle() == []
    run(daemon, "ingest", drop("2025-01-15"))
    assert months_of(daemon.settle(), "bars_1m") == ["2025-01"]


def test_a_growing_file_waits_and_holds_up_no_other(daemon, drop):
    edit_settings(daemon, "[build]", "[build]\ngrowing_seconds = 0")
    growing, whole = drop("2025-01-15"), drop("2025-01-16")
    content = growing.read_bytes()
    for size in (1_000, 2_000):
        growing.write_bytes(content[:size])
        daemon.tick()
    assert set(registered(Lake(daemon.address))) == {str(whole)}


def grow_until_read(daemon, path, lines, first):
    """Adds a minute before each tick, so that the file is never quiet. Gives the count that was read."""
    for count in range(first, first + 5):
        write(path, lines[:count])
        if daemon.tick() == [SOURCES]:
            return count
    raise AssertionError("The recording was never read.")


def test_a_growing_recording_is_built_while_reads_get_the_state_before(daemon, tmp_path):
    edit_settings(daemon, "[build]", "[build]\ngrowing_seconds = 0")
    path, lines = tmp_path / "files" / "current.jsonl", random_bybit(0, 40, step=60_000)
    store, query = (
        FeatureStore(daemon.address),
        "select (select count(*) from books), count(*) from features.bars_1m",
    )
    asked = requests(from_micros(1000 * NOON + 5 * MINUTE + 1))

    def reads():
        return (
            store.sql(query).row(0),
            through_catalog(daemon.address, query)[0],
            store.get_features(asked, ["bars_1m"]).row(0),
        )

    count = grow_until_read(daemon, path, lines, 10)
    daemon.settle()
    before = reads()
    assert before[0][0] == count and None not in before[2][:7]
    count, waves = grow_until_read(daemon, path, lines, 20), 0
    while daemon.tick():
        assert reads() == before
        waves += 1
    after = reads()
    assert waves > 2 and after[0] == after[1] > (count, before[0][1]) and after[2] == before[2]

    grow_until_read(daemon, path, lines, 30), daemon.tick()
    run(daemon, "ingest", write(path, random_bybit(1, 40, step=60_000)))
    with pytest.raises(DepthstoreError, match="stale"):
        store.get_features(asked, ["bars_1m"])


def test_a_file_must_be_quiet_for_as_long_as_the_settings_say(daemon, drop):
    edit_settings(daemon, "seconds = 0", "seconds = 600")
    drop("2025-01-15")
    assert daemon.settle() == []


def test_a_refused_file_is_tried_once_and_fails_its_check_until_it_is_gone(daemon, drop, tmp_path):
    edit_settings(daemon, "venue = 'bybit-linear'", "")
    refused = drop("2025-01-15")
    assert daemon.settle() == [SOURCES]
    (tmp_path / "files" / "good.csv").write_text("time,country,name\n2025-01-30T13:30:00Z,US,GDP\n")
    assert daemon.tick() + daemon.tick() == [SOURCES]
    (text,) = problems_of(daemon.assets()["sources"], "every_file_is_readable")
    assert (
        str(refused) in text and "`venue`" in text and "[[ingest.sources]]" in text and "--venue" not in text
    )
    refused.unlink()
    assert problems_of(daemon.assets()["sources"], "every_file_is_readable") == []


def test_the_files_of_a_terminated_run_are_requested_again(daemon, drop):
    path = drop("2025-01-15")
    assert daemon.tick() + daemon.tick(cancel=True) == [SOURCES]
    assert daemon.tick() + daemon.tick() == [SOURCES]
    assert set(registered(Lake(daemon.address))) == {str(path)}


def test_a_cancelled_backfill_stays_cancelled_until_its_month_changes(daemon, drop):
    months = ["2025-01", "2025-03", "2025-05"]
    run(daemon, "ingest", *(drop(f"{month}-15") for month in months))
    run(daemon, "build")
    assert daemon.settle() == []
    edit_settings(daemon, "[build]", "[quality]\nmin_coverage = 0.5\n[build]")
    assert daemon.backfill(months, ["quality_results"], cancel_after=1) == months[:1]
    assert daemon.settle() == []
    assert list(month_states(daemon.assets()["held_back"]).values()) == ["FRESH", "STALE", "STALE"]
    run(daemon, "ingest", drop("2025-05-15"))
    assert months_of(daemon.settle(), "held_back") == ["2025-05"]


def test_a_month_that_goes_stale_is_built_again_and_a_failure_is_not_repeated(daemon, drop):
    run(daemon, "ingest", drop("2025-01-15"), drop("2025-03-15"))
    run(daemon, "build")
    assert daemon.settle() == []
    lake = Lake(daemon.address)
    Path(lake.address, next(iter(lake.files("books").values())).path).write_bytes(b"PAR1")
    edit_settings(daemon, "[build]", "[quality]\nmin_coverage = 0.5\n[build]")
    assert months_of(daemon.settle(), "held_back") == ["2025-01", "2025-03"]
    assert sum(each.is_failure for each in daemon.instance.get_runs()) == 1
    assert daemon.settle() == []
