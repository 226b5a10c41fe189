from datetime import timedelta
from itertools import permutations
from pathlib import Path

import polars as pl
from typer.testing import CliRunner

from depthstore.cli import make_app
from depthstore.ingest.calendar.merge import merge_releases
from depthstore.ingest.pipeline import forget, register_changes
from depthstore.ingest.sources.registry import registered
from depthstore.lake import Lake
from depthstore.market.schemas import CALENDAR, CALENDAR_COVERAGE
from depthstore.orchestration.build import build
from tests.deriving import derive, left_to_do
from tests.ingest.calendar.reading import read, utc
from tests.quality.days import with_settings
from tests.streams import load

PAGE = "date,time,currency,impact,event,actual"
PLAIN = "time,country,name"
FEED = "Title,Country,Date,Time,Impact,Forecast,Previous"


def written(folder, name, *lines):
    (folder / name).write_text("\n".join(lines) + "\n")
    return folder / name


def table(lake, which=CALENDAR):
    """With the name of each row's file in `file`."""
    lake = lake.latest()
    names = {each.source_id: Path(path).name for path, each in registered(lake).items()}
    return lake.scan(which).collect().with_columns(file=pl.col("source_id").replace(names))


def test_one_vendors_exports_give_each_release_once_in_any_order(lake, tmp_path):
    paths = [
        written(
            tmp_path,
            "feed.csv",
            FEED,
            "GDP q/q,USD,01-30-2025,1:30pm,High,2.7%,3.1%",
            "Home Sales,USD,01-30-2025,1:30pm,Low,,",
            "Policy Rate,JPY,01-30-2025,2:30am,High,,",
        ),
        written(
            tmp_path,
            "after.csv",
            PAGE,
            "2025-01-30,1:30pm,USD,High,GDP Q/Q,2.3%",
            "2025-01-30,3:23am,JPY,High,Policy Rate,0.5%",
        ),
        written(tmp_path, "before.csv", PAGE, "2025-01-30,Tentative,JPY,High,Policy Rate,"),
    ]
    load(lake, *paths, tz="UTC")
    results = [table(lake)]
    # A lake orders its files by their hashes, so the other orders are given to the merge itself.
    for order in permutations(read(path, tz="UTC") for path in paths):
        named = zip("abc", order, strict=True)
        frames = [
            frame.with_columns(fingerprint=pl.lit(name), source_id=pl.lit(name)) for name, frame in named
        ]
        results.append(merge_releases(pl.concat(frames)))
    for rows in results:
        assert rows["release_at", "name", "actual"].rows() == [
            (utc("2025-01-30 03:23"), "Policy Rate", 0.5),
            (utc("2025-01-30 13:30"), "GDP Q/Q", 2.3),
            (utc("2025-01-30 13:30"), "Home Sales", None),
        ]


def test_one_vendor_gives_a_moments_releases(lake, tmp_path):
    page = PAGE, "2025-01-30,8:59am,EUR,High,German GDP,", "2025-01-30,9:00am,GBP,Low,Loans,"
    plain = PLAIN, "2025-01-30 09:00Z,DE,GDP QoQ", "2025-01-30 09:00Z,DE,GDP YoY"
    load(lake, written(tmp_path, "page.csv", *page), tz="UTC")
    load(lake, written(tmp_path, "plain.csv", *plain))
    assert table(lake)["name", "file"].rows() == [
        ("GDP QoQ", "plain.csv"),
        ("GDP YoY", "plain.csv"),
        ("Loans", "page.csv"),
    ]


