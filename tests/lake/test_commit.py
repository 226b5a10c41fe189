"""Snapshots, and the guard against concurrent writers."""

import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from threading import Barrier

import polars as pl
import pyarrow as pa
import pytest
from deltalake import DeltaTable

from depthstore.lake import Day, Lake, Provenance, Table
from depthstore.lake.commit import Conflict

TABLE = Table("sample", "", pa.schema({"x": pa.int64()}))


def put(lake, value, day=1):
    key = Day("venue", "A", date(2025, 1, day))
    lake.commit(
        TABLE, [lake.stage(TABLE, key, Provenance("sample@1", {"x": str(value)}), pa.table({"x": [value]}))]
    )


def values(lake):
    return lake.scan(TABLE).collect()["x"].to_list()


def test_a_lake_stays_as_it_was_opened_even_for_tables_that_it_has_not_read(lake):
    snapshots = [lake]
    for value in range(1, 26):
        put(snapshots[-1], value)
        snapshots.append(Lake(lake.address) if value % 2 else snapshots[-1].latest())
    assert list(map(values, snapshots)) == [[], *([value] for value in range(1, 26))]
    assert values(lake.latest()) == [25] and snapshots[-1].latest() is snapshots[-1]


def test_a_writer_cannot_replace_what_it_has_not_seen(lake):
    put(lake, 1)
    put(lake, 1)
    put(lake, 7, day=2)
    with pytest.raises(Conflict, match="sample venue A 2025-01-01"):
        put(lake, 2)
    assert values(lake.latest()) == [1, 7]


def test_of_writers_that_race_for_one_partition_exactly_one_wins(lake):
    put(lake, 0)
    start = Barrier(4)

    def race(value):
        own = Lake(lake.address)
        start.wait()
        try:
            put(own, value)
        except Conflict:
            return None
        return value

    with ThreadPoolExecutor(4) as pool:
        for first in range(1, 40, 4):
            winners = list(filter(None, pool.map(race, range(first, first + 4))))
            assert winners == values(lake.latest())


def test_any_keys_go_in_one_commit_which_every_reader_follows(lake):
    rng, expected = random.Random(0), {}
    keys = [Day("v", symbol, date(2025, 1, day)) for symbol in ("B", "a/b %2F=é'", "1") for day in (1, 2, 3)]
    for value in range(22):
        *written, removed = rng.sample(keys, 4)
        made = Provenance("sample@1", {"x": str(value)})
        lake.commit(
            TABLE, [lake.stage(TABLE, key, made, pa.table({"x": [value]})) for key in written], [removed]
        )
        expected = {key: x for key, x in expected.items() if key != removed} | dict.fromkeys(written, value)
        lake = lake.latest()
        assert list(lake.files("sample").items()) == list(Lake(lake.address).files("sample").items())
    delta = DeltaTable(f"{lake.address}/sample")
    assert delta.version() == 22
    assert {Day(*row[:3]): row[3] for row in pl.scan_delta(delta).collect().rows()} == expected


def test_a_table_that_was_made_anew_is_read_anew(lake):
    put(lake, 1)
    lake = lake.latest()
    assert values(lake) == [1]
    shutil.rmtree(f"{lake.address}/sample")
    for day in (2, 3):
        put(Lake(lake.address), day, day)
    assert values(lake.latest()) == [2, 3]
