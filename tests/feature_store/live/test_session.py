"""Feeding, following, the book, the status and what is refused."""

import gzip
import json
import os
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
import zstandard

from depthstore import DepthstoreError, FeatureStore
from depthstore.lake import Lake
from tests.feature_store.lakes import build_views, declare, one_line_view, take
from tests.feature_store.live.recordings import (
    BYBIT,
    SPOT,
    SYMBOL,
    asked,
    cells,
    line,
    minutes,
    moment,
    recording,
    replayed,
    written,
)
from tests.streams import bybit, diff

FEATURES = ["book_state", "bars_1s", "bars_1m", "trade_flow_1s", "volatility"]
START, SEAM, DROP, END = minutes(-40, -30, -26, -22)
LINES = recording(BYBIT, START, END, drops=[DROP], step=1_000)


def between(start, end, lines=LINES):
    return [each for each in lines if start <= each.received < end]


def backfilled(lake, folder, lines, name="recording.jsonl"):
    lake = take(lake, written(folder / name, lines), venue=lines[0].venue)
    build_views(lake, *FEATURES)
    return lake.latest()


@pytest.fixture(scope="module")
def lakes(tmp_path_factory):
    """One that ends at the seam, and one with all the lines."""
    folder = tmp_path_factory.mktemp("session")
    early = backfilled(Lake.create(folder / "early"), folder, between(START, SEAM))
    whole = Lake(shutil.copytree(early.address, folder / "whole"))
    return early, backfilled(whole, folder, between(SEAM, END), "later.jsonl")


@pytest.fixture
def live(lakes):
    with FeatureStore(lakes[0].address).live(FEATURES, venue=BYBIT, keep="1m") as session:
        yield session


def feed(live, lines):
    for each in lines:
        live.feed(each.text)


def assert_equal(lakes, served, features=FEATURES):
    found = cells(lakes[1], served, features)
    assert {*found["outcome"]} <= {"equal", "null"} and found.filter(
        outcome="equal"
    ).height > found.height / 2


def state(live, at, table="books"):
    return live.status(moment(at)).feeds.filter(feed=table).select("state", "cause").row(0)


def test_the_lake_has_no_bar_until_its_recording_has_passed_the_close(lakes):
    early, whole = (FeatureStore(each.address).get_features(asked(SEAM), FEATURES[1:]) for each in lakes)
    assert {*early.row(0)[3:]} == {None}
    assert None not in whole.select("bars_1s__close", "bars_1m__close", "volume", "realised_vol_5m").row(0)


def test_a_bar_is_served_from_its_close_and_never_moves(live):
    closes = []
    for late in (-1, 0, 20_000, 59_999):
        feed(live, between(SEAM, SEAM + 60_000 + late + 1)[live.status().lines :])
        closes.append(live.get_features(asked(SEAM + 60_000 + late), ["bars_1m"]).row(0)[3:])
    assert closes[0] != closes[1] == closes[2] == closes[3] and None not in closes[1]


def test_a_gap_is_null_until_the_next_snapshot_and_the_status_says_why(live):
    feed(live, between(SEAM, DROP + 10_000))
    assert {*live.get_features(asked(DROP + 10_000), ["book_state", "bars_1m"]).row(0)[3:]} == {None}
    assert state(live, DROP + 10_000) == ("gap", "sequence_break") and live.book().is_empty()
    feed(live, between(DROP + 10_000, DROP + 30_000))
    assert live.get_features(asked(DROP + 30_000))["mid"][0] > 0
    assert state(live, DROP + 30_000) == ("live", "sequence_break")


def test_a_silent_feed_is_null_until_its_ids_show_that_nothing_was_lost(live):
    feed(live, lines := between(SEAM, SEAM + 70_000))
    assert {*live.get_features(asked(SEAM + 80_000), ["book_state", "bars_1m"]).row(0)[3:]} == {None}
    assert state(live, SEAM + 80_000) == ("silent", "silence") and live.book().is_empty()
    last = max(json.loads(each.text[20:])["data"]["u"] for each in lines if "orderbook" in each.text)
    live.feed(bybit("delta", last + 1, SEAM + 119_000), moment(SEAM + 119_005))
    assert live.get_features(asked(SEAM + 120_000))["bars_1m__close"][0] > 0


def test_garbled_lines_are_counted_and_change_nothing(lakes, live):
    sound = between(SEAM, SEAM + 30_000)
    far_ahead = line(BYBIT, 4 * 10**12, bybit("delta", 7, 4 * 10**12)).text
    garbage = [sound[3].text[:60], b"\xff\xfe{", sound[0].text.replace('"ts":', '"ts":1'), far_ahead]
    for each, garbled in zip(sound, [*garbage, *[None] * 999], strict=False):
        live.feed(each.text)
        live.feed(garbled or '{"op":"pong"}')
    assert_equal(lakes, live.get_features(asked(SEAM + 30_000), with_age=True))
    assert live.status().garbled == len(garbage) and live.status().last_error


