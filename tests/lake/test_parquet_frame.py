from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from depthstore.book.dictionary import bit_packed, code, run_lengths
from depthstore.errors import DepthstoreError
from depthstore.lake import TIME, Lake, Provenance, Table
from depthstore.lake.parquet.pages import Chunk

PROVENANCE = Provenance("sample@1", {"a": "é"})
SCHEMA = pa.schema(
    {
        "t": TIME,
        "n": pa.int64(),
        "i": pa.int64(),
        "x": pa.float64(),
        "none": pa.float64(),
        "b": pa.bool_(),
        "s": pa.string(),
    }
)


def write_sample(lake, rows):
    """Commit row groups of every kind of chunk. Return the lake, the file and the rows that it should hold."""
    rng, table = np.random.default_rng(rows), Table("sample", "", SCHEMA, ())
    expected = []
    with lake.writer(table, (), PROVENANCE) as writer:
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
    lake = Lake(lake.address)
    return lake, lake.files("sample")[()], pa.concat_tables(expected)


@pytest.mark.parametrize("rows", [1, 7, 8, 129, 5_000, 70_001])
def test_three_independent_readers_get_back_what_was_written(lake, rows):
    lake, stored, whole = write_sample(lake, rows)
    path = lake.storage.uri(stored.path)
    assert pq.ParquetFile(path, page_checksum_verification=True).read().equals(whole)
    assert pl.read_parquet(path).equals(pl.DataFrame(whole))
    session = duckdb.connect()
    session.execute("set TimeZone = 'UTC'")
    assert session.read_parquet(path).pl().equals(pl.DataFrame(whole))
    latest = pl.DataFrame(whole)["t"].max()
    assert pl.scan_parquet(path).filter(pl.col("t") == latest).collect().height > 0
    assert lake.provenance(stored) == PROVENANCE


@pytest.mark.parametrize(
    ("field", "options", "problem"),
    [
        (pa.field("n", pa.int64()), {"compression": "snappy"}, "zstd; got 'snappy'"),
        (pa.field("n", pa.int64()), {"compression": None}, "zstd; got None"),
        (pa.field("n", pa.int64()), {"compression": {"n": "gzip"}}, "zstd; got {'n'"),
        (pa.field("n", pa.int64(), nullable=False), {}, "'n' is int64 not null"),
        (pa.field("n", pa.int32()), {}, "'n' is int32"),
        (pa.field("n", pa.timestamp("ns", "UTC")), {}, "'n' is timestamp"),
        (pa.field("n", pa.list_(pa.int64())), {}, "'n' is list"),
    ],
)
def test_a_codec_or_column_that_cannot_be_written_is_refused_and_leaves_no_file(
    lake, field, options, problem
):
    table = Table("sample", "", pa.schema([field]), (), parquet=options)
    with pytest.raises(DepthstoreError, match=problem), lake.writer(table, (), PROVENANCE) as writer:
        writer.write_coded(3, {"n": Chunk(np.arange(3))})
    assert not list(Path(lake.address).rglob("*.parquet"))
