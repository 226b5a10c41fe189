"""The ways in which rows could be lost or left out. `test_nothing_is_lost.py` tries them in random orders."""

import gzip
import json
import os
import shutil
import zipfile
import zlib
from pathlib import Path

import pytest
import zstandard

from depthstore.cli.commands.gc import gc
from depthstore.errors import DepthstoreError
from depthstore.ingest import intake
from depthstore.ingest.days import plan
from depthstore.ingest.pipeline import forget, ingest, notices, register_changes
from depthstore.ingest.recovery import recover
from depthstore.ingest.sources import registry, scanner
from depthstore.lake import Lake
from depthstore.lake.log_damage import commit_path
from depthstore.operations.check import mend
from depthstore.operations.status import Status
from depthstore.orchestration.build import build
from tests.deriving import derive, left_to_do
from tests.operations.damage import unrepaired
from tests.operations.kept_rows import KINDS, text_of, time_of
from tests.streams import MIDNIGHT, NOON, bybit, contents, diff, gaps, load, query, random_bybit, rest, write

OPTIONS = {"venue": "bybit-spot", "symbol": "ABCUSDT"}


def take(lake, path, slots, kind="trades", size=1):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text_of(kind, dict.fromkeys(slots, size)))
    return load(lake, path, **OPTIONS)


def times(lake, kind="trades", column="ts"):
    table = "trades" if kind.startswith("trades") else "books"
    return (
        query(lake, f"select epoch_ms({column}) from {table} order by date, sequence").to_series().to_list()
    )


def times_of(slots, later=0):
    return [time_of(slot) + later for slot in slots]


def built(lake):
    assert build(lake, select=["books", "trades"]).problems == []
    gc("0s", yes=True, lake=lake.address)


def states(lake):
    return {(row["state"], Path(row["path"]).name) for row in Status(lake.latest()).sources().to_pylist()}


@pytest.fixture
def as_first_release(monkeypatch):
    """While this is in force, the registry and the footers are written as the first release wrote them."""
    to_row = registry.Source.to_row
    with monkeypatch.context() as patch:
        patch.setattr(
            registry.Source,
            "to_row",
            lambda source: to_row(source) | {"pieces": json.dumps(source.pieces, default=str)},
        )
        patch.setattr("depthstore.ingest.days.derivations.with_notes", lambda day_plan: day_plan)
        yield patch


@pytest.mark.parametrize("kind", KINDS)
def test_a_name_that_is_used_again_or_cut_short_keeps_its_earlier_rows(lake, tmp_path, kind):
    for slots in (range(3), range(3, 10), range(10, 20), range(10, 12)):
        take(lake, tmp_path / "current", slots, kind)
        built(lake)
    assert times(lake, kind) == times_of(range(20))
    forget(lake, [tmp_path / "current"])
    assert times(lake, kind) == []


def test_a_file_that_is_rotated_between_two_trades_of_one_time_loses_neither(lake, tmp_path):
    for rows in ([(0, 1), (5, 2)], [(5, 3), (9, 4)]):
        lines = "".join(f"{NOON + ms},{number},buy,100,1\n" for ms, number in rows)
        (tmp_path / "current.csv").write_text(f"timestamp,trade_id,side,price,size\n{lines}")
        load(lake, tmp_path / "current.csv", **OPTIONS)
    assert query(lake, "from trades order by sequence")["trade_id"].to_list() == list("1234")


def test_a_correction_that_moves_a_streams_times_replaces_each_message(lake, tmp_path):
    for seed in (0, 1):
        load(lake, write(tmp_path / "day", messages := random_bybit(seed, 9, NOON + 150 * seed)), **OPTIONS)
    assert times(lake, "stream") == [each["cts"] for each in messages]


