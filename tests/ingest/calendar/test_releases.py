import csv
import gzip
import json
from datetime import date, datetime, time, timedelta

import openpyxl
import polars as pl
import pytest

from depthstore import simulate
from depthstore.errors import InputError
from depthstore.ingest.calendar import cells
from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.ingest.readers import calendars
from depthstore.ingest.sources.options import Options
from tests.ingest.calendar.reading import read, spans, utc

PLAIN = "time,country,name"
FEED = "Title,Country,Date,Time,Impact,Forecast,Previous"
CLEAN = [
    "date,time,country,name,importance,actual,previous",
    "2025-01-14,13:30,US,PPI,medium,0.2%,0.4%",
    "2025-01-15,07:00,GB,Trade,low,-1.25B,7.125B",
    "2025-01-20,All Day,US,King Day,holiday,,",
]


@pytest.mark.parametrize(
    "written",
    [
        "2025-01-30 13:30",
        "2025-01-30T13:30:00.000Z",
        "2025-01-30T08:30:00-05:00",
        "2025-01-30 21:30 +0800",
        "2025/1/30 1:30 PM",
        "30.01.2025 13:30",
        "1/30/25 1:30pm",
        "Thu, 30 Jan 2025 13:30:00 GMT",
        "January 30th, 2025 at 1:30 p.m.",
        "30-Jan-25 13:30",
        "20250130 13:30",
        "2025-01-30 08:30 America/New_York",
        "1738243800",
        "1738243800000",
    ],
)
def test_spellings_of_one_time(calendar, written):
    frame = calendar(PLAIN, f'"{written}",US,GDP', tz="UTC")
    assert frame["release_at", "timed"].rows() == [(utc("2025-01-30 13:30"), True)]


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ("2025-01-30 13:30,US,GDP", {}, "line 3: .*Pass --tz"),
        ("2025-01-30 13:30,US,GDP", {"tz": "EST"}, "--tz 'EST' is not a time zone"),
        ("2025-01-30 13:30 ET,US,GDP", {}, "line 3: 'ET' is not a time zone"),
        ("03/04/2025 13:30Z,US,GDP", {}, "line 3: .*--date-order"),
        ("2025-02-30 13:30Z,US,GDP", {}, "line 3: '2025-02-30' is not a day"),
        ("2025-01-30 25:30Z,US,GDP", {}, "line 3: '25:30' is not a time of day"),
        ("45687.5625,US,GDP", {}, "line 3: '45687.5625' is not a date"),
        ("2025-11-02 01:30,US,GDP", {"tz": "America/New_York"}, "line 3: .*skip or repeat"),
        ("2025-01-30 13:30Z,Atlantis,GDP", {}, "line 3: 'Atlantis' is not a country"),
        ("2025-01-30 13:30Z,US,", {}, "line 3: the release has no name"),
        (",US,GDP", {}, "line 3: the release has no date"),
        ("Fri Jun 6 1:30pm,US,GDP", {"tz": "UTC"}, "line 3: 'Fri Jun 6' has no year"),
        ("2025-01-30 13:30Z,US," + "x" * 501, {}, "line 3: name must be at most 500"),
    ],
)
def test_faults_name_the_line_and_the_cause(calendar, row, options, message):
    with pytest.raises(InputError, match=message):
        calendar(PLAIN, "2025-01-02T10:00Z,DE,Orders", row, **options)


def test_date_order_is_settled_by_the_whole_file(calendar):
    frame = calendar(PLAIN, "03/04/2025 10:00Z,US,A", "13/04/2025 10:00Z,US,B")
    assert frame["release_at"][0] == utc("2025-04-03 10:00")
    with pytest.raises(InputError, match="has the day first and '04/14/2025' the month"):
        calendar(PLAIN, "13/04/2025 10:00Z,US,A", "04/14/2025 10:00Z,US,B")
    with pytest.raises(InputError, match="may have swapped day and month"):
        calendar(PLAIN, "2025-03-04 10:00Z,US,A", "13/04/2025 10:00Z,US,B")


def test_a_date_beside_a_whole_time_must_agree_with_it(calendar):
    header = "date,timestamp,country,name"
    assert calendar(header, "2025-01-31,2025-01-30T23:50Z,JP,GDP")["release_at"][0] == utc("2025-01-30 23:50")
    with pytest.raises(InputError, match="line 2: the columns date and timestamp give different days"):
        calendar(header, "2025-01-31,2025-06-01T09:12Z,JP,GDP")


