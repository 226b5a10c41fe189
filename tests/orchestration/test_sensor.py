"""The sensor's ticks, with the runs that it requests executed as the daemon would."""

from datetime import date

import dagster as dg
import pytest

from depthstore.assets.step import MONTHS, Stage, Step
from depthstore.ingest.pipeline import ingest
from depthstore.ingest.sources.registry import registered
from depthstore.lake import Lake
from depthstore.orchestration import sensor
from depthstore.orchestration.graph import JOB, definitions, load_steps
from depthstore.times import Month
from tests.operations.lakes import make_lake, through_catalog, write_minutes


class Daemon:
    def __init__(self, lake, steps):
        self.address, self.defs = lake.address, definitions(lake, steps)
        self.instance, self.cursor = dg.DagsterInstance.ephemeral(), None

    def tick(self):
        context = dg.build_sensor_context(self.instance, self.cursor, definitions=self.defs)
        result = self.defs.resolve_sensor_def(sensor.NAME).evaluate_tick(context)
        self.cursor = result.cursor
        for each in result.run_requests:
            self.run(each.asset_selection, each.partition_key, run_config=each.run_config, tags=each.tags)
        return [
            (each.partition_key, *sorted(key.to_user_string() for key in each.asset_selection))
            for each in result.run_requests
        ]

    def run(self, keys, month, **options):
        job = self.defs.resolve_job_def(JOB).get_subset(asset_selection=set(keys))
        job.execute_in_process(instance=self.instance, partition_key=month, raise_on_error=False, **options)

    def settle(self):
        """All that is requested until two ticks in a row request nothing."""
        requested, idle = [], 0
        while idle < 2:
            requested += (now := self.tick())
            idle = 0 if now else idle + 1
            assert len(requested) < 20, requested
        return requested


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "minutes").mkdir()
    return tmp_path / "minutes"


def watch(folder, *others):
    lake = make_lake(folder.parent / "lake", folder.parent)
    return Daemon(lake, [*(step for step in load_steps(lake) if step.stage <= Stage.MARKET), *others])


def never_done(*months):
    """A later step that always fails, so that it stays pending."""

    @dg.asset(deps=["books"], partitions_def=MONTHS)
    def later(context):
        assert context.partition_key == "2024-06"

    return Step(later, Stage.FEATURES, lambda lake: map(Month.parse, months))


MARKET = ("book_updates", "books", "gaps", "trades")


def test_new_files_are_read_and_their_months_built(folder):
    daemon = watch(folder)
    assert daemon.defs.resolve_sensor_def(sensor.NAME).default_status == dg.DefaultSensorStatus.RUNNING
    assert daemon.settle() == []
    write_minutes(folder)
    assert daemon.settle() == [(None, "sources"), ("2025-01", *MARKET), ("2025-02", *MARKET)]
    assert through_catalog(daemon.address, "select count(*) from books") == [(2 * 1440,)]
    write_minutes(folder, start=date(2025, 2, 1), days=1, seed=1)
    assert daemon.settle() == [(None, "sources"), ("2025-02", *MARKET)]


def test_a_growing_file_waits_and_holds_up_no_other(folder):
    daemon = watch(folder)
    growing, *whole = write_minutes(folder, days=1)
    content = growing.read_bytes()
    for size in (1_000, 2_000, 3_000, 4_000):
        growing.write_bytes(content[:size])
        daemon.tick()
    assert set(registered(Lake(daemon.address))) == set(map(str, whole))
    assert not any(run.is_failure for run in daemon.instance.get_runs())
    growing.write_bytes(content)
    assert daemon.settle() == [(None, "sources"), ("2025-01", *MARKET[:3])]


def test_a_file_must_be_quiet_for_as_long_as_the_settings_say(folder):
    daemon = watch(folder)
    storage = Lake(daemon.address).storage
    storage.put("depthstore.toml", storage.get("depthstore.toml").replace(b"seconds = 0", b"seconds = 600"))
    write_minutes(folder)
    assert daemon.settle() == []


def test_a_refused_file_is_tried_once_until_it_changes(folder):
    daemon = watch(folder)
    for text in ("not,a\nmarket,file\n", "still,not\none,either\n"):
        (folder / "notes.csv").write_text(text)
        assert daemon.settle() == [(None, "sources")]
        assert daemon.settle() == []


def test_later_stages_follow_in_months_that_are_near_or_were_built_and_only_once(folder):
    daemon = watch(folder, never_done("2024-06", "2024-07", "2024-12", "2025-01", "2025-02", "2025-03"))
    assert daemon.settle() == []
    daemon.run([dg.AssetKey("later")], "2024-06")
    assert daemon.settle() == [("2024-06", "later")]
    # As by `depthstore ingest` or `fetch`, which leave the sensor no file to read.
    write_minutes(folder, days=1)
    ingest(Lake(daemon.address), [folder])
    assert daemon.settle() == [(month, "later") for month in ("2024-06", "2024-12", "2025-01", "2025-02")]
    assert daemon.settle() == []
