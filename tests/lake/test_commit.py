"""Snapshots, and the guard against concurrent writers."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date
from threading import Barrier

import pyarrow as pa
import pytest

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
