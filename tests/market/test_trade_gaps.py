"""From trade files to `trade_gaps` and to the flow that is served."""

import numpy as np
import polars as pl
import pytest

from depthstore import FeatureStore
from tests.deriving import derive
from tests.feature_store.lakes import SYMBOL, build_views, take
from tests.streams import MIDNIGHT, NOON, query, write

SPOT, FUTURES, NO_IDS = "binance-spot", "binance-usdm", "bybit-linear"


def trade_file(path, venue, times, ids):
    def message(ms, number):
        data = {"e": "trade", "E": ms, "T": ms, "s": SYMBOL, "t": number, "p": "100", "q": "1", "m": True}
        return ms, {
            "stream": "abcusdt@trade",
            "data": data | ({"M": True} if venue == SPOT else {"X": "MARKET"}),
        }

    return write(path, map(message, times.tolist(), ids.tolist()))


def take_trades(lake, tmp_path, venue, seconds, ids, origin=NOON):
    """Each is of size 1, and is stamped half a second after its second."""
    times = origin + 500 + 1_000 * seconds
    if venue == NO_IDS:
        rows = pl.DataFrame({"timestamp": times, "side": "buy", "price": 100.0, "size": 1.0})
        rows.write_csv(path := tmp_path / "trades.csv")
        take(lake, path, venue=venue, symbol=SYMBOL)
    else:
        take(lake, trade_file(tmp_path / "trades.jsonl", venue, times, 1_000 + ids), venue=venue)
    derive(lake, "trade_gaps")


def gaps(lake, origin=NOON):
    """Those between the first trade and the last, with their times in whole seconds from `origin`."""
    rows = query(lake, "from trade_gaps where cause <> 'no_data' order by start_at")
    seconds = (pl.col("start_at", "end_at").dt.epoch("ms") - origin) // 1_000
    return rows.select(seconds, "cause", "missing_ids").rows()


def volumes(lake, venue, minutes, origin=NOON):
    """Of the minute before each."""
    build_views(lake, "trade_flow")
    times = pl.Series([origin + 60_000 * each for each in minutes]).cast(pl.Datetime("ms", "UTC"))
    asked = pl.DataFrame({"venue": venue, "symbol": SYMBOL, "ts": times})
    return FeatureStore(lake.address).get_features(asked, ["trade_flow:volume"])["volume"].to_list()


@pytest.mark.parametrize(
    ("venue", "skipped", "lost"),
    [(SPOT, 0, False), (SPOT, 1, True), (FUTURES, 3, False), (FUTURES, 10, False), (FUTURES, 11, True)],
)
def test_skipped_ids_are_a_gap_by_the_venues_rule(lake, tmp_path, venue, skipped, lost):
    seconds = np.arange(301)
    take_trades(lake, tmp_path, venue, seconds, seconds + skipped * (seconds > 150))
    assert gaps(lake) == [(150, 151, "skipped_ids", skipped)] * lost
    assert volumes(lake, venue, range(1, 6)) == [None, 60, None if lost else 60, 60, 60]


@pytest.mark.parametrize("origin", [NOON, MIDNIGHT - 300_000])
@pytest.mark.parametrize("venue", [SPOT, FUTURES])
def test_a_jump_in_ids_is_null_from_the_last_trade_before_it(lake, tmp_path, venue, origin):
    seconds = np.r_[0:120, 600:781]
    take_trades(lake, tmp_path, venue, seconds, np.arange(301) + 4_800 * (seconds >= 600), origin)
    spans = [(119, 600)] if origin == NOON else [(119, 300), (300, 600)]
    assert gaps(lake, origin) == [(*each, "skipped_ids", 4_800) for each in spans]
    assert volumes(lake, venue, range(2, 14), origin) == [None] * 10 + [60, 60]


@pytest.mark.parametrize("origin", [NOON, MIDNIGHT - 300_000])
@pytest.mark.parametrize(("venue", "quiet"), [(SPOT, 0), (FUTURES, 0), (NO_IDS, None)])
def test_a_long_silence_is_zero_only_if_ids_prove_it(lake, tmp_path, venue, quiet, origin):
    take_trades(lake, tmp_path, venue, np.r_[0:120, 600:781], np.arange(301), origin)
    assert {each[2] for each in gaps(lake, origin)} == ({"silence"} if quiet is None else set())
    resumed = None if quiet is None else 60
    assert volumes(lake, venue, range(2, 14), origin) == [60, *[quiet] * 8, resumed, 60, 60]


def test_a_hole_in_an_archive_of_aggregates_is_on_record(lake, tmp_path):
    ids = np.r_[0:1_500, 6_300:7_800]
    columns = {"agg_trade_id": ids, "price": 100.5, "quantity": 1, "first_trade_id": 2 * ids}
    columns |= {
        "last_trade_id": 2 * ids + 1,
        "transact_time": NOON + 100 * ids,
        "is_buyer_maker": ids % 2 == 0,
    }
    pl.DataFrame(columns).write_csv(path := tmp_path / f"{SYMBOL}-aggTrades-2025-01-31.csv")
    derive(take(lake, path, venue=FUTURES), "trade_gaps")
    assert gaps(lake) == [(149, 630, "skipped_ids", 4_800)]
    assert volumes(lake, FUTURES, range(2, 14)) == [600, *[None] * 9, 600, 600]


def test_without_ids_a_silence_is_lost_once_it_outlasts_20_steps(lake, tmp_path):
    steady = np.arange(0, 40_000, 4)
    seconds = steady[(steady <= 20_000) | (steady >= 30_000)]
    take_trades(lake, tmp_path, NO_IDS, np.append(seconds, seconds[-1] + 76), None)
    assert gaps(lake) == [(20_080, 30_000, "silence", None)]