@pytest.mark.parametrize("size", [1, 7], ids=["cut short", "corrected"])
@pytest.mark.parametrize("start", [NOON, MIDNIGHT + 86_400_000 - 250], ids=["within a day", "at midnight"])
@pytest.mark.parametrize("copied", [False, True])
def test_an_old_tail_is_never_replayed_onto_a_corrected_book(lake, tmp_path, size, start, copied):
    def messages(size):
        kinds = ("delta" if n % 6 else "snapshot" for n in range(8))
        bids = [[(90 + n, size if n == 1 else 1)] for n in range(8)]
        return [bybit(kind, 10 + n, start + 100 * n, bids[n], [(101, 1)]) for n, kind in enumerate(kinds)]

    def books():
        return query(lake, "select update_id, columns('bid_size_.$') from books order by update_id").rows()

    load(lake, *(write(tmp_path / name, messages(1)) for name in ["file", "copy"][: 1 + copied]), **OPTIONS)
    before = books()
    load(lake, write(tmp_path / "file", messages(size)[:3]), **OPTIONS)
    for latency in (1, 2):
        lake.storage.put("depthstore.toml", b"[build]\nworkers = 1\n[ingest]\nlatency_ms = %d\n" % latency)
        built(lake)
        assert books()[3:] == before[3 if size == 1 else 6 :] and books()[2][2] == size
        assert len(gaps(lake)) == (size != 1)
        assert query(lake, "from book_messages").height == 8


def test_a_calendar_at_one_name_keeps_the_weeks_before(lake, tmp_path):
    path = tmp_path / "this_week.csv"
    for day, name in (("2025-01-23", "CPI"), ("2025-01-30", "GPD"), ("2025-01-30", "GDP")):
        path.write_text(f"time,country,name\n{day}T13:30:00Z,US,{name}\n")
        load(lake, path)
    assert query(lake, "from calendar order by release_at")["name"].to_list() == ["CPI", "GDP"]
    shutil.rmtree(Path(lake.address, "sources"))
    derive(lake, "market")
    assert query(lake, "from calendar").height == 2


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("other", [range(2, 4), range(1, 6)], ids=["what it lacks", "a backup"])
@pytest.mark.parametrize("main_first", [True, False])
def test_a_hole_is_filled_from_another_file(lake, tmp_path, kind, other, main_first):
    files = [("main", [0, 1, 4, 5, 6]), ("other", other)]
    for name, slots in files if main_first else files[::-1]:
        take(lake, tmp_path / name, slots, kind)
        (tmp_path / name).unlink()
    assert times(lake, kind) == times_of(range(7))
    assert gaps(lake) == [] and not left_to_do(lake, "books", "trades")


def test_a_backup_on_another_clock_fills_a_binance_gap(lake, tmp_path):
    diffs = [diff(n, n, NOON + 100 * n, [(90 + n, 1)]) for n in range(1, 9)]
    main = write(tmp_path / "main", [rest(0, NOON, [(80, 1)], [(101, 1)]), *diffs[:3], *diffs[5:]])
    load(lake, main, write(tmp_path / "backup", [(at + 250, each) for at, each in diffs[1:6]]))
    books = query(lake, "from books order by sequence")
    assert books["bid_levels"].to_list() == list(range(1, 10)) and books["available_at"].is_sorted()
    assert gaps(lake) == []


def test_a_backup_that_starts_after_a_break_brings_the_book_back(lake, tmp_path):
    take(lake, tmp_path / "main", [0, 2, 3, 4], "stream")
    load(
        lake,
        write(tmp_path / "backup", [bybit("snapshot", 103, time_of(3), [(99, 1)], [(101, 1)], time_of(3))]),
        **OPTIONS,
    )
    assert times(lake, "stream") == times_of([0, 3, 4])


def test_bytes_that_were_corrected_do_not_return_under_another_name(lake, tmp_path):
    for name, size in (("file", 1), ("file", 2), ("copy", 1)):
        outcome = take(lake, tmp_path / name, range(2), size=size)
    assert "copy: its rows" in notices(lake, outcome.read)[0]
    assert query(lake, "from trades")["size"].to_list() == [2, 2]
    take(lake, tmp_path / "file", range(2), size=1)
    assert query(lake, "from trades")["size"].to_list() == [1, 1]


def test_trades_with_no_id_are_not_doubled_by_a_backup_on_another_clock(lake, tmp_path):
    main = [ms for ms in range(0, 20_000, 100) if not 5_000 < ms < 15_000]
    for name, stamps in (("main", main), ("backup", range(1_030, 19_000, 100))):
        lines = "".join(f"{NOON + ms},buy,100,1\n" for ms in stamps)
        (tmp_path / name).write_text(f"timestamp,side,price,size\n{lines}")
        load(lake, tmp_path / name, **OPTIONS)
    assert times(lake) == sorted(NOON + ms for ms in (*main, *range(6_030, 14_000, 100)))