def test_frames_with_their_receive_times_are_lines(lakes, live):
    for i, each in enumerate(between(SEAM, SEAM + 9_000)):
        frame = each.text[20:]
        times = moment(each.received), each.received / 1e3, each.received * 10**6
        live.feed((frame, frame.encode(), json.loads(frame))[i % 3], times[i // 3 % 3])
    assert_equal(lakes, live.get_features(asked(SEAM + 9_000), with_age=True))


@pytest.mark.parametrize("depth", [None, 3])
def test_the_book_is_the_stores(lakes, live, depth):
    feed(live, between(SEAM, SEAM + 9_000))
    stored = FeatureStore(lakes[1].address).book(BYBIT, SYMBOL, moment(SEAM + 9_001), depth=depth)
    assert stored.height and live.book(depth=depth).drop("requested_at").equals(stored.drop("requested_at"))


def test_a_replay_over_its_own_backfill_reads_many_times_at_once(lakes):
    with FeatureStore(lakes[1].address).live(FEATURES, venue=BYBIT) as live:
        feed(live, between(SEAM - 90_500, SEAM + 90_000))
        times = pl.concat(asked(SEAM + each) for each in range(90_000, -150_000, -7_777))
        assert_equal(lakes, live.get_features(times, with_age=True))


def test_a_hole_after_the_lakes_end_is_null_until_the_lake_has_caught_up(lakes, tmp_path):
    lake = Lake(shutil.copytree(lakes[0].address, tmp_path / "lake"))
    with FeatureStore(lake.address).live(FEATURES, venue=BYBIT) as live:
        feed(live, between(SEAM + 20_000, SEAM + 130_000))
        assert live.get_features(asked(SEAM + 130_000))["realised_vol_5m"][0] is None
        backfilled(lake, tmp_path, between(SEAM, SEAM + 50_000))
        live.refresh()
        served = live.get_features(asked(SEAM + 130_000), with_age=True)
    assert served["realised_vol_5m"][0] > 0
    assert_equal(lakes, served)


def test_binances_late_snapshots_on_a_sound_book(lake, tmp_path):
    """The first goes before the newer diff, as it comes early in its file. The second is brought forward."""
    lines, features = (
        recording(SPOT, SEAM - 9_000, SEAM + 70_000, snapshots=[SEAM + 9_000, SEAM + 50_000]),
        ["book_flow", "bars_1s"],
    )
    build_views(take(lake, written(tmp_path / "a.jsonl", between(0, SEAM, lines)), venue=SPOT), *features)
    with FeatureStore(lake.address).live(features) as live:
        served = replayed(
            live, between(SEAM, END, lines), range(SEAM + 1_500, SEAM + 60_000, 1_000), [(SPOT, SYMBOL)]
        )
    build_views(take(lake, written(tmp_path / "b.jsonl", between(SEAM, END, lines)), venue=SPOT), *features)
    assert_equal([None, lake], served, features)


def test_the_deeper_of_two_streams_is_taken(lakes, live):
    live.feed(bybit("snapshot", 5, SEAM - 3, [(1, 1)], [(2, 1)], depth=1), moment(SEAM))
    live.get_features(asked(SEAM))
    feed(live, between(SEAM, SEAM + 9_000))
    live.feed(bybit("delta", 6, SEAM + 8_000, [(1, 2)], depth=1), moment(SEAM + 8_999))
    assert_equal(lakes, live.get_features(asked(SEAM + 9_000), with_age=True))
    assert "depth 1," in live.status().problems[0]


def test_snapshots_of_partial_depth(lake, tmp_path):
    def partial(i):
        levels = ([(100 + i % 7 + k * way, 1 + i % 5) for k in range(1, 6)] for way in (-1, 1))
        received, frame = diff(i, i, START + 730 * i, *levels, pu=i - 1, stream="abcusdt@depth5@100ms")
        return line("binance-usdm", received, frame)

    lines, features = (
        [partial(i) for i in range(1, 200) if not 90 < i < 110],
        ["book_state", "bars_1s", "bars_1m"],
    )
    with FeatureStore(lake.address).live(features) as live:
        served = replayed(
            live,
            lines,
            [START + each for each in (9_000, 61_000, 85_000, 140_000)],
            [("binance-usdm", SYMBOL)],
        )
        assert live.book()["ask_price"].to_list() == [100 + 191 % 7 + k for k in range(1, 6)]
    assert_equal([None, backfilled(lake, tmp_path, lines)], served, features)


def renamed(folder, step, text):
    if step and (folder / "feed.jsonl").exists():
        (folder / "feed.jsonl").rename(folder / f"feed.{step}.old")
    return appended(folder, 0, text)


def truncated(folder, step, text):
    (folder / "feed.jsonl").write_bytes(b"")
    return appended(folder, 0, text)


def appended(folder, step, text):
    return folder / "feed.jsonl", text


def dated(folder, step, text):
    return folder / f"feed-{step}.gz", gzip.compress(text[:999]) + gzip.compress(text[999:])


def zstd(folder, step, text):
    return folder / "feed.zst", zstandard.compress(text)


@pytest.mark.parametrize(
    ("rotate", "place"),
    [
        (appended, "feed.jsonl"),
        (renamed, "feed.jsonl"),
        (truncated, "feed.jsonl"),
        (dated, "feed-*.gz"),
        (zstd, ""),
    ],
)
def test_following_files_that_are_written_in_pieces_and_rotated(lakes, live, tmp_path, rotate, place):
    if "." in place and "*" not in place:
        (tmp_path / place).touch()
    live.follow(tmp_path / place)
    for step, start in enumerate(range(SEAM, SEAM + 150_000, 50_000)):
        text = "".join(each.text for each in between(start, start + 50_000)).encode()
        path, content = rotate(tmp_path, step, text)
        with path.open("ab", buffering=0) as file:
            for piece in (content[:2], content[2:1_501], content[1_501:]):
                file.write(piece)
                live.status()
        assert_equal(lakes, live.get_features(asked(start + 50_000), with_age=True))
    assert live.status()[1:3] == (len(between(SEAM, SEAM + 150_000)), 0)


def test_a_followed_file_is_read_only_as_far_as_the_request(lakes, tmp_path):
    with FeatureStore(lakes[0].address).live(FEATURES, keep="1m") as live:
        live.follow(written(tmp_path / "whole.jsonl", LINES), venue=BYBIT)
        for time in (START + 400_000, SEAM + 61_234, END - 30_000):
            assert_equal(lakes, live.get_features(asked(time), with_age=True))


def test_a_frame_that_comes_after_its_read_is_counted_and_shows_in_the_comparison(lakes, tmp_path):
    with FeatureStore(lakes[0].address).live(["book_state:imbalance_5"], venue=BYBIT, log=tmp_path) as live:
        feed(live, between(SEAM, SEAM + 5_000))
        live.get_features(asked(SEAM + 7_000))
        feed(live, between(SEAM + 5_000, SEAM + 9_000))
        live.get_features(asked(SEAM + 9_000).to_pandas())
        assert live.status().late
    (row,) = FeatureStore(lakes[1].address).compare_live(tmp_path).to_dicts()
    assert (row["feature"], row["equal"], row["different"]) == ("book_state@1:imbalance_5", 1, 1)
    assert row["first_different_at"] == moment(SEAM + 7_000) and row["live"] != row["lake"]


def test_a_book_that_was_written_a_minute_ago_is_not_current(live, tmp_path):
    path = written(tmp_path / "feed.jsonl", between(SEAM, SEAM + 9_000))
    os.utime(path, (path.stat().st_mtime - 60,) * 2)
    live.follow(path)
    assert live.book().is_empty() and live.status().feeds["state"][0] == "silent"


@pytest.mark.parametrize(("behind", "is_served"), [(20, True), (90, False)])
def test_a_view_waits_an_hour_for_a_feed_that_is_behind(lake, behind, is_served):
    """Past that its rows are lacking, and a view of them is null."""
    end = START + behind * 60_000
    lines, reads = recording(BYBIT, START, end, step=4_000), []
    for order in (None, lambda each: each.received > START + 60_000 and "publicTrade" in each.text):
        with FeatureStore(lake.address).live(["window_context"], venue=BYBIT, keep="1m") as live:
            feed(live, sorted(lines, key=order))
            reads.append(live.get_features(asked(end))["depth_24h"][0])
            problems = live.status().problems
    assert reads[0] > 0 and reads[1] == (pytest.approx(reads[0]) if is_served else None)
    assert bool(problems) != is_served


def test_what_cannot_be_served_is_refused(lakes, live, tmp_path):
    store = FeatureStore(lakes[0].address)
    feed(live, between(SEAM, SEAM + 200_000))
    live.get_features(asked(SEAM + 200_000))
    tomorrow = asked(0).with_columns(ts=datetime.now(UTC) + timedelta(days=1))
    unbuilt = declare(Lake(shutil.copytree(lakes[0].address, tmp_path / "lake")), one_line_view("MID"))
    for message, call in {
        "before the live window": lambda: live.get_features(asked(SEAM)),
        "in the future": lambda: live.get_features(tomorrow),
        "not served live": lambda: live.get_features(asked(SEAM), ["book_shape"]),
        "never seen the venue": lambda: live.get_features(asked(SEAM + 200_000, SPOT)),
        "is a label": lambda: store.live(["forward_1s"]),
        "has not been audited": lambda: FeatureStore(unbuilt.address).live(["mine"]),
        "venue=bybit-linear": lambda: store.live(["book_state"]).feed(LINES[0].text),
        "no file or folder": lambda: live.follow(tmp_path / "absent.jsonl"),
        "has no log": lambda: store.compare_live(tmp_path),
        "is closed": lambda: (live.close(), live.feed("{}")),
    }.items():
        with pytest.raises(DepthstoreError, match=message):
            call()


def test_the_store_imports_no_kernel_until_a_session_is_opened():
    code = "import sys; from depthstore import FeatureStore; FeatureStore.live; print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