def test_a_page_fills_dates_and_times_down_but_not_across_days(calendar):
    frame = calendar(
        "date,time,currency,impact,event",
        "Tue Dec 30,,,,",
        ",8:30am,USD,red,A",
        ",,CAD,yellow,B",
        ",Tentative,GBP,orange,C",
        ",,GBP,Low Impact Expected,D",
        ",12 min,JPY,yellow,E",
        "Wed Dec 31,3:00am,EUR,yellow,F",
        "FriJan 2,,All,Non-Economic,G",
        name="scrape_2025.csv",
        tz="America/New_York",
    )
    assert frame.sort("name")["release_at", "timed", "country", "importance"].rows() == [
        (utc("2025-12-30 13:30"), True, "US", "high"),
        (utc("2025-12-30 13:30"), True, "CA", "low"),
        (utc("2025-12-30"), False, "GB", "medium"),
        (utc("2025-12-30"), False, "GB", "low"),
        (utc("2025-12-30"), False, "JP", "low"),
        (utc("2025-12-31 08:00"), True, "EU", "low"),
        (utc("2026-01-02"), False, None, None),
    ]


def test_a_feeds_midnight_is_a_time_only_where_it_can_be_one(calendar):
    frame = calendar(
        FEED,
        "A German Prelim CPI,EUR,08-30-2021,12:00am,Low,,0.9%",
        "B Business Confidence,NZD,08-30-2021,12:00am,Low,,3.8",
        "C Governor Speaks,USD,08-30-2021,12:00am,Low,,",
        "D Bank Holiday,JPY,08-30-2021,11:00pm,Holiday,,",
        tz="UTC",
    )
    assert frame["timed"].to_list() == [False, True, True, False]
    assert frame["release_at"][-1] == utc("2021-08-31")
    assert calendar(PLAIN, "2021-08-30 00:00Z,DE,CPI")["timed"].all()


def test_the_fxstreet_api(calendar):
    record = {
        "dateUtc": "2025-01-10T13:30:00",
        "name": "Nonfarm Payrolls",
        "countryCode": "US",
        "currencyCode": "USD",
    }
    record |= {"actual": 256, "consensus": 160.5, "potency": "K", "volatility": "HIGH", "isTentative": False}
    tentative = record | {"name": "Loans", "countryCode": "UK", "isTentative": True, "actual": None}
    frame = calendar(json.dumps({"events": [record, tentative]}, indent=2), name="api.json")
    assert frame["release_at", "timed", "country", "actual", "forecast"].rows() == [
        (utc("2025-01-10"), False, "GB", None, 160_500),
        (utc("2025-01-10 13:30"), True, "US", 256_000, 160_500),
    ]


def test_figures(calendar):
    expected = {
        "3.2%": 3.2,
        "-35.0B": -35e9,
        "7,100B": 7.1e12,
        "1,234.5K": 1_234_500,
        "-$1.1M": -1.1e6,
        "9k": 9000,
    }
    expected |= {"(1.5)": -1.5, "2.5-": -2.5, "\N{MINUS SIGN}0.4%": -0.4}
    expected |= dict.fromkeys(["<0.1%", "2-0-7", "4.10|2.5", "Pass"])
    rows = [f'2025-01-30 10:00Z,US,{number},"{text}"' for number, text in enumerate(expected)]
    assert dict(calendar(f"{PLAIN},actual", *rows)["actual_text", "actual"].rows()) == expected
    with pytest.raises(InputError, match="line 2: '7,100B' may have a decimal mark"):
        calendar(f"{PLAIN},actual", rows[2])


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: "My calendar\n\n" + text.replace(",", "\t").replace("\n", "\n\n"),
        lambda text: text + "\n" + text,
        lambda text: (
            text.replace("date,time", "DATE , Time").replace("US", "United States").replace("GB", "gbp")
        ),
        lambda text: json.dumps(list(csv.DictReader(text.splitlines()))),
        lambda text: "\n".join(map(json.dumps, csv.DictReader(text.splitlines()))),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_rows(calendar, saved):
    clean, other = (calendar(text, tz="UTC") for text in ("\n".join(CLEAN), saved("\n".join(CLEAN))))
    assert len(clean) == 3
    assert other.select(pl.exclude("^.*_text$")).equals(clean.select(pl.exclude("^.*_text$")))


