from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from depthstore.features.events.matching import match
from depthstore.features.events.settings import EventSettings
from depthstore.features.events.windows import matching_warnings, windows_are_current
from depthstore.ingest.pipeline import ingest
from depthstore.times import instant
from tests.deriving import derive

WEEK = timedelta(weeks=1)


def matched(releases, end="2025-01-01", untimed=(), **settings):
    rows = [(instant(at), country, at not in untimed) for at, country in releases]
    calendar = pl.DataFrame(rows, ["release_at", "country", "timed"], orient="row")
    coverage = pl.DataFrame(
        {"start_at": [instant("2024-01-01")], "end_at": [instant(end)], "high_only": False}
    )
    return match(calendar, coverage, EventSettings(**settings))


def events(result):
    return (
        result.windows.filter(kind="event")
        .select(pl.col("window_at").dt.strftime("%T"), "country", "releases")
        .rows()
    )


def test_a_second_print_forty_seconds_later_shares_the_window():
    assert events(matched([("2024-01-05 14:30:40", "US"), ("2024-01-05 14:30:00", "US")])) == [
        ("14:30:00", "US", 2)
    ]


def test_the_minute_runs_from_the_start_of_the_window():
    chain = [(f"2024-01-05 14:{time}", "US") for time in ("30:00", "31:00", "31:01", "32:00")]
    assert events(matched(chain)) == [("14:30:00", "US", 2), ("14:31:01", "US", 2)]


def test_two_countries_at_one_instant_are_two_windows_with_the_same_controls():
    result = matched([("2024-01-26 13:30", "US"), ("2024-01-26 13:30", "CA"), ("2024-01-26 13:30", None)])
    assert len(events(result)) == result.windows.filter(kind="event")["window_id"].n_unique() == 3
    controls = result.windows.filter(kind="control")
    assert controls.select("window_id", "month").rows() == [
        ("control-20240202T133000Z", "2024-02"),
        ("control-20240209T133000Z", "2024-02"),
    ]
    assert len(result.controls) == 6
    assert set(result.windows["cluster_at"]) == {instant("2024-01-26 13:30")}


def test_only_a_timed_release_within_ten_minutes_spoils_a_control():
    others = ["2024-01-12 13:40:00", "2024-01-19 13:30:00", "2024-01-26 13:19:59"]
    result = matched([("2024-01-05 13:30", "US"), *[(at, "JP") for at in others]], untimed=others[1:2])
    assert result.controls.filter(event_id="event-20240105T133000Z-US")["week_shift"].to_list() == [2, 3]


def test_a_weekly_release_is_unmatched():
    fridays = [((datetime(2024, 1, 5, 13, 30) + n * WEEK).isoformat(), "US") for n in range(8)]
    summary = matched(fridays, end="2024-03-01").summary
    assert summary.select("month", "events", "unmatched", "controls").rows() == [
        ("2024-01", 4, 4, 0),
        ("2024-02", 4, 4, 0),
    ]


def random_releases():
    rng, start = np.random.default_rng(0), datetime(2024, 1, 1, 12, tzinfo=UTC)
    times = [
        start + timedelta(days=int(rng.integers(90)), minutes=5 * int(rng.integers(24))) for _ in range(250)
    ]
    return [(time.isoformat(), str(rng.choice(["US", "GB"]))) for time in times]


def test_controls_equal_a_plain_search():
    releases = random_releases()
    result, times = matched(releases, end="2024-04-01"), [instant(at) for at, _ in releases]
    expected, first_event = set(), {}
    for event, at in result.windows.filter(kind="event").select("window_id", "window_at").rows():
        later = [at + n * WEEK for n in range(1, 7) if at + n * WEEK < instant("2024-04-01")]
        for control in [t for t in later if all(abs(t - other) > timedelta(minutes=10) for other in times)][
            :2
        ]:
            expected.add((event, control))
            first_event.setdefault(control, at)
    assert set(result.controls.select("event_id", "window_at").rows()) == expected
    assert dict(result.windows.filter(kind="control").select("window_at", "cluster_at").rows()) == first_event


def update_windows(lake):
    derive(lake, "event_windows", "event_controls", "event_matching")
    return lake.latest()


def test_a_later_calendar_month_rewrites_no_earlier_one(lake, tmp_path):
    def add(name, releases):
        lines = "".join(f"{at},{country},Report {n},low\n" for n, (at, country) in enumerate(releases))
        (tmp_path / name).write_text("time,country,name,importance\n" + lines)
        assert not ingest(lake, [tmp_path / name]).failed
        assert not windows_are_current(lake.latest())
        updated = update_windows(lake)
        assert windows_are_current(updated)
        return {
            (table, key): stored
            for table in ("event_windows", "event_controls")
            for key, stored in updated.files(table).items()
        }

    releases = [*random_releases(), ("2024-02-29T09:00:00+00:00", "US")]
    before = add("early.csv", [each for each in releases if each[0] < "2024-03"])
    after = add("late.csv", [each for each in releases if each[0] >= "2024-03"])
    assert len(before) == 4 and len(after) == 6
    assert before.items() < after.items()
    lake = lake.latest()
    lake.commit(lake.log("event_controls").table, [], remove=[("2024-02",)])
    assert not windows_are_current(lake.latest())


def test_payrolls_listed_a_minute_apart_are_one_window(lake, real):
    ingest(lake, [real / "calendar/ff_week_2025-12-14.csv"], tz="UTC")
    lake = update_windows(lake)
    near = pl.col("window_at").is_between(instant("2025-12-16 13:29"), instant("2025-12-16 13:30"))
    assert lake.scan("event_windows").filter(near, country="US").collect()["window_at"].to_list() == [
        instant("2025-12-16 13:29")
    ]
    assert not matching_warnings(lake)


def test_a_calendar_of_high_importance_alone_is_warned_of(lake, real):
    ingest(lake, [real / "calendar/ff_high_impact_2020_2026.csv"])
    lake = update_windows(lake)
    assert "only high-importance" in matching_warnings(lake)[0]
