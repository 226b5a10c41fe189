"""Random sequences of commands and mishaps, held to the plain model of `kept_rows`.

DEPTHSTORE_TEST_SEQUENCES is how many to run, and DEPTHSTORE_TEST_FIRST_SEQUENCE the seed of the first.
"""

import os
import random
import shutil
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from depthstore.cli.commands.build import build
from depthstore.cli.commands.forget import forget
from depthstore.cli.commands.gc import gc
from depthstore.cli.commands.ingest import ingest
from depthstore.lake import Lake, catalog, commit
from depthstore.lake import gc as garbage
from depthstore.lake.log_damage import commit_path
from tests.deriving import left_to_do
from tests.operations.kept_rows import (
    KINDS,
    MAPPING,
    SERIES,
    SLOTS,
    SLOTS_A_DAY,
    SNAPSHOT_EVERY,
    Content,
    Model,
    text_of,
    time_of,
)

FIRST = int(os.environ.get("DEPTHSTORE_TEST_FIRST_SEQUENCE", "0"))
SEQUENCES = int(os.environ.get("DEPTHSTORE_TEST_SEQUENCES", "12"))
# Few sequences change the latency between two readings of the same bytes, or cut or correct a file at a shared row.
RARE = (1045, 1233, 1244, 1297, 1409, 2422)
STEPS = 8
SLOT_AT = {time_of(slot): slot for slot in range(SLOTS)}


class Killed(BaseException):
    """Stops a command between two commits. `test_kills.py` kills real processes, which is too slow here."""


