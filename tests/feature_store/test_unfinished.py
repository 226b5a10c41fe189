from pathlib import Path

import pytest

from depthstore import FeatureStore
from depthstore.lake import Lake
from tests.deriving import derive
from tests.feature_store.lakes import build_views, take
from tests.streams import NOON, bybit, write


@pytest.mark.parametrize("latency_ms", [1, 50])
def test_the_last_bar_of_a_recording_whose_file_is_gone_stays_open(lake, tmp_path, latency_ms):
    messages = [
        bybit("delta" if k else "snapshot", 10 + k, NOON + 100 * k, [(99, 1 + k)], [(101, 1)])
        for k in range(45)
    ]
    take(lake, recording := write(tmp_path / "recording.jsonl", messages))
    recording.unlink()
    Path(lake.address, "depthstore.toml").write_text(f"[ingest]\nlatency_ms = {latency_ms}\n")
    derive(lake := Lake(lake.address), "books")
    build_views(lake, "bars_1s")
    counts = FeatureStore(lake.address).sql("select book_count from features.bars_1s order by ts")
    assert counts["book_count"].to_list() == [None, 10, 10, 10, None]
