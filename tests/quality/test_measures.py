"""The measures read levels in blocks and rows in groups. Nothing may be missed where those meet."""

import polars as pl
import pytest

from depthstore.lake import Provenance
from depthstore.market.schemas import books_table
from depthstore.quality.measures import FIRST_AT, measure
from depthstore.times import MINUTE, midnight
from tests.quality.days import DATE, add, changed, day, minute_books, take, with_settings


@pytest.mark.parametrize("rows_a_group", [7, 1_000])
def test_faults_are_found_at_any_level_and_across_row_groups(lake, rows_a_group):
    lake = with_settings(lake, "depth = 45")
    books = minute_books(depth=45, rows=100)
    for row, level in enumerate((20, 21, 22, 41, 42, 45), 3):
        books = changed(books, [row], **{f"ask_price_{level}": pl.col(f"ask_price_{level - 1}")})
    books = changed(books, [14], bid_size_45=-1.0)
    bids = [name for name in books.columns if name.startswith("bid")]
    books = changed(books, range(50, 81), **{name: books[name][50] for name in bids})
    lake = take(lake, add(lake, "books", "ABC", books))
    table, rows = books_table(45), lake.parquet(lake.files("books")[day("ABC")]).read()
    lake.commit(table, [lake.stage(table, day("ABC"), Provenance("regrouped", {}), rows, rows_a_group)])

    found, hours = measure(lake.latest(), day("ABC"), {})
    assert (found["books.level_order"], found["books.positive_levels"]) == (0.06, 0.01)
    assert (found["books.level_order" + FIRST_AT] - midnight(DATE)) // MINUTE == 3
    assert (found["books.still_side"], found["books.frozen_side"]) == (30 * 60, 30)
    assert [(each["hour"], each["books"]) for each in hours] == [(0, 60), (1, 40)]
