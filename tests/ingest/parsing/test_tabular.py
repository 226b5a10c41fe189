import gzip
import random
from decimal import Decimal

import polars as pl
import pytest

from depthstore.errors import InputError
from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.ingest.parsing.tabular import LINE, find_table
from tests.ingest.readers.samples import lines, written

WANTED = {"unit_price": pl.Float64, "n": pl.Int64, "name": pl.String}


def read(path, block_bytes=10_000):
    table = find_table(SourceFile(path, block_bytes), lambda names: "unit_price" in names)
    return [row for frame in table.frames(WANTED) for row in frame.select(LINE, *WANTED).rows()]


@pytest.mark.parametrize("block_bytes", [1, 10_000])
@pytest.mark.parametrize(
    ("text", "places"),
    [
        ("unit_price,n,name\n1.5,2,x\n0.25,3,\n", (2, 3)),
        ("\ufeffUnit Price ;N;Name\r\n1,5;2;x\r\n0,25;3;\r\n", (2, 3)),
        ("unit_price\tn\tname\r1.5\t2\tx\r0.25\t3\t", (2, 3)),
        ("Export, January\n\nunit_price|n|name\n 1.5 | 2.0 | x \n||\n  \n2.5e-1|3|\n\n", (4, 7)),
        ('sep=,\n"unit_price","n","name"\n"1,5","2","x"\n"0,25","3",""\n', (3, 4)),
        ("unit_price, n, name,\n1.5, 2, x,\n0.25, 3, ,\n", (2, 3)),
        ("unit_price,n,name\n1.5,2,x,\n0.25,3,,\n", (2, 3)),
        ("unit_price,n,name\n1.5,2,x\nunit_price,n,name\n0.25,3,\n", (2, 4)),
        (',note,name,n,unit_price\n0,"a,\nb",x,2,1.5\n1,5" disk,,3,0.25\n', (2, 4)),
    ],
)
def test_a_table_as_people_save_it(tmp_path, text, places, block_bytes):
    assert read(written(tmp_path, text), block_bytes) == [
        (places[0], 1.5, 2, "x"),
        (places[1], 0.25, 3, None),
    ]


@pytest.mark.parametrize("block_bytes", [1, 10_000])
@pytest.mark.parametrize(
    ("row", "message"),
    [
        (b"1.5;2", "2 cells, not 3"),
        (b"1.5;2;x;y", "4 cells, not 3"),
        (b"1,234;2;x", "no thousands separator"),
        (b"1 234.5;2;x", "no thousands separator"),
        (b"about 5;2;x", "unit_price must be a number; got 'about 5'"),
        (b"inf;2;x", "finite"),
        (b"1.5;2.5;x", "whole number"),
        (b"1.5;2;\xe9", "not UTF-8"),
        (b'1.5;2;"x', "never closes"),
    ],
)
def test_a_bad_row_is_named_with_its_line(tmp_path, row, message, block_bytes):
    path = written(tmp_path, b"title\nunit_price;n;name\n1.5;2;x\n\n" + row + b"\n1.5;2;x\n")
    with pytest.raises(InputError, match=f"line 5: .*{message}"):
        read(path, block_bytes)


def test_a_point_among_decimal_commas_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"line 3: .*decimal comma"):
        read(written(tmp_path, "unit_price;n;name\n0,5;1;x\n1.234;1;x\n"))


def test_a_doubled_column_is_refused(tmp_path):
    with pytest.raises(InputError, match="one column named 'n', and has 2"):
        read(written(tmp_path, "unit_price,n,N,name\n"))


@pytest.mark.parametrize("row", ["{};1;x", "{} ;1;x"], ids=["typed", "by way of text"])
def test_floats_equal_their_text(tmp_path, row):
    rng = random.Random(0)
    texts = [
        f"{rng.randrange(10 ** rng.randint(1, 12))}.{rng.randrange(10 ** rng.randint(1, 20))}"
        for _ in range(5000)
    ]
    found = read(written(tmp_path, lines("unit_price;n;name", *map(row.format, texts))))
    assert [price for _, price, *_ in found] == [float(text) for text in texts]


@pytest.mark.parametrize(
    "price", [pl.Series([0.1], dtype=pl.Float32), pl.Series([Decimal("0.1")]), pl.Series(["0.1"])]
)
def test_parquet_numbers_are_as_written_and_paths_are_not_patterns(tmp_path, price):
    with (tmp_path / "a[1]*.parquet").open("wb") as file:
        pl.DataFrame(
            {"Unit Price": price, "n": [2], "name": pl.Series([" x"], dtype=pl.Categorical)}
        ).write_parquet(file)
    assert read(tmp_path / "a[1]*.parquet") == [(1, 0.1, 2, "x")]


def test_parquet_faults(tmp_path):
    path = tmp_path / "a.parquet"
    pl.DataFrame({"unit_price": [1.0, float("inf")], "n": 1, "name": "x"}).write_parquet(path)
    whole = path.read_bytes()
    for content, message in [
        (whole, "row 2: unit_price"),
        (whole[:-20], "cut short"),
        (gzip.compress(whole), "Unpack"),
    ]:
        with pytest.raises(InputError, match=message):
            read(written(tmp_path, content), 1)