@pytest.mark.parametrize("kind", KINDS)
def test_a_day_of_many_files_is_stored_as_compactly_as_from_one(lake, tmp_path, kind, monkeypatch):
    monkeypatch.setattr(intake, "MEMORY_BYTES", 0)
    for slot in range(8):
        (tmp_path / "in").mkdir(exist_ok=True)
        (tmp_path / "in" / str(slot)).write_text(text_of(kind, {slot: 1}))
    load(lake, tmp_path / "in", **OPTIONS)
    lake, table = lake.latest(), "trades" if kind.startswith("trades") else "books"
    (stored,) = lake.files(table).values()
    assert (
        times(lake, kind) == times_of(range(8)) and query(lake, f"from {table}")["source_id"].n_unique() == 8
    )
    assert lake.parquet(stored).num_row_groups == 1 and lake.versions[table].number < 8
    shutil.rmtree(Path(lake.address, "sources"))
    assert len(registry.registered(recover(lake, print))) == 8


def test_a_file_that_adds_nothing_is_named(lake, tmp_path):
    take(lake, tmp_path / "whole", range(6))
    (notice,) = notices(lake, take(lake, tmp_path / "part", range(2, 4)).read)
    assert "part: its rows of bybit-spot ABCUSDT 2025-02-01 are unused: other files have rows" in notice
    assert states(lake) == {("unused", "part")}


def test_a_better_feed_takes_a_deleted_files_day_and_gives_it_back(lake, tmp_path):
    def feed(depth):
        messages = [bybit("snapshot", n, NOON + n, [(9, depth)], [(10, 1)], depth=depth) for n in (1, 2)]
        load(lake, path := write(tmp_path / str(depth), messages), **OPTIONS)
        path.unlink()
        built(lake)
        return query(lake, "from books")["source_depth"].to_list()

    assert (feed(50), feed(200)) == ([50, 50], [200, 200])
    assert ("unused", "50") in states(lake)
    forget(lake, [tmp_path / "200"])
    assert query(lake, "from books")["source_depth"].to_list() == [50, 50]


def test_a_copy_that_is_unmounted_is_not_forgotten(lake, tmp_path):
    for folder in "ab":
        take(lake, tmp_path / folder / "current", range(4))
    shutil.rmtree(tmp_path / "b")
    take(lake, tmp_path / "a" / "current", range(8, 12))
    forget(lake, [tmp_path / "a" / "current"], (said := []).append)
    assert times(lake) == times_of(range(4))
    assert f"stay, as {tmp_path}/b/current had the same bytes" in said[0]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("first_release", [False, True])
def test_a_new_latency_reaches_rows_whose_file_is_gone(lake, tmp_path, kind, first_release, as_first_release):
    if not first_release:
        as_first_release.undo()
    take(lake, tmp_path / "file", range(16), kind)
    as_first_release.undo()
    (tmp_path / "file").unlink()
    for latency in (25, 2):
        lake.storage.put("depthstore.toml", b"[build]\nworkers = 1\n[ingest]\nlatency_ms = %d\n" % latency)
        assert left_to_do(lake, "books", "trades")
        built(lake)
        assert times(lake, kind, "available_at") == times_of(range(16), latency)


@pytest.mark.parametrize(("then", "now"), [(1.234, 5), (20, 5)], ids=["not round", "longer"])
def test_a_latency_that_cannot_reach_the_first_releases_rows_is_named(
    lake, tmp_path, as_first_release, then, now
):
    lake.storage.put("depthstore.toml", f"[ingest]\nlatency_ms = {then}".encode())
    take(lake, tmp_path / "file", range(4))
    as_first_release.undo()
    (tmp_path / "file").unlink()
    assert states(lake) == {("gone", "file")}
    lake.storage.put("depthstore.toml", f"[ingest]\nlatency_ms = {now}".encode())
    build(lake, select=["trades"], progress=(said := []).append)
    assert any("file is gone" in line and "latency" in line for line in said)
    assert ("old latency", "file") in states(lake)
    take(lake, tmp_path / "file", range(4))
    assert states(lake) == set() and times(lake, column="available_at") == times_of(range(4), now)


