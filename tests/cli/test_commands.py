import csv
import gzip
import json
import subprocess
import sys

import duckdb
import pyarrow.parquet as pq
import pytest

from tests.streams import NOON, bybit, write


def depthstore(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "depthstore", *map(str, arguments)], capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def ingested(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    write(folder / "in" / "good.data", [bybit("snapshot", 5, NOON, [(99.5, 1), (98, 2)], [(101, 3)])])
    (folder / "in" / "notes.txt").write_text("\x1b[2Jnot market data")
    return folder / "lake", depthstore(
        "ingest", folder / "in", "--venue", "bybit-spot", "--lake", folder / "lake"
    )


def test_ingest_lists_bad_files_and_keeps_the_good(ingested):
    lake, done = ingested
    assert done.returncode == 1 and "1 read, 0 unchanged, 1 refused" in done.stdout
    assert "notes.txt" in done.stderr and "Traceback" not in done.stderr and "\x1b" not in done.stderr
    with duckdb.connect(lake / "catalog.duckdb", read_only=True) as client:
        assert client.sql("select symbol, bid_price_1 from books").fetchall() == [("ABCUSDT", 99.5)]


def test_sql_formats(ingested, tmp_path):
    sql = "select available_at, bid_price_2, ask_price_2, '=1+1' as formula, '-0.4%' as figure from books"
    (row,) = json.loads(depthstore("sql", sql, "--format", "json", "--lake", ingested[0]).stdout)
    assert list(row.values()) == ["2025-01-31T12:00:00.001000Z", 98, None, "=1+1", "-0.4%"]
    depthstore("sql", sql, "--output", tmp_path / "out.csv", "--lake", ingested[0])
    rows = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert rows == [list(row), ["2025-01-31T12:00:00.001000Z", "98.0", "", "'=1+1", "-0.4%"]]


def test_sql_output_goes_by_the_whole_name(ingested, tmp_path):
    arguments = ("sql", "select 1 as a, 'x' as b", "--lake", ingested[0], "--output")
    for name in ("out.tsv", "out.csv.gz"):
        depthstore(*arguments, tmp_path / name)
    assert (tmp_path / "out.tsv").read_text() == "a\tb\n1\tx\n"
    assert gzip.decompress((tmp_path / "out.csv.gz").read_bytes()) == b"a,b\n1,x\n"
    assert "does not say a format" in depthstore(*arguments, tmp_path / "out.xlsx").stderr
    assert not (tmp_path / "out.xlsx").exists()


def test_sql_output_keeps_the_order_and_types_of_many_rows_and_a_late_error_leaves_no_file(
    ingested, tmp_path
):
    rows = "select range as n, range::hugeint as wide, range % 2 = 0 as even, md5('')::uuid as id from range(300000)"
    arguments = ("--lake", ingested[0], "--output", tmp_path / "out.parquet")
    failed = depthstore("sql", f"select if(n = 299999, error('late'), n) from ({rows})", *arguments)
    assert failed.stderr == "error: Invalid Input Error: late\n" and not list(tmp_path.iterdir())
    depthstore("sql", rows, *arguments)
    duckdb.sql(rows).write_parquet(str(tmp_path / "direct.parquet"))
    ours, direct = (pq.read_table(tmp_path / name) for name in ("out.parquet", "direct.parquet"))
    assert ours.schema.types == direct.schema.types and ours.columns == direct.columns


def test_failures_exit_non_zero_with_a_message(ingested, tmp_path):
    for arguments, message in [
        (("sql", "select nothing from books", "--lake", ingested[0]), "nothing"),
        (("sql", "select 1", "--lake", tmp_path), "There is no lake"),
        (
            ("book", "bybit-spot", "ABCUSDT", "--at", "2025-01-31T12:00", "--lake", ingested[0]),
            "no trustworthy book",
        ),
        (("demo", "--lake", ingested[0]), "holds real data"),
    ]:
        done = depthstore(*arguments)
        assert (
            (done.returncode, done.stdout) == (1, "")
            and message in done.stderr
            and "Traceback" not in done.stderr
        )


def test_book(ingested):
    done = depthstore(
        "book", "bybit-spot", "ABCUSDT", "--at", "2025-01-31 13:00:01+01:00", "--lake", ingested[0]
    )
    assert [line.split() for line in done.stdout.splitlines()[2:]] == [
        ["1", "99.5", "1.0", "101.0", "3.0"],
        ["2", "98.0", "2.0", "NULL", "NULL"],
    ]