def test_a_workbook_with_typed_cells_and_several_sheets(calendar, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    first, second = book.create_sheet("First"), book.create_sheet("Second")
    first.append(["My calendar"])
    for sheet in (first, second):
        sheet.append(CLEAN[0].split(","))
    first.append([date(2025, 1, 14), time(13, 30), "US", "PPI", "medium", 0.002, 0.004])
    first["F3"].number_format = first["G3"].number_format = "0.0%"
    first.append([datetime(2025, 1, 15), timedelta(hours=7), "GB", "Trade", "low", "-1.25B", "7.125B"])
    second.append([date(2025, 1, 20), "All Day", "US", "King Day", "holiday"])
    book.save(path := tmp_path / "calendar.xlsx")
    assert read(path, tz="UTC").equals(calendar(*CLEAN, tz="UTC"))
    second.append(["soon", None, "US", "Vote"])
    book.save(path)
    with pytest.raises(InputError, match="sheet 'Second', row 3: 'soon' is not a date"):
        read(path, tz="UTC")


def test_the_simulated_calendar_is_read_as_written_and_called_synthetic(tmp_path):
    market = simulate.MinuteMarket(months=2)
    (path,) = simulate.write_calendar(market, tmp_path)
    expected = simulate.true_releases(market)
    expected.write_parquet(parquet := tmp_path / "calendar.parquet")
    (packed := tmp_path / "calendar.gz").write_bytes(gzip.compress(path.read_bytes()))
    for each in (path, parquet, packed):
        (releases,) = calendars.read(SourceFile(each, block_bytes=999), Options())
        assert releases.synthetic
        assert sorted(releases.frame["release_at", "country", "name", "importance"].rows()) == sorted(
            expected.rows()
        )


def test_empty_cut_and_oversized_files(calendar, monkeypatch):
    assert calendar(PLAIN).is_empty()
    with pytest.raises(InputError, match="JSON is cut short"):
        calendar('[{"time": "2025-01-30", "country": "US", "name": "GDP"}, {"ti')
    with pytest.raises(InputError, match=r"not valid at column .*Correct it"):
        calendar('[{"time": "2025-01-30", "country": "US", "name": "GDP"},]')
    with pytest.raises(InputError, match="needs a column named country"):
        calendar("time,name,importance", "2025-01-30,GDP,high")
    monkeypatch.setattr(cells, "MAX_ROWS", 2)
    with pytest.raises(InputError, match="may have 2 rows"):
        calendar(*CLEAN, tz="UTC")


def claims(clocks):
    """Weekly jobless claims from 2 January 2025. New York's clocks change before the eleventh."""
    return [
        f"{date(2025, 1, 2) + timedelta(weeks=n)} {clock},US,Initial Jobless Claims"
        for n, clock in enumerate(clocks)
    ]


def test_strays_pass_the_zone_check_and_a_wrong_season_does_not(calendar):
    assert (
        len(calendar(PLAIN, *claims(["08:30", "12:00", "08:30", "09:30", "08:29"]), tz="America/New_York"))
        == 5
    )
    with pytest.raises(InputError, match=r"line 12: the time zone is wrong.*3 of the 13.*UTC-4"):
        calendar(PLAIN, *claims(["08:30"] * 13), tz="UTC-5")
    with pytest.raises(InputError, match="Correct the file's offsets"):
        calendar(PLAIN, *claims(["08:30Z"] * 3))


def test_coverage_is_whole_weeks_for_feeds_and_has_holes(calendar):
    rows = [f"A,USD,{day}-2025,3:00pm,Low,," for day in ("01-14", "01-23", "02-05")]
    assert spans(calendar(FEED, *rows, tz="UTC")) == [
        ("2025-01-12", "2025-01-26"),
        ("2025-02-02", "2025-02-09"),
    ]
    rows = [f"2025-01-{day:02} 10:00,US,A" for day in (6, 7, 8, 9, 10, 13, 14, 15, 27, 28)]
    assert spans(calendar(PLAIN, *rows, tz="UTC+2")) == [
        ("2025-01-05 22:00", "2025-01-15 22:00"),
        ("2025-01-26 22:00", "2025-01-28 22:00"),
    ]
    monthly = [f"2025-{month:02}-05 10:00Z,US,A" for month in (1, 2, 3, 4, 11, 12)]
    assert spans(calendar(PLAIN, *monthly)) == [("2025-01-05", "2025-04-06"), ("2025-11-05", "2025-12-06")]
