from itertools import pairwise

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from depthstore.book.dictionary import bit_packed, code, run_lengths
from depthstore.lake import TIME, Provenance, Table
from depthstore.lake.parquet.pages import Chunk

SCHEMA = pa.schema(
    {
        "t": TIME,
        "n": pa.int64(),
        "i": pa.int32(),
        "x": pa.float64(),
        "none": pa.float64(),
        "b": pa.bool_(),
        "s": pa.string(),
    }
)


@pytest.mark.parametrize("rows", [1, 7, 8, 129, 5_000, 70_001])
def test_three_independent_readers_get_back_what_was_written(lake, rows):
    rng, table = np.random.default_rng(rows), Table("sample", "", SCHEMA, ())
    expected = []
    with lake.writer(table, (), provenance := Provenance("sample@1", {"a": "é"})) as writer:
        for _ in range(17 if rows == 7 else 2):
            repeats = np.diff(np.sort(np.r_[0, rng.integers(0, rows, rows // 9), rows]))
            times, names = code(rng.integers(0, 2**50, len(repeats))), rng.integers(0, 3, len(repeats))
            valid, flags = rng.random(rows) < 0.99, rng.random(rows) < 0.5
            floats, small, plain = (
                rng.random(rows),
                rng.integers(-3, 300, rows),
                rng.integers(-(2**62), 2**62, rows),
            )
            x, i = code(floats[valid]), code(small)
            chunks = {
                "t": Chunk(times.distinct, run_lengths(times.codes, len(times.distinct), repeats)),
                "n": Chunk(plain[valid], None, valid),
                "i": Chunk(i.distinct, bit_packed(i.codes, len(i.distinct))),
                "x": Chunk(x.distinct, bit_packed(x.codes, len(x.distinct)), valid),
                "none": Chunk(np.empty(0), bit_packed(np.empty(0, np.uint16), 0), np.zeros(rows, bool)),
                "b": Chunk(flags),
                "s": Chunk(["", "bid", "é"], run_lengths(names, 3, repeats)),
            }
            writer.write_coded(rows, chunks)
            texts = np.array(["", "bid", "é"])[np.repeat(names, repeats)]
            columns = [
                np.repeat(times.values(), repeats),
                pa.array(plain, mask=~valid),
                small,
                pa.array(floats, mask=~valid),
            ]
            expected.append(pa.table([*columns, pa.nulls(rows), flags, texts], SCHEMA.names).cast(SCHEMA))
    lake.commit(table, [writer.staged])
    stored, whole = lake.files("sample")[()], pa.concat_tables(expected)
    path = lake.storage.uri(stored.path)
    assert pq.ParquetFile(path, page_checksum_verification=True).read().equals(whole)
    assert pl.read_parquet(path).equals(pl.DataFrame(whole))
    session = duckdb.connect()
    session.execute("set TimeZone = 'UTC'")
    assert session.read_parquet(path).pl().equals(pl.DataFrame(whole))
    latest = pl.DataFrame(whole)["t"].max()
    assert pl.scan_parquet(path).filter(pl.col("t") == latest).collect().height > 0
    assert lake.provenance(stored) == provenance


def test_row_groups_that_are_encoded_in_parallel_join_into_one_file(lake):
    rng, rows = np.random.default_rng(0), 400_000
    columns = [
        np.arange(rows),
        pa.array(rng.integers(-(2**62), 2**62, rows), mask=np.arange(rows) < 200_000),
        rng.integers(-3, 300, rows),
        pa.array(rng.random(rows), mask=rng.random(rows) < 0.01),  # It outgrows its dictionary.
        pa.nulls(rows),
        rng.random(rows) < 0.5,
        rng.choice(["", "bid", "é"], rows),
    ]
    whole = pa.table(columns, SCHEMA.names).cast(SCHEMA)
    table = Table("sample", "", SCHEMA, (), parquet={"use_dictionary": ["x", "none", "s"]})
    with lake.writer(table, (), provenance := Provenance("sample@1", {})) as writer:
        writer.use_all_cores()
        for start, stop in pairwise([0, 1, 1, 10, 1_000, 390_000, rows]):
            writer.write(whole[start:stop], 190_000)
    lake.commit(table, [writer.staged])
    stored = lake.files("sample")[()]
    path, file = lake.storage.uri(stored.path), lake.parquet(stored)
    assert file.num_row_groups == 7
    assert file.read().equals(whole)
    assert pl.read_parquet(path).equals(pl.DataFrame(whole))
    session = duckdb.connect()
    session.execute("set TimeZone = 'UTC'")
    assert session.read_parquet(path).pl().equals(pl.DataFrame(whole))
    assert session.read_parquet(path).filter("n is null and t > make_timestamptz(189999)").shape[0] == 10_000
    assert lake.provenance(stored) == provenance
