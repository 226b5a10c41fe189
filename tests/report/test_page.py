from datetime import date

import polars as pl
from typer.testing import CliRunner

from depthstore.cli import make_app
from depthstore.lake import Day
from depthstore.market.schemas import books_table
from depthstore.report.page import render
from depthstore.report.sections import coverage
from depthstore.times import midnight
from tests.minute_lake import put


def add_books(lake, symbol, *days):
    for day in (date(2024, 1, number) for number in days):
        put(lake, books_table(20), Day("venue", symbol, day), pl.DataFrame({"ts": [midnight(day)] * 2}))
    return lake.latest()


def test_an_empty_lake_gets_a_page_that_says_so(lake, tmp_path):
    output = tmp_path / "new" / "page.html"
    result = CliRunner().invoke(make_app(), ["report", "--lake", lake.address, "--output", str(output)])
    assert result.exit_code == 0 and result.stdout.strip() == str(output)
    assert "no books or trades" in output.read_text() and "has not been built" in output.read_text()


def test_coverage_counts_missing_and_unchecked_days(lake):
    lake = add_books(lake, "X", 1, 2, 5)
    notice, _, totals, _ = coverage.blocks(lake)
    assert notice.text.startswith("3 instrument-days have not been checked")
    assert totals.frame.select("days", "missing", "books", "trades").row(0) == (3, 2, 6, 0)


def test_a_symbol_stays_text(lake):
    lake = add_books(lake, r"<b>$\bad$", 1)
    page = render(lake)
    assert r"&lt;b&gt;$\bad$" in page and "<b>" not in page
