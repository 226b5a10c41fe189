"""The spellings of one date, and of one zone."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date
from functools import cache
from zoneinfo import available_timezones

from depthstore.ingest.parsing.cells import BadCell
from depthstore.times import HOUR, MINUTE

FIRST_YEAR, LAST_YEAR = 1970, 2099
YEAR_FIRST = re.compile(r"(\d{4})([-/.]?)(\d\d|(?<=\D)\d)\2(\d\d|(?<=\D)\d)")
YEAR_LAST = re.compile(r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)")
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_WEEKDAY = re.compile(rf"({'|'.join(_WEEKDAYS)})(?:[a-z]*day|s|rs?)?[ ,.]*")
_AMBIGUOUS_ZONES = {"EST", "MST", "Factory", "localtime"}
"""The database has EST and MST as fixed offsets, but people write them in summer too."""


def proven_orders(texts: Iterable[str]) -> dict[str, str]:
    """Find an example date that can only be `dmy`, one that can only be `mdy`, and one that is `either`."""
    examples: dict[str, str] = {}
    for text in texts:
        match = YEAR_LAST.fullmatch(_without_weekday(text))
        if match and (first := int(match[1])) != (second := int(match[2])) and min(first, second) <= 12:
            examples.setdefault("dmy" if first > 12 else "mdy" if second > 12 else "either", text)
    return examples


def parse_date(text: str, order: str | None, near_year: int | None) -> date:
    """`near_year` supplies the year of a date with a weekday and no year, such as Fri Jun 6."""
    bare, weekday = _without_weekday(text), _WEEKDAY.match(text.casefold())
    words, numbers = re.findall("[a-z]{3,}", bare), re.findall(r"\d+", bare)
    months = [
        number for number, name in enumerate(_MONTHS, 1) if len(words) == 1 and name.startswith(words[0])
    ]
    if match := YEAR_FIRST.fullmatch(bare):
        year, month, day = match.group(1, 3, 4)
    elif match := YEAR_LAST.fullmatch(bare):
        year, month, day = match.group(3, 2, 1) if order == "dmy" else match.group(3, 1, 2)
    elif months and len(numbers) == 2:
        day, year = reversed(numbers) if len(numbers[0]) == 4 else numbers
        month = str(months[0])
    elif months and len(numbers) == 1:
        return _in_some_year(months[0], int(numbers[0]), weekday[1] if weekday else None, near_year)
    else:
        raise BadCell("is not a date. Write it as 2025-01-30, or with its time as 2025-01-30 13:30:00.")
    with suppress(ValueError, OverflowError):
        parsed = date(int(year) + 2000 * (len(year) == 2), int(month), int(day))
        if FIRST_YEAR <= parsed.year <= LAST_YEAR and (
            not weekday or weekday[1] == _WEEKDAYS[parsed.weekday()]
        ):
            return parsed
    raise BadCell(f"is not a day of the calendar between {FIRST_YEAR} and {LAST_YEAR}. Correct the row.")


def parse_zone(text: str) -> str | int:
    """An IANA name, or a fixed offset in microseconds. UTC+8 is eight hours ahead of UTC."""
    name = text.strip(" ()").casefold().replace("\N{MINUS SIGN}", "-")
    if name in ("z", "utc", "gmt"):
        return 0
    match = re.fullmatch(r"(?:utc|gmt)? ?([-+])(\d\d?)(?::?([0-5]\d))?(?: [a-z]{3,4})?", name)
    if match and int(match[2]) <= 14:
        return int(f"{match[1]}1") * (int(match[2]) * HOUR + int(match[3] or 0) * MINUTE)
    if name in _zone_names():
        return _zone_names()[name]
    raise BadCell("is not a time zone. Give a name such as America/New_York, or an offset such as UTC+8.")


@cache
def _zone_names() -> dict[str, str]:
    return {name.casefold(): name for name in available_timezones() - _AMBIGUOUS_ZONES}


def _without_weekday(text: str) -> str:
    text = text.casefold().strip(" ,")
    return text[match.end() :] if (match := _WEEKDAY.match(text)) else text


def _in_some_year(month: int, day: int, weekday: str | None, near_year: int | None) -> date:
    if weekday and near_year:
        # A file of one year may begin in the December before it, or end in the January after.
        for year in (near_year, near_year + {1: 1, 12: -1}.get(month, 0)):
            with suppress(ValueError, OverflowError):
                if _WEEKDAYS[date(year, month, day).weekday()] == weekday:
                    return date(year, month, day)
    raise BadCell(
        "has no year. Add a column named year or, if the dates have weekdays, put the right year in the "
        "file's name."
    )
