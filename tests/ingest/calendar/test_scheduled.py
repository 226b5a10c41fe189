from datetime import timedelta

import polars as pl

from depthstore import FeatureStore
from tests.deriving import derive
from tests.feature_store.lakes import build_views
from tests.ingest.calendar.reading import utc
from tests.ingest.calendar.test_tables import table, written
from tests.quality.days import with_settings
from tests.streams import bybit, load, write

VENDOR = "datetime,currency,impact,event,actual,forecast"


def lead_hours(lake):
    lead = (pl.col("release_at") - pl.col("known_at")).dt.total_hours()
    return table(lake).select("name", lead).rows()


def test_a_vendors_release_is_known_beforehand_only_if_it_was_scheduled(lake, tmp_path):
    rows = {
        "2021-02-01T10:00Z,USD,High,Unemployment Rate,5%,": 24,
        "2021-02-02T19:00Z,USD,High,Federal Funds Rate,1%,1%": 24,
        "2021-02-02T19:30Z,USD,High,FOMC Press Conference,,": 24,
        "2021-02-02T19:40Z,GBP,High,BOE Statement,,": 0,
        "2021-02-02T19:50Z,USD,High,President Speaks,,": 0,
        "2021-02-03T15:00Z,USD,High,Federal Funds Rate,0.5%,": 0,
        "2021-02-03T16:00Z,USD,High,FOMC Press Conference,,": 0,
        "2021-02-04T03:10Z,JPY,High,BOJ Policy Rate,0%,0%": 0,
        "2021-02-04T12:00Z,EUR,High,Emergency Rate Decision,0%,0%": 0,
        "2021-02-05T19:00Z,USD,High,FOMC Meeting Minutes,,": 24,
    }
    load(lake, written(tmp_path, "vendor.csv", VENDOR, *rows))
    assert lead_hours(lake) == [(row.split(",")[3], hours) for row, hours in rows.items()]


def test_your_own_events_are_known_when_they_happen_unless_you_say_otherwise(lake, tmp_path):
    rows = ["2021-02-01T10:00Z,US,Hack", "2021-02-02T10:00Z,US,Unlock (A)", "2021-02-03T10:00Z,US,Unlock (B)"]
    path = written(tmp_path, "mine.csv", "time,country,name", *rows, "2021-02-04,US,Outage")
    load(lake, path)
    assert [hours for _, hours in lead_hours(lake)] == [0, 0, 0, -36]
    path.unlink()
    lake = with_settings(lake, '[calendar]\nscheduled = ["unlock (*"]\nunscheduled = ["2021-02-03 *"]\n')
    derive(lake, "market")
    assert [hours for _, hours in lead_hours(lake)] == [0, 24, 0, -36]


def test_the_emergency_decisions_of_march_2020_were_not_known(lake, real):
    load(lake, real / "calendar" / "ff_high_impact_2020_2026.csv")
    rows = table(lake).filter(pl.col("name") == "Federal Funds Rate", pl.col("actual_text").is_not_null())
    surprises = rows.filter(pl.col("release_at") - pl.col("known_at") < timedelta(hours=24))
    assert surprises["release_at"].dt.date().cast(str).to_list() == ["2020-03-03", "2020-03-15"]


def test_a_surprise_does_not_show_in_the_release_clock_before_it_happens(lake, tmp_path):
    rows = ["2021-02-01T10:00Z,USD,High,Emergency Statement,,", "2021-02-01T12:00Z,USD,High,Retail Sales,,"]
    load(lake, written(tmp_path, "vendor.csv", VENDOR, *rows))
    load(
        lake,
        write(tmp_path / "books", [bybit("snapshot", 5, 1_612_170_000_000, [(1, 1)], [(2, 1)])]),
        venue="bybit-spot",
    )
    build_views(lake, "release_clock")
    times = [utc("2021-02-01 09:00"), utc("2021-02-01 10:30")]
    asked = pl.DataFrame({"venue": "bybit-spot", "symbol": "ABCUSDT", "ts": times})
    found = FeatureStore(lake.address).get_features(asked, ["release_clock"])
    assert found["seconds_to_release", "seconds_since_release"].rows() == [(10_800, None), (5_400, 1_800)]
