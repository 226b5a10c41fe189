"""A zip or tar of several files."""

import gzip
import io
import json
import tarfile
import zipfile

import pytest

from depthstore import simulate
from depthstore.ingest.pipeline import forget, ingest, rebuild
from depthstore.lake import Lake
from tests.streams import NOON, bybit, diff, load, query, rest

BYBIT = {"venue": "bybit-linear"}


@pytest.fixture(params=["zip", "tar", "tar.gz", "tar.xz"])
def packed(request, tmp_path):
    def pack(members):
        path = tmp_path / f"several.{request.param}"
        if request.param == "zip":
            with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
                for name, content in members.items():
                    archive.writestr(name, content)
            return path
        with tarfile.open(path, f"w:{request.param[4:]}") as tar:
            for name, content in members.items():
                member = tarfile.TarInfo(name)
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
        return path

    return pack


def hour(*hours):
    messages = (
        bybit("snapshot", each + 2, NOON + each * 3_600_000, [(99, each + 1)], [(101, 1)]) for each in hours
    )
    return "".join(json.dumps(each) + "\n" for each in messages).encode()


def test_members_give_what_their_folder_gives(lake, tmp_path, packed):
    market = simulate.TickMarket(length="40s", start="2025-01-30T23:59:30Z")
    paths = [
        *simulate.write_bybit(market, tmp_path / "in"),
        *simulate.write_bybit_trades(market, tmp_path / "in"),
    ]
    members = {f"day/{path.name}": path.read_bytes() for path in paths[1:]}
    first = zipfile.Path(paths[0], paths[0].stem).read_bytes()
    archive = packed({"z-first": first, **members, "README.md": b"# Data", "day/._hidden": b"\0"})
    load(lake, archive, **BYBIT)
    load(other := Lake.create(tmp_path / "other"), *paths, **BYBIT)
    for table in ("books", "trades"):
        sql = f"select * exclude source_id from {table} order by date, sequence"
        assert query(lake, sql).equals(query(other, sql)) and query(lake, sql).height > 10
    assert load(lake, archive).unchanged == 1
    rebuild(lake)
    forget(lake, [archive])
    assert query(lake, "from books").is_empty()


def test_a_snapshot_is_joined_with_the_diffs_of_another_member(lake, packed):
    diffs = json.dumps([diff(u, u, NOON + u, [(99, u)])[1] for u in (1, 2, 3)])
    snapshot = json.dumps(rest(2, 0, [(99, 2)], [(101, 1)])[1])
    load(lake, packed({"depth.json.gz": gzip.compress(diffs.encode()), "snapshot.json": snapshot.encode()}))
    assert query(lake, "select bid_size_1 from books order by sequence").rows() == [(2,), (3,)]


@pytest.mark.parametrize(
    ("second", "problem"),
    [
        (hour(3) + b"{]\n", "in b/2.data, line 2: the JSON is cut short"),
        (hour(1), "overlap another member's"),
        (b"time,country,name\n2025-01-10T10:00:00Z,DE,Orders\n", "a calendar must be a source of its own"),
    ],
    ids=["garbled", "overlap", "calendar"],
)
def test_a_fault_names_the_member_and_nothing_is_taken(lake, packed, second, problem):
    path = packed({"1.data": hour(0, 2), "b/2.data": second})
    (error,) = ingest(lake, [path], **BYBIT).failed
    assert error.path == path and problem in error.problem and query(lake, "from books").is_empty()


def test_a_cut_archive_is_refused(lake, packed):
    path = packed({"1.data": hour(0), "2.data": hour(*range(1, 12))})
    path.write_bytes(path.read_bytes()[: 2_000 if path.suffix == ".tar" else -60])
    assert "cut short" in ingest(lake, [path], **BYBIT).failed[0].problem


def test_no_member_is_written_outside_the_scratch_folder(lake, tmp_path, packed):
    load(lake, packed({str(tmp_path / "out.data"): hour(0), "../../up.data": hour(1)}), **BYBIT)
    assert query(lake, "from books").height == 2 and not (tmp_path / "out.data").exists()
