"""Symbols that look like paths, SQL, formulas or HTML stay text wherever they are written."""

import csv
import io
import json
from pathlib import Path

import polars as pl

from depthstore import FeatureStore
from depthstore.ingest.pipeline import ingest
from depthstore.lake import Lake
from depthstore.lake.gc import delete_garbage, find_garbage
from tests.operations.lakes import through_catalog
from tests.operations.processes import succeed

SYMBOLS = sorted(
    ["../../OUT", "A'); DROP VIEW BOOKS;--", "=CMD|' /C CALC'!A0", "<IMG SRC=X>", "A%2FB *[1]?#\\É"]
)


def write_books(path, price=100):
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = csv.writer(file)
        rows.writerow(["timestamp", "symbol", "bid_price_1", "bid_size_1", "ask_price_1", "ask_size_1"])
        for number, symbol in enumerate(SYMBOLS):
            for second in range(3):
                rows.writerow([f"2025-01-30T12:00:0{second}Z", symbol, price + number, 1 + second, 200, 1])
    return path


def check_symbols(lake, folder):
    """Through ingest, a correction, gc, SQL and Polars."""
    for price in (50, 100):
        assert not ingest(lake, [write_books(folder / "books.csv", price)], venue="some/../venue").failed
    garbage = find_garbage(lake, 0)
    assert len(garbage) == len(SYMBOLS)
    delete_garbage(lake, garbage)
    expected = [(symbol, 100 + number) for number, symbol in enumerate(SYMBOLS)]
    query = "select distinct symbol, bid_price_1 from books order by 2"
    assert FeatureStore(lake.address).sql(query).rows() == expected
    assert (
        sorted(lake.latest().scan("books").select("symbol", "bid_price_1").unique().collect().rows())
        == expected
    )
    return query, expected


def test_hostile_symbols_stay_text(tmp_path):
    lake = Lake.create(tmp_path / "deep" / "lake")
    query, expected = check_symbols(lake, tmp_path)
    books = Path(lake.address, "books")
    assert {len(path.relative_to(books).parts) for path in books.rglob("*-*.parquet")} == {4}
    assert {path.name for path in tmp_path.iterdir()} == {"deep", "books.csv"}
    assert through_catalog(lake.address, query) == expected
    assert sorted(pl.read_delta(str(books)).select("symbol", "bid_price_1").unique().rows()) == expected

    as_json = json.loads(succeed("sql", query, "--format=json", "--lake", lake.address))
    assert [row["symbol"] for row in as_json] == SYMBOLS
    _, *cells = csv.reader(io.StringIO(succeed("sql", query, "--format=csv", "--lake", lake.address)))
    assert [row[0] for row in cells] == [f"'{each}" if each[0] == "=" else each for each in SYMBOLS]

    succeed("build", "--select=book_state", "--lake", lake.address)
    mids = through_catalog(
        lake.address, "select distinct symbol, 2 * mid - 200 from features.book_state order by 2"
    )
    assert mids == expected
    status = succeed("status", "--lake", lake.address)
    assert all(symbol in status for symbol in SYMBOLS)
    succeed("report", "--lake", lake.address)
    page = Path(lake.address, "report.html").read_text(encoding="utf-8")
    assert "&lt;IMG SRC=X&gt;" in page and "<IMG SRC=X>" not in page
