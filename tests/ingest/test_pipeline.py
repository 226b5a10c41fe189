import itertools
import shutil
from datetime import UTC, date, datetime

import pytest

from depthstore.errors import DepthstoreError
from depthstore.ingest import pipeline
from depthstore.ingest.days import spool
from depthstore.ingest.pipeline import forget, ingest, register_changes
from depthstore.lake import Lake
from depthstore.market.schemas import is_synthetic, level_columns
from tests.deriving import derive, left_to_do
from tests.streams import (
    MIDNIGHT,
    NOON,
    PlainBook,
    bybit,
    contents,
    diff,
    gaps,
    load,
    plain_tops,
    query,
    random_bybit,
    rest,
    write,
)  # fmt: skip

DAY = 86_400_000


def archive_days(folder, tail):
    """Two files as Bybit cuts them: the first runs past midnight, and ends with the second's opening snapshot."""
    messages = random_bybit(5, 60, MIDNIGHT - 2_950)
    book = PlainBook()
    for each in messages[:34]:
        book.apply(each["data"]["b"], each["data"]["a"], each["type"] == "snapshot")
    seam = bybit(
        "snapshot", messages[33]["data"]["u"], messages[33]["ts"], book.bids.items(), book.asks.items()
    )
    first = write(folder / "first.data", [*messages[:34], seam, *messages[34 : 34 + tail]])
    return [first, write(folder / "second.data", [seam, *messages[34:]])], [
        *messages[:34],
        seam,
        *messages[34:],
    ]