class World:
    """Source folders and a lake, with the model of what the lake should hold."""

    def __init__(self, root, seed, kind, monkeypatch):
        self.root, self.rng, self.monkeypatch = root, random.Random(seed), monkeypatch
        self.kind, self.model, self.lake = kind, Model(), Lake.create(root / "lake")
        self.tables = ["books", "trades"]
        if kind in SERIES:
            self.tables = list({"series.funding", SERIES[kind][0]})
        self.folders, self.watched, self.files = [root / "a", root / "b"], set(), {}
        self.serial, self.latency, self.is_retimed = 0, 1, True
        self.read_with = {}
        self.configure()

    # What happens to the files.

    def new_file(self):
        rows = {slot: 1 for slot in self.some_slots() if self.rng.random() < 0.8} or {0: 1}
        self.write(self.new_path(), rows)

    def rotate(self):
        self.write(self.some_file(), dict.fromkeys(self.some_slots(), 1))

    def append(self):
        rows = self.files[path := self.some_file()].rows
        self.write(path, rows | dict.fromkeys(range(max(rows) + 1, SLOTS)[: self.rng.randint(1, 6)], 1))

    def truncate(self):
        rows = list(self.files[path := self.some_file()].rows.items())
        self.write(path, dict(rows[: self.rng.randint(1, len(rows))]))

    def correct(self):
        rows = dict(self.files[path := self.some_file()].rows)
        slot = self.rng.choice(list(rows))
        rows[slot] = self.serial + 2
        if {slot - 1, slot + 1} <= rows.keys() and 1 < slot % SLOTS_A_DAY < 6 and self.rng.random() < 0.5:
            del rows[slot]
        self.write(path, rows)

    def copy(self):
        old, new = self.some_file(), self.new_path()
        self.files[shutil.copy(old, new)] = self.files[old]
        self.take(new.parent)

    def move(self):
        old, new = self.some_file().parent, self.root / f"moved{self.next_serial()}"
        self.folders[self.folders.index(old)] = old.rename(new)
        self.files = {
            new / path.name if path.parent == old else path: each for path, each in self.files.items()
        }
        self.take(new)

    def delete(self):
        del self.files[path := self.some_file()]
        path.unlink()

    def unmount(self):
        folder = self.some_file().parent
        away = folder.rename(self.root / "away")
        self.rng.choice([self.build, self.forget, self.change_latency])()
        away.rename(folder)

    # Commands, and what happens to the lake.

    def take(self, folder):
        if self.found_in([folder]):
            self.run(ingest, [folder], venue="bybit-spot", symbol="ABCUSDT")
            self.watched.add(folder)
            self.note_read([folder])

    def build(self):
        self.run(build, select=self.tables)
        self.note_read(self.watched)
        self.is_retimed = True
        assert not left_to_do(self.lake, *self.tables)

    def forget(self):
        if self.model.history:
            path = self.rng.choice(sorted(self.model.history))
            at_hand = self.at_hand(but=path)
            forget([path], lake=self.lake.address)
            self.model.forget(path, at_hand)

    def change_latency(self):
        self.latency, self.is_retimed = (
            self.rng.choice([each for each in (1, 4, 25) if each != self.latency]),
            False,
        )
        self.configure()
        if self.rng.random() < 0.5:
            self.build()

    def damage_last_commit(self):
        name, version = self.rng.choice(sorted(self.lake.latest().versions.items()))
        path = Path(self.lake.address, commit_path(name, version.number))
        path.write_bytes(path.read_bytes()[: self.rng.choice([0, 50])])
        self.build()

    def lose_registry(self):
        self.build()
        shutil.rmtree(Path(self.lake.address, "sources", "_delta_log"))
        self.build()

    def gc(self):
        gc("0s", yes=True, lake=self.lake.address)

    # The rest serves those.

    def run(self, command, *arguments, **options):
        """Now and then the command is killed at one of its commits first, and `gc` may follow."""
        if self.rng.random() < 0.15:
            append, left = commit._append, iter(range(self.rng.randint(0, 6)))

            def until_killed(*each):
                if next(left, None) is None:
                    raise Killed
                append(*each)

            with self.monkeypatch.context() as patch, suppress(Killed):
                patch.setattr(commit, "_append", until_killed)
                command(*arguments, **options, lake=self.lake.address)
            if self.rng.random() < 0.5:
                self.gc()
        command(*arguments, **options, lake=self.lake.address)

    def at_hand(self, but):
        """The contents that can be read again from a file. After a new latency, that waits for an ingest or a build."""
        return {
            content
            for path, content in self.files.items()
            if self.is_retimed
            and self.read_with.get(path) == self.latency
            and path != but
            and path.exists()
            and content in self.model.history.get(path, ())
        }

    def found_in(self, folders):
        return [
            path
            for path in self.files
            if path.parent in folders and path.exists() and path not in self.model.ignored
        ]

    def note_read(self, folders):
        for path in self.found_in(folders):
            self.read_with[path] = self.latency
            self.model.read(path, self.files[path], self.at_hand(but=path))

    def configure(self):
        text = f"[build]\nworkers = 1\n[ingest]\nlatency_ms = {self.latency}\n"
        text += MAPPING * (self.kind == "own series")
        Path(self.lake.address, "depthstore.toml").write_text(text)

    def next_serial(self):
        self.serial += 1
        return self.serial

    def new_path(self):
        (folder := self.rng.choice(self.folders)).mkdir(exist_ok=True)
        return folder / f"{self.next_serial()}.txt"

    def some_slots(self):
        return range(self.rng.randrange(SLOTS), SLOTS)[: self.rng.randint(1, 12)]

    def some_file(self):
        if not self.files:
            self.new_file()
        return self.rng.choice(sorted(self.files))

    def write(self, path, rows):
        """Empty lines at the end make each content's bytes its own."""
        path.write_text(text_of(self.kind, rows) + "\n" * self.next_serial())
        self.files[path] = Content(rows)
        self.build() if path.parent in self.watched and self.rng.random() < 0.3 else self.take(path.parent)

    def stored(self, table, size):
        """The slot, size and latency of each row."""
        lake, rows = self.lake.latest(), []
        for day, file in lake.files(table).items():
            for row in lake.parquet(file).read(use_threads=False).to_pylist():
                ts, at = (round(row[name].timestamp() * 1000) for name in ("ts", "available_at"))
                assert row["available_at"].date() == day.date
                if row.get("side") != "ask":
                    rows.append((SLOT_AT[ts], row[size], at - ts))
        return rows

    def check(self):
        table = {"stream": "book_updates", "snapshots": "books"}.get(self.kind, "trades")
        table, size = SERIES.get(self.kind, (table, "bid_size_1" if table == "books" else "size"))
        rows = self.stored(table, size)
        (must, may), slots = (
            self.model.expected(self.kind),
            [slot for slot, *_ in rows],
        )
        assert must <= set(slots), "rows were lost"
        assert {row[:2] for row in rows} <= may, "rows are there that were forgotten or replaced"
        # Two files that disagree on a trade are taken to have two trades.
        counts = Counter(row[:2] for row in rows) if table == "trades" else Counter(slots)
        assert max(counts.values(), default=1) == 1, "rows are there twice"
        assert slots == sorted(slots)
        assert not self.is_retimed or {row[2] for row in rows} <= {self.latency}
        if self.kind == "stream":
            unbroken = [
                row for row in rows if set(range(row[0] - row[0] % SNAPSHOT_EVERY, row[0])) <= set(slots)
            ]
            # What is left of a file after newer bytes has books only if those are shown to have changed nothing.
            books, seams = self.stored("books", "bid_size_1"), self.model.seams
            absent = {row[0] for row in unbroken} - {row[0] for row in books}
            assert books == [row for row in unbroken if row[0] not in absent]
            assert all(seams.intersection(range(n - n % SNAPSHOT_EVERY, n)) for n in absent)


STEP_WEIGHTS = {
    **dict.fromkeys(["new_file", "rotate", "delete"], 3),
    **dict.fromkeys(["append", "truncate", "correct", "forget", "change_latency", "gc"], 2),
    **dict.fromkeys(["copy", "move", "unmount", "damage_last_commit", "lose_registry", "build"], 1),
}


CASES = [
    *((seed, KINDS[seed % len(KINDS)]) for seed in sorted({*range(FIRST, FIRST + SEQUENCES), *RARE})),
    *((seed, list(SERIES)[seed % len(SERIES)]) for seed in range(FIRST, FIRST + SEQUENCES // 3)),
]


@pytest.mark.parametrize(("seed", "kind"), CASES)
def test_a_lake_holds_every_row_that_was_not_forgotten_or_replaced(seed, kind, tmp_path, monkeypatch):
    # The catalog takes a large share of each command's time, and holds no rows.
    for module in (catalog, garbage):
        monkeypatch.setattr(module, "write_catalog", lambda lake: None)
    world = World(tmp_path / "world", seed, kind, monkeypatch)
    steps = world.rng.choices(list(STEP_WEIGHTS), list(STEP_WEIGHTS.values()), k=STEPS)
    for step in ("new_file", *steps, "build"):
        print(step)
        getattr(world, step)()
        print({path.name: each.rows for path, each in world.files.items()})
        world.check()
    shutil.rmtree(world.root)
