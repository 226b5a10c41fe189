"""From recordings to `book_verification`, `status` and the report."""

import gzip
import shutil
from pathlib import Path

import pytest

from depthstore.ingest.pipeline import rebuild
from depthstore.operations.status import Status
from depthstore.report.sections import coverage
from depthstore.simulate import TickMarket, write_recording, write_tardis_updates
from tests.deriving import derive
from tests.streams import load, query

MARKET = TickMarket(length="10s", depth=100, changes=8)


def verification(lake):
    derive(lake, "book_verification")
    return query(lake, "from book_verification").row(0, named=True)


@pytest.mark.parametrize("venue", ["okx", "kraken-v1", "kraken-v2"])
def test_a_wrong_size_is_a_gap_also_when_the_day_is_rebuilt_from_the_lake(lake, tmp_path, venue):
    (path,) = write_recording(MARKET, tmp_path / "in", venue)
    text = gzip.decompress(path.read_bytes())
    touch = MARKET.true_books()["bid_size_1"]
    first = next(
        i for i in range(20, 100) if text.count(b"%.3f" % touch[i]) == 1 and touch[i] != touch[i - 1]
    )
    path.write_bytes(text.replace(b"%.3f" % touch[first], b"%.3f" % (touch[first] + 1)))
    load(lake, path)
    shutil.rmtree(tmp_path / "in")
    for latency in (1, 50):
        Path(lake.address, "depthstore.toml").write_text(f"[ingest]\nlatency_ms = {latency}")
        rebuild(lake)
        assert query(lake, "select cause from gaps").rows() == [("checksum_mismatch",)]
        assert query(lake, "from books order by sequence")["bid_size_1"].equals(touch[:first])
        row = verification(lake)
        assert (row["verified_by"], row["checksums_failed"]) == ("checksum", 1)
        assert row["checksums_matched"] == first - (venue == "kraken-v1")


@pytest.mark.parametrize(("drops_a_line", "method"), [(False, "later snapshots"), (True, "none")])
def test_an_okx_archive_is_verified_by_its_later_snapshots(lake, tmp_path, drops_a_line, method):
    def line(action, ms, bids):
        return f'{{"instId":"A-USDT","action":"{action}","ts":"{1_738_238_400_000 + ms}","asks":[],"bids":[{bids}]}}\n'

    update = "" if drops_a_line else line("update", 10, '["9","2","1"]')
    path = tmp_path / "A-USDT-L2orderbook-400lv-2025-01-30.data"
    path.write_text(line("snapshot", 0, '["9","1","1"]') + update + line("snapshot", 20, '["9","2","1"]'))
    load(lake, path)
    row = verification(lake)
    assert (row["verified_by"], row["snapshots_differed"]) == (method, drops_a_line)


def test_status_and_the_report_show_it_before_it_is_built(lake, tmp_path):
    paths = [
        write_recording(MARKET, tmp_path, venue)[0] for venue in ("coinbase", "hyperliquid", "kraken-v2")
    ]
    load(lake, *paths, *write_tardis_updates(MARKET, tmp_path))
    expected = {"bybit-linear": "none", "coinbase": "ids", "hyperliquid": "none", "kraken": "checksum"}
    assert query(lake, "from book_verification").is_empty()
    months = Status(lake.latest()).months().to_pylist()
    assert {row["venue"]: row["verified_by"] for row in months} == expected
    (table,) = (
        each.frame for each in coverage.blocks(lake.latest()) if "Verif" in getattr(each, "caption", "")
    )
    assert table.select("venue", "checksum", "ids", "none").rows() == [
        ("bybit-linear", 0, 0, 1),
        ("coinbase", 0, 1, 0),
        ("hyperliquid", 0, 0, 1),
        ("kraken", 1, 0, 0),
    ]


def test_every_checksum_of_a_real_recording_matches(real, lake):
    load(
        lake, *(real / name for name in ("cryptofeed/KRAKEN.jsonl.zst", "cryptofeed/OKX.jsonl.zst", "kraken"))
    )
    derive(lake, "book_verification")
    totals = "select sum(books), sum(checksums_matched), sum(checksums_failed) from book_verification"
    assert query(lake, totals).row(0) == (4_279 + 290 + 510, 4_269 + 290 + 510, 0)
    assert (
        query(lake, "select max(greatest(bid_levels, ask_levels)) from books where venue like 'okx%'").item()
        == 400
    )
