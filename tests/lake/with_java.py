"""Run by `.ci/java`, which installs Java and pyspark. The file's name keeps it out of `make test`."""

import io
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import csv

from depthstore.lake import TIME, Lake
from depthstore.simulate import TickMarket, write_bybit, write_tardis_updates
from tests.lake.test_parquet_frame import write_sample
from tests.streams import load

PARQUET_TYPES = {
    TIME: "int64 {} (TIMESTAMP(MICROS,true))",
    pa.int64(): "int64 {}",
    pa.int32(): "int32 {}",
    pa.float64(): "double {}",
    pa.bool_(): "boolean {}",
    pa.string(): "binary {} (STRING)",
}


def as_printed(table):
    """Times as microseconds, and doubles as their bits."""
    columns = (column.combine_chunks() for column in table.columns)
    exact = [each.view(pa.int64()) if each.type in (TIME, pa.float64()) else each for each in columns]
    return pa.table(exact, table.column_names)


def assert_java_agrees(lake, stored):
    jars = Path(find_spec("pyspark").origin).parent / "jars" / "*"
    program = Path(__file__).with_name("PrintParquet.java")
    done = subprocess.run(["java", "-cp", jars, program, lake.storage.uri(stored.path)], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    printed, rows = io.BytesIO(done.stdout), lake.parquet(stored).read()
    columns = [f"optional {PARQUET_TYPES[each.type].format(each.name)}" for each in rows.schema]
    assert printed.readline().decode().rstrip().split("\t") == columns
    expected = as_printed(rows)
    found = csv.read_csv(
        printed,
        csv.ReadOptions(column_names=expected.column_names),
        csv.ParseOptions(delimiter="\t"),
        csv.ConvertOptions(column_types=expected.schema, null_values=["\\N"], strings_can_be_null=True),
    )
    assert [name for name in expected.column_names if not found[name].equals(expected[name])] == []


@pytest.mark.parametrize(("write", "venue"), [(write_bybit, "bybit-linear"), (write_tardis_updates, None)])
def test_java_reads_an_ingested_stream_as_pyarrow_does(lake, tmp_path, write, venue):
    load(lake, *write(TickMarket(length="1h"), tmp_path / "in"), venue=venue)
    lake = Lake(lake.address)
    (stored,) = lake.files("book_updates").values()
    file = lake.parquet(stored)
    assert file.num_row_groups >= 3
    # Tardis has no update ids.
    assert file.read(["update_id"])["update_id"].null_count == (0 if venue else stored.rows)
    assert_java_agrees(lake, stored)
    assert_java_agrees(lake, *lake.files("books").values())


def test_java_reads_nulls_among_values_in_every_kind_of_chunk(lake):
    lake, stored, _ = write_sample(lake, 70_001)
    assert_java_agrees(lake, stored)
