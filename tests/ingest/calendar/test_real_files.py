import polars as pl
import pytest

from depthstore.errors import InputError
from tests.ingest.calendar.reading import read, spans, utc

PAYROLLS = pl.col("name").str.contains(r"^(Non-Farm Employment Change|Nonfarm Payrolls)") & (
    pl.col("country") == "US"
)


@pytest.mark.parametrize(
    ("name", "options", "rows", "untimed", "payrolls"),
    [
        ("ff_high_impact_2020_2026.csv", {}, 4700, 122, "2023-06-02 12:30"),
        ("fxstreet_2023.csv", {"tz": "UTC"}, 5860, 89, "2023-06-02 12:30"),
        ("ff_scrape_2023.csv", {"tz": "UTC+8"}, 4802, 262, "2023-06-02 12:30"),
        ("investing_investpy_2024-12.csv", {"tz": "UTC+1"}, 1914, 214, "2024-12-06 13:30"),
        ("ff_week_2025-12-14.csv", {"tz": "UTC"}, 130, 0, "2025-12-16 13:30"),
        ("ff_week_2026-01-04.csv", {"tz": "UTC", "date_order": "mdy"}, 96, 1, "2026-01-09 13:30"),
        ("ff_year_and_day_2022.csv", {"tz": "America/New_York"}, 3850, 207, "2022-06-03 12:30"),
    ],
)
def test_rows_and_payrolls(real, name, options, rows, untimed, payrolls):
    frame = read(real / "calendar" / name, **options)
    assert (len(frame), (~frame["timed"]).sum()) == (rows, untimed)
    assert frame.filter(PAYROLLS, "timed", release_at=utc(payrolls)).height == 1
    assert frame["country"].str.contains("^[A-Z]{2}$").all()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("fxstreet_2023.csv", {}, "line 2: .*Pass --tz"),
        ("fxstreet_2023.csv", {"tz": "Europe/London"}, "zone is wrong.*seems to be UTC\\."),
        ("fxstreet_2023.csv", {"tz": "UTC", "date_order": "dmy"}, "Pass --date-order mdy"),
        ("ff_scrape_2023.csv", {"tz": "UTC"}, "seems to be UTC\\+8"),
        ("investing_investpy_2024-12.csv", {"tz": "UTC"}, "seems to be UTC\\+1"),
        ("ff_week_2025-12-14.csv", {"tz": "America/New_York"}, "zone is wrong"),
        ("ff_misdated_2025-06.csv", {"tz": "America/New_York"}, "line 23: .*Tuesday.*2 days early"),
        ("investing_day_column.csv", {"tz": "UTC"}, "seems to be UTC-4"),
        ("ff_week_2026-01-04.csv", {"tz": "UTC"}, "--date-order dmy or --date-order mdy"),
    ],
)
def test_a_missing_or_wrong_option_is_named(real, name, options, message):
    with pytest.raises(InputError, match=message):
        read(real / "calendar" / name, **options)


@pytest.mark.parametrize(
    ("name", "tz", "rows", "release", "at"),
    [
        ("investing_day_column.csv", "America/New_York", 250, "Initial Jobless Claims", "2025-09-25 12:30"),
        ("investing_date_headings.csv", "UTC", 322, "CPI (MoM) (Apr)", "2025-05-13 12:30"),
    ],
)
def test_scrapes_of_investings_page(real, name, tz, rows, release, at):
    frame = read(real / "calendar" / name, tz=tz)
    assert (len(frame), frame["country"].null_count(), set(frame["vendor"])) == (rows, 0, {"investing-page"})
    assert frame.filter(name=release, country="US")["release_at"].to_list() == [utc(at)]


def test_the_feed_record_with_no_date_is_left_out_and_its_time_is_not_covered(real, caplog):
    frame = read(real / "calendar" / "ff_calendar_thisweek_2022.json")
    assert len(frame) == 86
    assert "record 1: the row is left out" in caplog.text
    assert spans(frame) == [("2022-08-14 23:01", "2022-08-21 04:00")]


def test_a_scrapes_last_week_is_moved_to_the_year_it_belongs_to(real, caplog):
    scrape = read(real / "calendar" / "ff_scrape_2023.csv", tz="Asia/Singapore").filter(PAYROLLS)
    other = read(real / "calendar" / "ff_high_impact_2020_2026.csv").filter(PAYROLLS)
    assert scrape["release_at", "actual"].row(-1) == (utc("2024-01-05 13:30"), 216_000)
    assert scrape.join(other, on=["release_at", "actual"]).height == len(scrape) == 13
    assert "line 4728: the row is moved a year on" in caplog.text


def test_investing_gives_countries_and_figures(real):
    frame = read(real / "calendar" / "investing_investpy_2024-12.csv", tz="Europe/Berlin")
    assert frame.filter(PAYROLLS)["actual", "actual_text", "importance"].row(0) == (227_000, "227K", "high")
    assert {"DE", "EU", "KR", "TR"} <= set(frame["country"])
    assert frame["actual"].count() == frame["actual_text"].count() == 1498
