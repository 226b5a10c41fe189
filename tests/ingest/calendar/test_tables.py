from datetime import timedelta
from itertools import permutations

import polars as pl
from typer.testing import CliRunner

from depthstore.cli import make_app
from depthstore.errors import InputError
from depthstore.ingest.calendar.tables import calendar_is_current, update_calendar
from depthstore.lake import Lake
from depthstore.market.schemas import CALENDAR, CALENDAR_COVERAGE
from tests.ingest.calendar.reading import read, utc

PAGE = "date,time,currency,impact,event,actual"
FEED = "Title,Country,Date,Time,Impact,Forecast,Previous"


def merged(lake, **frames):
    update_calendar(lake, {name: f"{name}.csv" for name in frames}, frames.__getitem__)
    return lake.scan(CALENDAR).collect()


def gone(fingerprint):
    raise InputError(fingerprint, "the file is gone")


def test_one_vendors_exports_give_each_release_once_in_any_order(calendar, tmp_path):
    frames = [
        calendar(
            FEED,
            "GDP q/q,USD,01-30-2025,1:30pm,High,2.7%,3.1%",
            "Home Sales,USD,01-30-2025,1:30pm,Low,,",
            "Policy Rate,JPY,01-30-2025,2:30am,High,,",
            tz="UTC",
        ),
        calendar(
            PAGE,
            "2025-01-30,1:30pm,USD,High,GDP Q/Q,2.3%",
            "2025-01-30,3:23am,JPY,High,Policy Rate,0.5%",
            tz="UTC",
        ),
        calendar(PAGE, "2025-01-30,Tentative,JPY,High,Policy Rate,", tz="UTC"),
    ]
    for number, order in enumerate(permutations(frames)):
        rows = merged(Lake.create(tmp_path / str(number)), **dict(zip("abc", order, strict=True)))
        assert rows["release_at", "name", "actual"].rows() == [
            (utc("2025-01-30 03:23"), "Policy Rate", 0.5),
            (utc("2025-01-30 13:30"), "GDP Q/Q", 2.3),
            (utc("2025-01-30 13:30"), "Home Sales", None),
        ]


def test_one_vendor_gives_a_moments_releases(calendar, lake):
    page = calendar(
        PAGE, "2025-01-30,8:59am,EUR,High,German GDP,", "2025-01-30,9:00am,GBP,Low,Loans,", tz="UTC"
    )
    plain = calendar("time,country,name", "2025-01-30 09:00Z,DE,GDP QoQ", "2025-01-30 09:00Z,DE,GDP YoY")
    assert merged(lake, page=page, plain=plain)["name", "source_id"].rows() == [
        ("GDP QoQ", "plain.csv"),
        ("GDP YoY", "plain.csv"),
        ("Loans", "page.csv"),
    ]


def test_real_vendors_overlap_without_doubling_or_losing_a_moment(real, lake):
    frames = {
        "high": read(real / "calendar/ff_high_impact_2020_2026.csv"),
        "fxstreet": read(real / "calendar/fxstreet_2023.csv", tz="UTC"),
        "scrape": read(real / "calendar/ff_scrape_2023.csv", tz="UTC+8"),
        "investing": read(real / "calendar/investing_investpy_2024-12.csv", tz="UTC+1"),
        "week": read(real / "calendar/ff_week_2025-12-14.csv", tz="UTC"),
    }
    us = merged(lake, **frames).filter("timed", country="US")
    payrolls = us.filter(pl.col("name").str.contains("^(Non-Farm Employment|Nonfarm Payrolls)"))
    for year in (2023, 2024):
        assert payrolls.filter(pl.col("release_at").dt.year() == year)["actual"].count() == 12
    assert payrolls["release_at"].is_unique().all()
    listed = frames["fxstreet"].filter("timed", country="US")
    assert (
        listed.join_asof(us, on="release_at", strategy="nearest", tolerance="2m")["source_id"].null_count()
        == 0
    )
    coverage = lake.scan(CALENDAR_COVERAGE).collect()
    assert set(coverage.filter("high_only")["source_id"]) == {"high.csv"}
    assert coverage["source_id"].n_unique() == 5


def test_an_actual_is_available_only_after_it_can_have_come_out(calendar, lake):
    rows = [
        "2025-12-16,1:29pm,USD,High,Jobs,-105K",
        "2025-12-16,1:30pm,USD,High,Jobs,64K",
        "2025-12-17,All Day,USD,Low,Cars,1M",
    ]
    frame = merged(lake, page=calendar(PAGE, *rows, tz="UTC"))
    assert frame["available_at"].to_list() == [utc("2025-12-16 13:30:01")] * 2 + [utc("2025-12-18 12:00:01")]
    assert set(frame["release_at"] - frame["known_at"]) == {timedelta(hours=24)}


def test_settings_and_sources_make_the_tables_stale_and_gone_files_keep_their_rows(calendar, lake):
    assert calendar_is_current(lake, {})
    merged(lake, a=calendar("time,country,name", "2025-01-30 09:00Z,DE,GDP"))
    assert calendar_is_current(lake, {"a": "a.csv"})
    assert not calendar_is_current(lake, {"a": "a.csv", "b": "b.csv"})

    settings = lake.storage.get("depthstore.toml") + b"[calendar]\nlead_hours = 2\nlatency_ms = 5\n"
    lake.storage.put("depthstore.toml", settings)
    lake, sources = Lake(lake.address), {"a": "a.csv", "never_read": "b.csv"}
    assert not calendar_is_current(lake, {"a": "a.csv"})
    update_calendar(lake, sources, gone)
    assert not calendar_is_current(lake, sources)
    assert lake.scan(CALENDAR).collect()["known_at", "available_at"].rows() == [
        (utc("2025-01-30 07:00"), utc("2025-01-30 09:00:00.005"))
    ]

    corrected = calendar("time,country,name", "2025-01-31 09:00Z,DE,GDP")
    assert merged(lake, c=corrected)["release_at"].to_list() == [utc("2025-01-31 09:00")]
    assert merged(lake).is_empty()
    assert lake.scan(CALENDAR_COVERAGE).collect().is_empty()


def test_the_command_fills_the_calendar_and_a_corrected_file_replaces_its_rows(lake, tmp_path):
    path = tmp_path / "calendar.csv"
    for clock, expected in (("09:00", "2025-01-30 08:00"), ("10:00", "2025-01-30 09:00")):
        path.write_text(f"time,country,name\n2025-01-30 {clock},DE,GDP\n")
        arguments = ["ingest", str(path), "--tz", "Europe/Berlin", "--lake", lake.address]
        assert CliRunner().invoke(make_app(), arguments).exit_code == 0
        assert Lake(lake.address).scan(CALENDAR).collect()["release_at"].to_list() == [utc(expected)]
