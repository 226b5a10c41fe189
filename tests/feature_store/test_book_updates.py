"""The input `book_updates`, as a user's view gets it, against a dictionary that replays the vendor's messages."""

import json
import random
import subprocess
import sys
import zipfile

import polars as pl
import pytest

from depthstore import DepthstoreError, FeatureStore, feature_view
from depthstore.book import stretches
from tests.feature_store.lakes import build_views, declare, take
from tests.streams import MIDNIGHT, NOON, bybit, diff, random_bybit, rest, write

COLUMNS = ["side", "price", "size", "previous_size", "level", "at_edge"]
COPY = """
@feature_view(version=1, inputs=["book_updates"], handles_gaps=True)
def copy(book_updates):
    return book_updates.drop("sequence")
"""


def given(lake, path, settings="", **options):
    take(lake, path, **options)
    build_views(declare(lake, COPY, settings), "copy")
    return FeatureStore(lake.address).sql("from features.copy order by date, sequence").select(COLUMNS).rows()


def plain_changes(messages, depth):
    books, rows = {"bid": {}, "ask": {}}, []
    for message in messages:
        for side, sign in (("bid", 1), ("ask", -1)):
            book, changes = books[side], [tuple(map(float, each)) for each in message["data"][side[0]]]
            before, previous = dict(book), []
            if is_snapshot := message["type"] == "snapshot":
                book.clear()
            for price, size in changes:
                previous.append(book.pop(price, 0))
                book |= {price: size} if size else {}
            for (price, size), old in zip(changes, previous, strict=True):
                was, now = (sum(sign * other > sign * price for other in each) for each in (before, book))
                entered, left = size > 0 == old and was >= depth, old > 0 == size and now >= depth
                edge = (entered and was == len(before)) or (left and now == len(book))
                rows.append(
                    (side, price, size, *((None, now + 1, False) if is_snapshot else (old, was + 1, edge)))
                )
    return rows


def top_of_a_deeper_book(count, depth, start=NOON):
    """A feed that shows the first levels, and the prices that entered or left it though nobody touched them."""
    rng, shown, messages, untouched = random.Random(0), [{}, {}], [], []
    sides = [dict.fromkeys(range(100, 200, 2), 1), dict.fromkeys(range(201, 300, 2), 1)]
    for number in range(count):
        changes = []
        for k, book in enumerate(sides):
            touched = 199 - rng.randrange(2 * depth) if k == 0 else 200 + rng.randrange(2 * depth)
            book[touched] = rng.choice([0, rng.randrange(1, 9)])
            top = dict(sorted(((p, size) for p, size in book.items() if size), reverse=k == 0)[:depth])
            changed = [(p, top.get(p, 0)) for p in shown[k] | top if shown[k].get(p) != top.get(p)]
            untouched += [number > 0 and p != touched for p, _ in changed]
            changes.append(changed)
            shown[k] = top
        messages.append(
            bybit("delta" if number else "snapshot", 9 + number, start + 100 * number, *changes, depth=depth)
        )
    return messages, untouched


def test_it_equals_a_dictionary_across_checkpoints_and_midnight(lake, tmp_path, monkeypatch):
    monkeypatch.setattr(stretches, "MOST_MESSAGES", 37)
    messages = random_bybit(3, 300, start=MIDNIGHT - 15_000)
    assert given(lake, write(tmp_path / "a.jsonl", messages)) == plain_changes(messages, 200)


def test_a_level_that_only_crosses_the_edge_of_the_feed_is_marked(lake, tmp_path):
    messages, untouched = top_of_a_deeper_book(400, 5)
    rows = given(lake, write(tmp_path / "a.jsonl", messages))
    assert rows == plain_changes(messages, 5)
    marks = [(row[-1], expected) for row, expected in zip(rows, untouched, strict=True)]
    assert marks.count((True, True)) > 50 and (False, True) not in marks
    # The feed cannot tell a cancel of its last level from that level being pushed out only if another takes its place.
    assert (True, False) not in marks


@pytest.mark.parametrize(
    ("name", "depth"), [("orderbook.200.BTCUSDT.jsonl", 200), ("xrpusdt-ob500.data.zip", 500)]
)
def test_it_equals_a_dictionary_on_real_files(lake, real, name, depth):
    path = real / "bybit-linear" / name
    source = next(zipfile.Path(path).iterdir()) if path.suffix == ".zip" else path
    messages = [json.loads(line[line.index("{") :]) for line in source.read_text().splitlines()]
    rows = given(lake, path)
    assert rows == plain_changes(messages, depth) and any(row[-1] for row in rows)


def test_messages_that_leave_no_book_are_left_out(lake, tmp_path):
    messages = [
        bybit("snapshot", 5, NOON, [(99, 1)], [(101, 1)]),
        bybit("delta", 7, NOON + 100, [(99, 2)]),
        bybit("snapshot", 20, NOON + 200, [(98, 3)], []),
        bybit("delta", 21, NOON + 300, [(98, 4)]),
    ]
    rows = given(lake, write(tmp_path / "a.jsonl", messages))
    assert [row[1:4] for row in rows] == [(99, 1, None), (101, 1, None), (98, 3, None), (98, 4, 3)]


@pytest.mark.parametrize(("settings", "unproven"), [("", None), ("accept_unproven_levels = true", 0)])
def test_the_size_before_is_unknown_beyond_a_partial_snapshot(lake, tmp_path, settings, unproven):
    messages = [
        rest(10, NOON, [(99, 1), (98, 1)], [(101, 1), (102, 1)]),
        diff(11, 11, NOON + 100, [(98, 5), (90, 7)]),
    ]
    rows = given(lake, write(tmp_path / "a.jsonl", messages), settings, venue="binance-spot")
    assert rows[-2:] == [("bid", 98, 5, 1, 2, False), ("bid", 90, 7, unproven, 3, False)]


def test_a_leak_through_it_is_found_and_reading_imports_no_numba(lake, tmp_path):
    take(lake, write(tmp_path / "a.jsonl", random_bybit(1, 100)))
    views = """
    @feature_view(version=1, inputs={"book_updates": ["level"]}, lookback="1s", cadence="1s")
    def honest(book_updates):
        return book_updates.group_by_dynamic("available_at", every="1s", label="right").agg(pl.col("level").sum())

    @feature_view(version=1, inputs={"book_updates": ["level"]}, lookback="1s", cadence="1s")
    def early(book_updates):
        return book_updates.group_by_dynamic("available_at", every="1s").agg(pl.col("level").sum())
    """
    problems = build_views(declare(lake, views), "honest", "early", audit=True)
    assert problems["honest@1"] is None and "sees the future" in problems["early@1"]
    read = (
        "import sys, depthstore\n"
        f"rows = depthstore.FeatureStore({lake.address!r}).sql('from features.honest')\n"
        "assert rows.height == 10 and 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", read], check=True)


@pytest.mark.parametrize("options", [{"lookback": "2h"}, {"restarts_daily": True}])
def test_a_reach_that_would_not_fit_in_memory_is_refused(options):
    with pytest.raises(DepthstoreError, match="Sum it into bars"):
        feature_view("long", version=1, inputs=["book_updates"], **options)(pl.DataFrame.clone)
