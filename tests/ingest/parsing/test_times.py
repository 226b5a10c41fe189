"""Tables and calendars read a time alike."""

import pytest

from depthstore.errors import InputError
from depthstore.times import SECOND
from tests.ingest.calendar.reading import read, utc
from tests.ingest.readers.samples import only

INSTANT = utc("2025-01-13 13:30:05")
BOOK = "bid_price_1,bid_size_1,ask_price_1,ask_size_1,bid_price_2,bid_size_2,ask_price_2,ask_size_2"


def as_table(folder, texts, header="time", block_bytes=1 << 20, **options):
    path = folder / "table.csv"
    path.write_text(f"{header},{BOOK}\n" + "".join(f"{text},9,1,11,3,8,1,12,1\n" for text in texts))
    return [row["ts"] / SECOND for row in only(path, block_bytes, venue="kraken", symbol="ABCEUR", **options)]


def as_calendar(folder, texts, **options):
    path = folder / "calendar.csv"
    path.write_text("time,country,name\n" + "".join(f"{text},DE,GDP\n" for text in texts))
    return [each.timestamp() for each in read(path, **options)["release_at"]]


@pytest.mark.parametrize("times", [as_table, as_calendar])
class TestEitherKindOfFile:
    @pytest.mark.parametrize(
        ("text", "tz"),
        [
            ("2025-01-13 21:30:05", "UTC+8"),
            ("2025-01-13 19:00:05.000", "+05:30"),
            ("2025-01-13T14:30:05", "CET"),
            ("2025-01-13T08:30:05-05:00", "Asia/Tokyo"),
            ("2025-01-13 13:30:05 +0000 UTC", None),
            ("2025.01.13D13:30:05.000000000", "utc"),
            ("13/01/2025 13:30:05", "UTC"),
            ("1/13/2025 8:30:05 AM", "america/new_york"),
            ('"Mon, 13 Jan 2025 13:30:05 GMT"', None),
            ("1736775005.0", None),
            ("1736775005000000000", None),
        ],
    )
    def test_spellings(self, tmp_path, times, text, tz):
        assert times(tmp_path, [text], tz=tz) == [INSTANT.timestamp()]

    @pytest.mark.parametrize(
        ("texts", "options", "message"),
        [
            (["2025-07-13 08:30:05"], {"tz": "EST"}, "'EST' is not a time zone"),
            (["2025-01-13 08:30:05"], {}, "line 2: .*Pass --tz"),
            (["02/01/2025 08:30:05Z"], {}, "line 2: .*no date in the file settles it"),
            (["13/01/2025 08:30:05Z"], {"date_order": "mdy"}, "line 2: .*Pass --date-order dmy"),
            (["13/01/2025 08:30:05Z", "01/14/2025 08:30:05Z"], {}, "line 3: .*has the day first"),
            (["2025-01-13 08:30:05Z", "2025-02-30 08:30:05Z"], {}, "line 3: .*is not a day"),
            (["2025-01-13 24:30:05Z"], {}, "line 2: .*is not a time of day"),
            (["2025-03-30 02:30:05"], {"tz": "Europe/Berlin"}, "line 2: .*skip or repeat"),
        ],
    )
    def test_faults(self, tmp_path, times, texts, options, message):
        with pytest.raises(InputError, match=message):
            times(tmp_path, texts, **options)


@pytest.mark.parametrize(("header", "between"), [("time", " "), ("date,time", ",")])
def test_a_tables_last_date_can_settle_the_order_of_its_first(tmp_path, header, between):
    texts = [f"{day:02}/01/2025{between}13:30:05" for day in range(2, 14) for _ in range(20)]
    expected = [INSTANT.replace(day=day).timestamp() for day in range(2, 14) for _ in range(20)]
    assert as_table(tmp_path, texts, header, block_bytes=256, tz="UTC") == expected


def test_a_table_does_not_guess_which_two_digits_are_the_year(tmp_path):
    with pytest.raises(InputError, match="year has four digits"):
        as_table(tmp_path, ["25-01-13 13:30:05Z"])