def test_a_folders_own_latency_outlives_its_setting(lake, tmp_path):
    lake.storage.put(
        "depthstore.toml", f"[[ingest.sources]]\npath = '{tmp_path}/in'\nlatency_ms = 5".encode()
    )
    take(lake, tmp_path / "in" / "file", range(4))
    shutil.rmtree(tmp_path / "in")
    lake.storage.put("depthstore.toml", b"")
    assert not left_to_do(lake, "books", "trades")


def test_the_first_releases_days_stay_until_a_file_is_ingested_again(lake, tmp_path, as_first_release):
    take(lake, tmp_path / "main", range(8, 12))
    take(lake, tmp_path / "main", [0, 1, 4, 5])
    take(lake, tmp_path / "hole", [2, 3])
    as_first_release.undo()
    assert not register_changes(lake).read and not left_to_do(lake, "books", "trades")
    assert times(lake) == times_of([0, 1, 4, 5]) and states(lake) == {("unused", "hole")}
    load(lake, tmp_path / "hole")
    assert times(lake) == times_of(range(6))


def test_a_new_replay_needs_no_source(lake, tmp_path, monkeypatch):
    take(lake, tmp_path / "file", range(20), "stream")
    before = contents(lake)
    (tmp_path / "file").unlink()
    monkeypatch.setitem(plan.VERSIONS, "updates", 99)
    assert len(derive(Lake(lake.address), "books")["books"]) == 3
    assert contents(lake) == before


@pytest.mark.parametrize("table", ["books", "gaps"])
def test_damaged_books_are_replayed_from_their_updates(lake, tmp_path, table):
    take(lake, tmp_path / "file", range(20), "stream")
    before = contents(lake)
    (tmp_path / "file").unlink()
    for stored in lake.latest().files(table).values():
        Path(lake.address, stored.path).write_bytes(b"PAR1")
    assert unrepaired(lake) == []
    assert contents(lake) == before


@pytest.mark.parametrize("table", ["sources", "books", "book_updates"])
@pytest.mark.parametrize("left", [0, 50])
@pytest.mark.parametrize("remedy", [built, lambda lake: mend(lake, print)], ids=["build", "check"])
def test_a_damaged_last_commit_is_named_and_mended(lake, tmp_path, table, left, remedy):
    for name, slots in (("a", range(8)), ("b", range(8, 16))):
        take(lake, tmp_path / name, slots, "stream")
        (tmp_path / name).unlink()
    before = contents(lake)
    commit = Path(lake.address, commit_path(table, lake.latest().versions[table].number))
    commit.write_bytes(commit.read_bytes()[:left])
    with pytest.raises(DepthstoreError, match=f"{commit.name} is empty or cut short.*depthstore build"):
        Lake(lake.address).files(table)
    remedy(Lake(lake.address))
    assert contents(lake) == before and not left_to_do(lake, "books", "trades")


@pytest.mark.parametrize("ending", ["json", "checkpoint.parquet"])
def test_a_power_cut_at_a_checkpoint_is_mended(lake, tmp_path, ending):
    log, slots = Path(lake.address, "trades", "_delta_log"), 0
    while not (found := list(log.glob("*.checkpoint.parquet"))):
        take(lake, tmp_path / "file", range(slots := slots + 1))
    (log / f"{found[0].name[:20]}.{ending}").write_bytes(b"")
    built(Lake(lake.address))
    assert times(lake) == times_of(range(slots))


def test_a_lost_registry_is_made_again_from_the_stored_days(lake, tmp_path):
    take(lake, tmp_path / "a", [0, 1, 9])
    (tmp_path / "a").unlink()
    shutil.rmtree(Path(lake.address, "sources"))
    derive(lake, "market")
    take(lake, tmp_path / "b", [2])
    assert times(lake) == times_of([0, 1, 2, 9])
    forget(lake, [tmp_path / "a"])
    assert times(lake) == times_of([2])


def test_the_first_releases_days_outlive_a_lost_registry(lake, tmp_path, as_first_release):
    take(lake, tmp_path / "a", range(4))
    as_first_release.undo()
    shutil.rmtree(Path(lake.address, "sources"))
    (problem,) = build(Lake(lake.address), select=["trades"]).problems
    assert "are kept as they are" in problem and times(lake) == times_of(range(4))
    load(Lake(lake.address), tmp_path / "a", **OPTIONS)
    built(Lake(lake.address))


