"""When a series is whole, by the lake's timelines."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl

from depthstore.ingest.frames import ingest_series
from depthstore.lake import Day
from depthstore.market.feeds import Feeds
from depthstore.times import DAY, HOUR, MILLISECOND, SECOND, midnight

FIRST = Day("kraken", "XBT", date(2025, 1, 30))
START = midnight(FIRST.date) + MILLISECOND


def feeds_with(lake, name, seconds, **values):
    times = [datetime(2025, 1, 30, tzinfo=UTC) + timedelta(seconds=each) for each in seconds]
    ingest_series(
        lake.address, name, pl.DataFrame({"ts": times, **values}), venue="kraken", symbol="XBT", delay="0s"
    )
    return Feeds.of(lake.latest())


def test_a_daily_series_is_good_for_a_day_once_it_has_shown_its_pace(lake):
    feeds = feeds_with(lake, "daily", [3600 * (24 * day + 9) for day in range(4)], x=1.0)
    spans = feeds.timeline("series.daily", [FIRST.shifted(by) for by in range(6)]).spans - START
    assert spans.tolist() == [[9 * HOUR, 9 * HOUR + 5 * SECOND + 1], [DAY + 9 * HOUR, 4 * DAY + 9 * HOUR + 1]]
    assert feeds.max_ages("series.daily", FIRST.shifted(2), np.array([START + 2 * DAY + 9 * HOUR])) == [DAY]


def test_quotes_are_lost_once_a_silence_outlasts_their_pace(lake):
    sides = {"bid_price": 9.0, "bid_size": 1.0, "ask_price": 11.0, "ask_size": 1.0}
    feeds = feeds_with(lake, "quotes", [0, 4, 8, 12, 100, 104], **sides)
    spans = feeds.timeline("series.quotes", [FIRST]).spans - START
    assert spans.tolist() == [[0, 20 * SECOND + 1], [100 * SECOND, 112 * SECOND + 1]]
