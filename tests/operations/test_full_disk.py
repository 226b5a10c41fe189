import random
import shutil
import subprocess

import pytest

from depthstore.ingest.pipeline import ingest
from depthstore.lake import Lake
from tests.operations.lakes import SEEDS, built_market, contents, differences, make_lake, write_ticks
from tests.operations.processes import run, succeed


@pytest.fixture
def small_disk(tmp_path):
    """A tmpfs of our own, and a function that leaves so many bytes free on it."""
    folder = tmp_path / "disk"
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a tmpfs is not permitted here")
    ballast = folder / "ballast"

    def leave(free=None):
        ballast.unlink(missing_ok=True)
        if free is not None:
            ballast.write_bytes(bytes(shutil.disk_usage(folder).free - free))

    yield folder, leave
    subprocess.run(["umount", "--lazy", folder], check=True)


def assert_clear_failure(done, *causes):
    assert done.code == 1, done.output
    assert "Traceback" not in done.output and "Stack Trace" not in done.output, done.output
    assert any(cause in done.output for cause in causes), done.output


@pytest.mark.parametrize("largest_file", [0, 1_500, 20_000, 100_000])
def test_an_ingest_that_cannot_write_says_so_and_changes_no_partition(
    largest_file, ingested, ticks, tmp_path
):
    old = contents(ingested.address)
    clean = Lake.create(tmp_path / "clean")
    for seed in (0, 1):
        write_ticks(ticks, seed)
        ingest(clean, [ticks], venue="bybit-linear")
    new = contents(clean.address)
    done = run("ingest", ticks, "--lake", ingested.address, largest_file=largest_file)
    assert_clear_failure(done, "File too large")
    assert all(rows in (old[key], new[key]) for key, rows in contents(ingested.address).items())
    ingest(ingested, [ticks])
    assert not differences(contents(ingested.address), new)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_build_that_fills_the_disk_says_so_and_is_finished_later(seed, small_disk, tmp_path_factory):
    sources, _, clean = built_market(tmp_path_factory)
    folder, leave = small_disk
    address, chance = make_lake(folder / "lake", sources).address, random.Random(seed)
    for pages in (0, chance.randint(1, 100), chance.randint(300, 600), chance.randint(100, 300)):
        leave(pages * 4096)
        assert_clear_failure(run("build", "--lake", address), "No space left", "disk is full")
        assert contents(address).items() <= clean.items()
    leave()
    succeed("build", "--select=books,trades", "--lake", address)
    market = {key: rows for key, rows in clean.items() if key[0] in ("books", "book_updates", "trades")}
    assert market.items() <= contents(address).items()


def test_gc_frees_a_disk_that_is_quite_full(small_disk, ticks):
    folder, leave = small_disk
    lake = Lake.create(folder / "lake")
    for seed in (0, 1):
        write_ticks(ticks, seed)
        ingest(lake, [ticks], venue="bybit-linear")
    expected = contents(lake.address)
    leave(0)
    run("gc", "--keep=0s", "--yes", "--lake", lake.address)
    assert shutil.disk_usage(folder).free > 50_000
    assert contents(lake.address) == expected