def test_data_is_synced_before_its_commit_and_the_commit_before_the_end(lake, tmp_path, monkeypatch):
    synced, commit = {}, Path(lake.address, commit_path("trades", 1))
    monkeypatch.setattr(
        os,
        "fsync",
        lambda descriptor: synced.setdefault(os.fstat(descriptor).st_ino, []).append(commit.exists()),
    )
    take(lake, tmp_path / "a", range(4))
    (data,) = (Path(lake.address, each.path) for each in lake.latest().files("trades").values())
    assert synced[data.stat().st_ino] == synced[data.parent.stat().st_ino] == [False]
    assert synced[commit.stat().st_ino] == synced[commit.parent.stat().st_ino] == [True]


def unfinished(how, text):
    if how == "gzip":
        packer = zlib.compressobj(wbits=31)
        return packer.compress(text) + packer.flush(zlib.Z_SYNC_FLUSH)
    if how == "zstd":
        packer = zstandard.ZstdCompressor().compressobj()
        return packer.compress(text) + packer.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
    return text


@pytest.mark.parametrize(
    ("how", "cut"), [("plain", 20), ("gzip", 20), ("gzip", 0), ("zstd", 20), ("zstd", 0)]
)
@pytest.mark.parametrize("count", [9, 3000])
def test_an_unfinished_recording_gives_its_whole_lines_and_later_the_rest(lake, tmp_path, how, cut, count):
    text = write(path := tmp_path / "recording", random_bybit(0, count + 5)).read_bytes()
    start = b"".join(text.splitlines(keepends=True)[:count])
    path.write_bytes(unfinished(how, text[: len(start) + cut]))
    assert "unfinished" in notices(lake, load(lake, path, **OPTIONS).read)[0]
    assert query(lake, "from books").height == count and states(lake) == {("unfinished", "recording")}
    path.write_bytes({"plain": bytes, "gzip": gzip.compress, "zstd": zstandard.compress}[how](text))
    built(lake)
    assert query(lake, "from books").height == count + 5 and not states(lake)


def test_a_recording_may_grow_while_it_is_read_and_built(lake, tmp_path, monkeypatch):
    messages = random_bybit(0, 20)
    path, read = write(tmp_path / "recording", messages[:9]), scanner.ahead

    def while_growing(batches):
        with path.open("a") as file:
            file.write(json.dumps(messages.pop(9)) + "\n")
        return read(batches)

    lake.storage.put("depthstore.toml", f"[[ingest.sources]]\npath = '{path}'\nvenue = 'bybit-spot'".encode())
    monkeypatch.setattr(scanner, "ahead", while_growing)
    built(lake)
    assert query(lake, "from books").height == 9


def test_other_cut_files_stay_refused(lake, tmp_path):
    stream, trades = (text_of(kind, dict.fromkeys(range(20), 1)).encode() for kind in ("stream", "trades"))
    (folder := tmp_path / "in").mkdir()
    with zipfile.ZipFile(folder / "cut line.zip", "w") as archive:
        archive.writestr("day.data", stream[:-20])
    (folder / "cut.zip").write_bytes((folder / "cut line.zip").read_bytes()[:-30])
    (folder / "trades.csv.gz").write_bytes(unfinished("gzip", trades))
    (folder / "trades.csv").write_bytes(trades[:-8])
    (folder / "nothing.gz").write_bytes(unfinished("gzip", b""))
    (folder / "garbled.gz").write_bytes(gzip.compress(stream)[:-8] + bytes(8))
    outcome = ingest(lake, [folder], **OPTIONS)
    assert (outcome.read, len(outcome.failed)) == ([], 6)


def test_a_long_row_and_a_short_one_do_not_cancel_out(lake, tmp_path):
    rows = [f"{NOON},buy,100,1,a", f"{NOON + 1},buy,1,000.5,1,a", f"{NOON + 2},buy,100,1"]
    (tmp_path / "trades.csv").write_text("\n".join(["timestamp,side,price,size,note", *rows, ""]))
    (error,) = ingest(lake, [tmp_path / "trades.csv"], **OPTIONS).failed
    assert (error.line, error.problem[:27]) == (3, "the row has 6 cells, not 5:")