def recording_days(folder):
    """Three days of one recording, with a snapshot in the first alone."""
    days = [[diff(n + 1, n + 1, NOON + n // 2 * DAY + n, [(90 + n, 1)])] for n in range(6)]
    files = [
        [rest(0, NOON - 10, [(80, 1)], [(101, 1)]), *days[0], *days[1]],
        days[2] + days[3],
        days[4] + days[5],
    ]
    return [write(folder / f"day{i}", messages) for i, messages in enumerate(files)]


@pytest.mark.parametrize("tail", [0, 4])
def test_files_that_overlap_at_midnight_give_each_message_once_in_any_order(tmp_path, tail):
    paths, messages = archive_days(tmp_path / "in", tail)
    lakes = [Lake.create(tmp_path / name) for name in "abc"]
    load(lakes[0], *paths, venue="bybit-spot")
    for lake, order in zip(lakes[1:], (paths, paths[::-1]), strict=True):
        for path in order:
            load(lake, path, venue="bybit-spot")
    books = query(lakes[0], "from books order by date, sequence")
    assert books.select(level_columns(20)).rows() == plain_tops(messages, 20)
    assert books["sequence"].to_list() == [*range(30), *range(31)]
    assert gaps(lakes[0]) == []
    assert contents(lakes[0]) == contents(lakes[1]) == contents(lakes[2])


def test_a_recording_continues_its_predecessor_in_any_order(tmp_path):
    paths, results = recording_days(tmp_path / "in"), []
    for number, order in enumerate(itertools.islice(itertools.permutations(paths), 0, None, 2)):
        lake = Lake.create(tmp_path / str(number))
        for path in order:
            load(lake, path)
        results.append(contents(lake))
    assert query(lake, "select bid_levels from books order by 1")["bid_levels"].to_list() == [
        1,
        2,
        3,
        4,
        5,
        6,
        7,
    ]
    assert results[0] == results[1] == results[2] and results[0]["gaps"] == []


def test_a_continuation_alone_has_no_book(lake, tmp_path):
    load(lake, recording_days(tmp_path / "in")[1])
    assert query(lake, "from books").is_empty() and query(lake, "from book_updates").height == 2
    assert [gap[3] for gap in gaps(lake)] == ["no_snapshot"]


def test_a_gap_goes_on_past_midnight(lake, tmp_path):
    paths = recording_days(tmp_path / "in")
    write(paths[0], [rest(0, NOON - 10, [(80, 1)], [(101, 1)]), diff(2, 2, NOON)])
    load(lake, *paths[:2])
    close = MIDNIGHT - NOON - 1
    assert gaps(lake) == [(-5, 5, close, "sequence_break"), (close, close, close + DAY, "sequence_break")]


def test_a_later_day_can_be_built_first(lake, tmp_path):
    paths, reference = recording_days(tmp_path / "in"), Lake.create(tmp_path / "reference")
    load(reference, *paths)
    register_changes(lake, only=paths)
    built = derive(lake, "books", among=lambda day: day.date == date(2025, 2, 2))
    assert [day.date for day in built["books"]] == [date(2025, 2, 2)]
    assert query(lake, "select max(bid_levels) from books").item() == 7
    derive(lake, "market")
    assert contents(lake) == contents(reference)


def test_a_correction_makes_only_what_read_it_stale(lake, tmp_path):
    paths = [write(tmp_path / "in" / f"{n}.data", random_bybit(n, 5, NOON + n * DAY)) for n in range(3)]
    load(lake, tmp_path / "in", venue="bybit-spot")
    before, then = contents(lake), datetime.now(UTC)
    corrected = random_bybit(9, 5, NOON + DAY)
    write(paths[1], corrected)
    register_changes(lake)
    assert left_to_do(lake, "books", "trades") == {"books": [("bybit-spot", "ABCUSDT", date(2025, 2, 1))]}
    load(lake, paths[1])
    assert query(lake, "from books where date = '2025-02-01'").select(level_columns(20)).rows() == plain_tops(
        corrected, 20
    )
    assert contents(Lake(lake.address, as_of=then)) == before


def test_a_rerun_and_a_second_name_change_nothing(lake, tmp_path):
    path = write(tmp_path / "day.data", random_bybit(0, 9))
    load(lake, path, venue="bybit-spot")
    files = dict(lake.latest().files("books"))
    assert load(lake, path).unchanged == 1
    load(lake, shutil.copy(path, tmp_path / "copy.data"), venue="bybit-spot")
    assert files and lake.latest().files("books") == files


def test_another_venue_for_a_path_replaces_the_mistake(lake, tmp_path):
    path = write(tmp_path / "day.data", random_bybit(0, 9))
    for venue in ("bybit-spot", "bybit-linear"):
        load(lake, path, venue=venue)
    assert query(lake, "select distinct venue from book_updates union select venue from books").rows() == [
        ("bybit-linear",)
    ]
    forget(lake, [path])
    assert not any(contents(lake).values())


def test_a_forgotten_file_stays_out_of_its_folder_until_it_is_named(lake, tmp_path):
    folder = tmp_path / "in"
    (folder / "deeper").mkdir(parents=True)
    path, notes = write(folder / "deeper" / "day.data", random_bybit(0, 9)), folder / "notes.txt"
    notes.write_text("not market data")
    assert len(ingest(lake, [folder], venue="bybit-spot").failed) == 1
    for forgotten in (path.parent, path):
        assert lake.latest().files("books")
        forget(lake, [forgotten, notes])
        assert pipeline.changed_files(lake.latest()) == []
        write(folder / "other.data", [])
        load(lake, folder)
        assert not lake.latest().files("books")
        load(lake, forgotten)
    assert lake.latest().files("books")
    with pytest.raises(DepthstoreError, match="is not a source"):
        forget(lake, [folder / "misspelt.data"])


@pytest.mark.parametrize("gone", [0, 1])
def test_a_rebuild_keeps_the_rows_of_a_file_that_is_gone(lake, tmp_path, gone):
    paths, _ = archive_days(tmp_path / "in", 4)
    reference = Lake.create(tmp_path / "reference")
    load(reference, *paths, venue="bybit-spot")
    load(lake, paths[gone], venue="bybit-spot")
    paths[gone].unlink()
    load(lake, paths[1 - gone], venue="bybit-spot")
    assert contents(lake) == contents(reference) and not left_to_do(lake, "books", "trades")


def test_snapshots_and_trades_of_a_file_that_is_gone_are_kept_too(lake, real, tmp_path):
    reference = Lake.create(tmp_path / "reference")
    for name in ("binance-futures_book_snapshot_25_BTCUSDT.csv", "trades.csv"):
        header, *rows = (real / "tardis" / name).read_text().splitlines(keepends=True)[:41]
        halves = [tmp_path / f"{i}{name}" for i in range(2)]
        for path, part in zip(halves, (rows[:4], rows[4:]), strict=True):
            path.write_text(header + "".join(part))
        load(reference, *halves)
        load(lake, halves[0])
        halves[0].unlink()
        load(lake, halves[1])
    tables = ("books", "deep_levels", "trades")
    assert contents(lake, tables) == contents(reference, tables) and all(contents(lake, tables).values())


def test_one_feed_wins_a_day_whatever_the_order(tmp_path):
    def feed(depth, seconds):
        messages = [
            bybit("snapshot", 1 + n, NOON + 1000 * n, [(9, depth)], [(10, 1)], depth=depth)
            for n in (0, seconds)
        ]
        return write(tmp_path / f"{depth}.data", messages)

    paths = [feed(50, 3600), feed(200, 3500), feed(500, 600)]
    for name, order in (("a", paths), ("b", paths[::-1])):
        lake = Lake.create(tmp_path / name)
        for path in order:
            load(lake, path, venue="bybit-linear")
        assert query(lake, "select source_depth, bid_size_1 from books").rows() == [(200, 200)] * 2


def test_a_bad_file_stops_no_other_and_changes_nothing(lake, tmp_path):
    good = write(tmp_path / "in" / "good.data", random_bybit(0, 9))
    bad = write(tmp_path / "in" / "bad.data", random_bybit(1, 9, NOON + DAY))
    bad.write_bytes(bad.read_bytes()[:-20] + b"\n")
    (tmp_path / "in" / "empty.data").touch()
    (tmp_path / "in" / "good.data.CHECKSUM").write_text("0" * 64)
    outcome = ingest(lake, [tmp_path / "in", tmp_path / "absent"], venue="bybit-spot")
    assert [(error.path.name, error.line) for error in outcome.failed] == [("bad.data", 9), ("absent", None)]
    before = contents(lake)
    assert len(before["books"]) == 9
    for content in (bad.read_bytes(), b""):
        good.write_bytes(content)
        assert len(ingest(lake, [good]).failed) == 1
        assert contents(lake) == before and not left_to_do(lake, "books", "trades")


def test_rows_that_spill_to_disk_are_the_same(lake, tmp_path, monkeypatch):
    paths, _ = archive_days(tmp_path / "in", 2)
    load(lake, *paths, venue="bybit-spot")
    monkeypatch.setattr(spool, "MEMORY_BYTES", 0)
    other = Lake.create(tmp_path / "other")
    load(other, *paths, venue="bybit-spot")
    assert contents(other) == contents(lake)


def test_latency_is_a_setting_and_must_be_positive(lake, tmp_path):
    load(lake, write(tmp_path / "day.data", random_bybit(0, 1)), venue="bybit-spot")
    lake.storage.put("depthstore.toml", b"[ingest]\nlatency_ms = 25\n")
    lake = Lake(lake.address)
    register_changes(lake)
    derive(lake, "market")
    assert query(lake, "select epoch_ms(available_at) from books").item() == NOON + 25
    lake.storage.put("depthstore.toml", b"[ingest]\nlatency_ms = 0\n")
    with pytest.raises(DepthstoreError, match=r"depthstore.toml: ingest.latency_ms"):
        register_changes(Lake(lake.address))


def test_synthetic_and_real_never_share_a_lake(lake, tmp_path):
    real, simulated = write(tmp_path / "real.data", random_bybit(0, 2)), tmp_path / "simulated.data"
    simulated.write_text(real.read_text().replace("ABCUSDT", "SYNTHETICABC"))
    outcome = ingest(lake, [real, simulated], venue="bybit-spot")
    assert "synthetic and the lake holds real" in str(outcome.failed[0]) and not is_synthetic(lake.latest())


def test_many_ingests_fold_the_registry(lake, tmp_path):
    for n in range(20):
        (tmp_path / f"{n}.csv").touch()
        load(lake, tmp_path / f"{n}.csv")
    assert len(lake.latest().files("sources")) < 16 and query(lake, "from sources").height == 20


def test_a_correction_that_goes_before_it_is_built_shrinks_nothing(lake, tmp_path):
    paths = recording_days(tmp_path / "in")
    load(lake, *paths)
    before = contents(lake)
    paths[1].write_text(paths[1].read_text().replace('"92"', '"91.5"'))
    register_changes(lake)
    paths[1].unlink()
    derive(lake, "market")
    assert contents(lake) == before


def test_days_joined_in_the_wrong_order_are_refused(lake, tmp_path):
    path = write(tmp_path / "joined.data", random_bybit(0, 3, NOON + DAY, 500) + random_bybit(1, 3))
    assert "ingest them one by one" in str(ingest(lake, [path], venue="bybit-spot").failed[0])


def test_depth_is_fixed_by_the_first_book(lake, tmp_path):
    lake.storage.put("depthstore.toml", b"depth = 30")
    messages = random_bybit(0, 20)
    load(Lake(lake.address), write(tmp_path / "day.data", messages), venue="bybit-spot")
    assert query(lake, "from books").select(level_columns(30)).rows() == plain_tops(messages, 30)
    lake.storage.put("depthstore.toml", b"depth = 20")
    with pytest.raises(DepthstoreError, match="books have 30 levels"):
        derive(lake, "market")


def test_several_workers_give_the_tables_of_one(lake, tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "_FILES_A_WORKER", 1)
    monkeypatch.setattr(pipeline, "_LARGE_BYTES", 0)
    paths = [*recording_days(tmp_path / "in"), tmp_path / "in" / "notes.txt"]
    paths[-1].write_text("not market data")
    reference = Lake.create(tmp_path / "reference")
    load(reference, *paths[:3])
    outcome = ingest(lake, [tmp_path / "in"], print, workers=2)
    assert (len(outcome.read), [error.path for error in outcome.failed]) == (3, paths[3:])
    assert contents(lake) == contents(reference) and not left_to_do(lake, "books", "trades")
