import shutil
from datetime import UTC, date, datetime

import polars as pl
import pyarrow as pa
import pytest

from depthstore.errors import DepthstoreError
from depthstore.lake import Day, Lake, Provenance, Table
from tests.streams import query

TABLE = Table("sample", "", pa.schema({"x": pa.int64()}))
DAY = Day("venue", "007", date(2025, 1, 30))


def put(lake, value, day=DAY):
    lake.latest().commit(
        TABLE, [lake.stage(TABLE, day, Provenance("sample@1", {"x": str(value)}), pa.table({"x": [value]}))]
    )
    return lake.latest()


def test_a_partition_is_invisible_until_committed_and_then_replaces_the_old(lake):
    lake = put(lake, 1)
    staged = lake.stage(TABLE, DAY, Provenance("sample@2", {}), pa.table({"x": [2]}))
    assert query(lake, "from sample").rows() == [(*DAY, 1)]
    lake.commit(TABLE, [staged])
    assert lake.scan(TABLE).collect().rows() == [(*DAY, 1)]
    lake = lake.latest()
    assert query(lake, "from sample").rows() == lake.scan(TABLE).collect().rows() == [(*DAY, 2)]
    assert lake.is_current("sample", DAY, Provenance("sample@2", {}))
    assert pl.read_delta(f"{lake.address}/sample").rows() == [(*DAY, 2)]


def test_as_of_goes_by_commit_times_on_a_copy(lake, tmp_path):
    put(lake, 1)
    then = datetime.now(UTC)
    put(lake, 2)
    copy = shutil.copytree(lake.address, tmp_path / "copy", copy_function=shutil.copy)
    assert query(Lake(copy, as_of=then), "select x from sample").item() == 1
    assert not Lake(copy, as_of="2020-01-01").files("sample")
    with pytest.raises(DepthstoreError, match="read-only"):
        put(Lake(copy, as_of=then), 3)


def test_names_and_paths_stay_text(tmp_path):
    lake, day = Lake.create(tmp_path / "it's [1] %41*"), DAY._replace(symbol="../A'; --%2F=é")
    lake = put(lake, 1, day)
    assert query(lake, "from sample").rows() == lake.scan(TABLE).collect().rows() == [(*day, 1)]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("format_version = 2", "Upgrade depthstore"),
        ("[qualty]", "not a setting"),
        ("depth = 5", "from 20"),
        ("a =", "line 1|end of"),
    ],
)
def test_bad_settings_are_named(lake, text, problem):
    lake.storage.put("depthstore.toml", text.encode())
    with pytest.raises(DepthstoreError, match=f"depthstore.toml: .*({problem})"):
        Lake(lake.address)
