from pathlib import Path

from depthstore.ingest.sources.scanner import SourceScanner
from depthstore.lake import Lake
from depthstore.orchestration.build import build
from tests.streams import NOON, bybit, write


def test_a_build_reads_a_new_file_once(lake, tmp_path, monkeypatch):
    path = write(tmp_path / "vendor" / "day.jsonl", [bybit("snapshot", 5, NOON, [(99, 1)], [(101, 1)])])
    settings = f"[[ingest.sources]]\npath = '{path.parent}'\nvenue = 'bybit-linear'\n"
    Path(lake.address, "depthstore.toml").write_text(settings)
    read, scan = [], SourceScanner.scan
    monkeypatch.setattr(SourceScanner, "scan", lambda *given: read.append(given[1]) or scan(*given))
    assert build(Lake(lake.address), select=["books"]) == (1, [])
    assert read == [path] and [each.rows for each in lake.latest().files("books").values()] == [1]
