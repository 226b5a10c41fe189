"""Where scrapes put the date, and what a file must not lose."""

from datetime import date, timedelta

import pytest

from depthstore.errors import InputError
from tests.ingest.calendar.reading import utc

NOON, EVENING, UNTIMED = utc("2025-01-29 12:00"), utc("2025-01-30 18:30"), utc("2025-01-30")


@pytest.mark.parametrize(
    ("header", "first", "second", "third"),
    [
        (
            "day,time",
            '"Wednesday, January 29, 2025",07:00',
            '"Thu, Jan 30, 2025",13:30',
            "2025-01-30,Tentative",
        ),
        ("year,day,time", "2025,Jan 29,7:00am", "2025,Jan 30,1:30pm", "2025,Jan 30,31st January"),
        ("year,month,day,time", "2025,1,29,7:00am", "2025,1,30,1:30pm", "2025,1,30,All Day"),
        ("year,month,day,time", "2025,Jan,29,7:00am", "2025,Jan,30,1:30pm", "2025,Jan,30,"),
        ("day,datetime", "Wed,2025-01-29 07:00", "Thu,2025-01-30 13:30", "Thu,2025-01-30"),
        ("datetime", "2025/01/29 07:00:00", "2025/01/30 13:30:00", "Tentative"),
        ("datetime", "2025-01-29 07:00", "2025-01-30 13:30", "2025-01-30 Tentative"),
        (
            "date,datetime",
            "2025-01-29,2025-01-29 07:00",
            "2025-01-30,2025-01-30 13:30",
            "2025-01-30,Tentative",
        ),
        ("datetime,time", "2025-01-29 07:00,7:00am", "2025-01-30 13:30,1:30pm", "2025-01-30 00:00,Tentative"),
        ("datetime,time", "2025-01-29 07:00,07:00", "2025-01-30 13:30,13:30", "Tentative,Tentative"),
        ("datetime,time", "2025-01-29 00:00,07:00", "2025-01-30 00:00,13:30", "2025-01-30 00:00,All Day"),
        ("date,time", "2025-01-29T12:00Z,9:00pm", "2025-01-30T18:30Z,3:30am", "2025-01-30T05:00Z,All Day"),
        (
            "datetime_utc,time",
            "2025-01-29 12:00,07:00",
            "2025-01-30 18:30,13:30",
            "2025-01-30 05:00,Tentative",
        ),
        ("timestamp,time", "1738152000,7:00am", "1738261800,1:30pm", "1738213200,Tentative"),
    ],
)
def test_the_columns_that_give_a_time(calendar, header, first, second, third):
    lines = f"{header},country,name", f"{first},DE,A", f"{second},DE,B", f"{third},DE,C"
    frame = calendar(*lines, tz="America/New_York").sort("name")
    assert frame["release_at", "timed"].rows() == [(NOON, True), (EVENING, True), (UNTIMED, False)]


@pytest.mark.parametrize("stamps", [("2025-01-29 07:00", "2025-01-30 12:30"), ("1738152000", "1738262222")])
def test_two_columns_that_give_different_times_are_refused(calendar, stamps):
    lines = "timestamp,time,country,name", f"{stamps[0]},07:00,DE,A", f"{stamps[1]},13:30,DE,B"
    with pytest.raises(InputError, match="line 3: the columns timestamp and time give different times"):
        calendar(*lines, tz="UTC")


def test_a_bare_label_takes_the_later_date_around_it_or_is_refused(calendar, caplog):
    lines = "datetime,country,name", "2025-01-29 07:00Z,DE,A", "Tentative,DE,B"
    frame = calendar(*lines, "2025-01-30 07:00Z,DE,C")
    assert frame.filter(name="B")["release_at", "timed"].rows() == [(UNTIMED, False)]
    assert "line 3: the row is given the later date" in caplog.text
    with pytest.raises(InputError, match="line 3: the release has no date"):
        calendar(*lines, "2025-03-30 07:00Z,DE,C")


def test_dates_in_heading_rows(calendar):
    frame = calendar(
        "Time,Cur.,Imp.,Event,Actual,",
        '"Wednesday, January 29, 2025",,,,,',
        "12:00,EUR,RED,A,1.5%,",
        ",,,,,",
        ",".join(['"Thursday, January 30, 2025"'] * 5) + ",",
        "All Day,,Holiday,South Korea \N{EN DASH} New Year,,",
        "18:30,USD,Yellow,B,,",
        tz="UTC",
    )
    assert frame["release_at", "country", "importance", "vendor"].rows() == [
        (NOON, "EU", "high", "investing-page"),
        (UNTIMED, "KR", "holiday", "investing-page"),
        (EVENING, "US", "low", "investing-page"),
    ]


def test_a_row_is_dropped_only_if_another_has_all_its_figures(calendar):
    figures = ["0.4%,0.3%", ",0.3%", "3.1%,2.9%", "0.40%,0.3%", ",", ",2.8%", "3.1%,", "<0.1%,", "<0.2%,"]
    frame = calendar(
        "time,country,name,actual,forecast", *(f"2025-01-30 10:00Z,DE,CPI,{each}" for each in figures)
    )
    assert frame["actual_text", "forecast_text"].rows() == [
        ("0.4%", "0.3%"),
        ("3.1%", "2.9%"),
        (None, "2.8%"),
        ("<0.1%", None),
        ("<0.2%", None),
    ]


def at_half_past_eight(calendar, name, days):
    return calendar(
        "date,time,country,name", *(f"{day},08:30,US,{name}" for day in days), tz="America/New_York"
    )


THURSDAYS = [date(2025, 1, 16) + timedelta(weeks=n) for n in range(10)]


@pytest.mark.parametrize(
    ("name", "days", "message"),
    [
        ("Nonfarm Payrolls", ["2025-06-07"], "line 2: .*Saturday 2025-06-07, which seems 1 day late"),
        ("Nonfarm Payrolls", ["2025-01-09", "2025-02-06", "2025-03-06"], "3 of the 3.*1 day early"),
        ("Unemployment Claims", ["2025-01-14"], "Tuesday 2025-01-14, which seems 2 days early"),
        ("CPI m/m", ["2025-01-12"], "Sunday"),
        (
            "Jobless Claims",
            [*THURSDAYS[:7], *(day - timedelta(1) for day in THURSDAYS[7:])],
            "line 9: .*3 of the 10",
        ),
    ],
)
def test_releases_on_the_wrong_weekday_are_refused(calendar, name, days, message):
    with pytest.raises(InputError, match=message):
        at_half_past_eight(calendar, name, days)


@pytest.mark.parametrize(
    ("name", "days"),
    [
        ("Nonfarm Payrolls", ["2025-07-03"]),
        ("Nonfarm Payrolls", ["2025-11-20", "2025-12-16"]),
        ("Jobless Claims", ["2025-11-26", "2025-12-24", "2025-12-31"]),
        ("Jobless Claims", [*THURSDAYS, "2025-03-25"]),
        ("CPI", ["2025-01-15", "2025-02-12", "2025-03-12"]),
    ],
)
def test_holidays_shutdowns_and_strays_pass_the_weekday_check(calendar, name, days):
    assert len(at_half_past_eight(calendar, name, days)) == len(days)