def test_real_vendors_overlap_without_doubling_or_losing_a_moment(real, lake):
    for name, tz in {
        "ff_high_impact_2020_2026.csv": None,
        "fxstreet_2023.csv": "UTC",
        "ff_scrape_2023.csv": "UTC+8",
        "investing_investpy_2024-12.csv": "UTC+1",
        "ff_week_2025-12-14.csv": "UTC",
    }.items():
        load(lake, real / "calendar" / name, tz=tz)
    us = table(lake).filter("timed", country="US")
    payrolls = us.filter(pl.col("name").str.contains("^(Non-Farm Employment|Nonfarm Payrolls)"))
    for year in (2023, 2024):
        assert payrolls.filter(pl.col("release_at").dt.year() == year)["actual"].count() == 12
    assert payrolls["release_at"].is_unique().all()
    listed = read(real / "calendar/fxstreet_2023.csv", tz="UTC").filter("timed", country="US")
    assert (
        listed.join_asof(us, on="release_at", strategy="nearest", tolerance="2m")["source_id"].null_count()
        == 0
    )
    coverage = table(lake, CALENDAR_COVERAGE)
    assert set(coverage.filter("high_only")["file"]) == {"ff_high_impact_2020_2026.csv"}
    assert coverage["source_id"].n_unique() == 5


def test_an_actual_is_available_only_after_it_can_have_come_out(lake, tmp_path):
    rows = [
        "2025-12-16,1:29pm,USD,High,Jobs,-105K",
        "2025-12-16,1:30pm,USD,High,Jobs,64K",
        "2025-12-17,All Day,USD,Low,Cars,1M",
    ]
    load(lake, written(tmp_path, "page.csv", PAGE, *rows), tz="UTC")
    frame = table(lake)
    assert frame["available_at"].to_list() == [utc("2025-12-16 13:30:01")] * 2 + [utc("2025-12-18 12:00:01")]
    assert set(frame["release_at"] - frame["known_at"]) == {timedelta(hours=24)}


def test_settings_and_sources_make_the_tables_stale_and_gone_files_keep_their_rows(lake, tmp_path):
    assert not left_to_do(lake, "market")
    load(lake, first := written(tmp_path, "a.csv", PLAIN, "2025-01-30 09:00Z,DE,GDP"))
    assert not left_to_do(lake, "market")
    lake = with_settings(lake, "[calendar]\nscheduled = ['*']\nlead_hours = 2\nlatency_ms = 5\n")
    assert list(left_to_do(lake, "market")) == ["calendar"]
    first.unlink()
    derive(lake, "market")
    kept = [(utc("2025-01-30 07:00"), utc("2025-01-30 09:00:00.005"))]
    assert table(lake)["known_at", "available_at"].rows() == kept

    # A file that goes before its rows are stored is left out, until it is back.
    lines = PLAIN, "2025-01-31 09:00Z,DE,GDP"
    register_changes(lake, only=[second := written(tmp_path, "b.csv", *lines)])
    assert list(left_to_do(lake, "market")) == ["calendar_sources", "calendar"]
    second.unlink()
    derive(lake, "market")
    assert table(lake)["known_at", "available_at"].rows() == kept and not left_to_do(lake, "market")
    written(tmp_path, "b.csv", *lines)
    assert not build(lake, select=["calendar"]).problems
    assert table(lake)["file"].to_list() == ["a.csv", "b.csv"]

    forget(lake, [first])
    assert table(lake)["release_at"].to_list() == [utc("2025-01-31 09:00")]
    forget(lake, [second])
    assert table(lake).is_empty() and table(lake, CALENDAR_COVERAGE).is_empty()


def test_the_command_fills_the_calendar_and_a_corrected_file_replaces_its_rows(lake, tmp_path):
    path = tmp_path / "calendar.csv"
    for clock, expected in (("09:00", "2025-01-30 08:00"), ("10:00", "2025-01-30 09:00")):
        path.write_text(f"time,country,name\n2025-01-30 {clock},DE,GDP\n")
        arguments = ["ingest", str(path), "--tz", "Europe/Berlin", "--lake", lake.address]
        assert CliRunner().invoke(make_app(), arguments).exit_code == 0
        assert Lake(lake.address).scan(CALENDAR).collect()["release_at"].to_list() == [utc(expected)]
