from datetime import date

import numpy as np
import pyarrow as pa
import pytest

from depthstore.lake import TIME, Day, Provenance, Table
from depthstore.market.feeds import Feeds
from depthstore.market.lookup import Lookup, RowSource
from depthstore.market.schemas import GAPS
from depthstore.times import DAY, HOUR, midnight

BOOKS = Table("books", "", pa.schema([("available_at", TIME), ("row", pa.int64())]))


@pytest.mark.parametrize("seed", range(5))
def test_it_finds_what_a_plain_search_does(lake, seed):
    random, rows, gaps, start = np.random.default_rng(seed), [], [], midnight(date(2025, 1, 30))
    for number in (0, 1, 2, 4):
        day, made = (
            Day("v", "s", date.fromordinal(date(2025, 1, 30).toordinal() + number)),
            Provenance("test", {"tables": "gaps"}),
        )
        hours = start + number * DAY + HOUR * np.sort(random.integers(0, 24, random.choice([0, 3, 40])))
        table = pa.table([hours, len(rows) + np.arange(len(hours))], schema=BOOKS.schema)
        lake.commit(BOOKS, [lake.stage(BOOKS, day, made, table, row_group_rows=3)])
        began, detected, end = (start + number * DAY + HOUR * np.sort(random.integers(0, 24, 3))).tolist()
        lake.commit(
            GAPS,
            [lake.stage(GAPS, day, made, pa.table([[began], [detected], [end], ["x"]], schema=GAPS.schema))],
        )
        rows, gaps = rows + hours.tolist(), [*gaps, (began, end)]
    lake = lake.latest()
    times = start + HOUR * random.integers(-5, 170, 400) + random.integers(-1, 2, 400)

    def plain(t, max_age):
        last = max((i for i, at in enumerate(rows) if t - max_age <= at <= t), default=None)
        return None if last is None or any(began < t and end > rows[last] for began, end in gaps) else last

    files, feeds = lake.files("books"), Feeds.of(lake)
    for max_age, keep_bytes in ((0, 0), (2 * HOUR, 300), (3 * DAY, 1 << 20)):
        source = RowSource(
            sorted(files), files.get, BOOKS.schema, max_age, None, lambda _, day: feeds.faults("books", day)
        )
        found = Lookup(lake, keep_bytes).find(source, times, ["row"])
        assert found.aligned()["row"].to_pylist() == [plain(t, max_age) for t in times]
