from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from depthstore.book.dictionary import code
from depthstore.errors import DepthstoreError
from depthstore.ingest.days.encodings import differences, encoded, packed, runs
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
        "steps": pa.int64(),
        "count": pa.int32(),
        "time": TIME,
        "never": TIME,
        "few": pa.float64(),
        "many": pa.float64(),
        "flag": pa.bool_(),
        "text": pa.string(),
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
            steps = rng.integers(-(2**63), 2**63, rows) >> np.repeat(rng.integers(0, 64, rows), 50)[:rows]
            by_type = pa.table(
                {
                    "count": pa.array(small, pa.int32(), mask=flags),
                    "time": pa.array(np.cumsum(abs(small)), TIME, mask=~valid),
                    "never": pa.nulls(rows, TIME),
                    "few": pa.array(small / 10, mask=flags),
                    "many": floats,
                    "flag": pa.array(flags, mask=~valid),
                    "text": pa.array(small.astype(str), mask=flags),
                }
            )
            chunks = {
                "t": runs(*times, repeats),
                "n": Chunk(plain[valid], None, valid),
                "i": packed(*code(small)),
                "x": packed(*code(floats[valid]))._replace(valid=valid),
                "none": packed(*code(np.empty(0)))._replace(valid=np.zeros(rows, bool)),
                "b": Chunk(flags),
                "s": runs(["", "bid", "é"], names, repeats),
                "steps": differences(steps),
            }
            writer.write_coded(rows, chunks | encoded(by_type)[1])
            texts = np.array(["", "bid", "é"])[np.repeat(names, repeats)]
            columns = [
                np.repeat(times.values(), repeats),
                pa.array(plain, mask=~valid),
                small,
                pa.array(floats, mask=~valid),
            ]
            columns += [pa.nulls(rows), flags, texts, steps, *by_type.columns]
            expected.append(pa.table(columns, SCHEMA.names).cast(SCHEMA))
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
        (pa.field("n", pa.int16()), {}, "'n' is int16"),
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
