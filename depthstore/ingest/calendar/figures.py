"""A release's importance, and its figures as numbers."""

import re
from functools import partial

import polars as pl

from depthstore.ingest.calendar.cells import Cells
from depthstore.ingest.calendar.layout import FXSTREET, INVESTING
from depthstore.ingest.calendar.tables import VALUES
from depthstore.ingest.parsing.cells import BadCell

_IMPORTANCE: dict[str, str | None] = {
    **dict.fromkeys(["high", "h", "red", "3", "***"], "high"),
    **dict.fromkeys(["medium", "med", "m", "moderate", "orange", "2", "**"], "medium"),
    **dict.fromkeys(["low", "l", "yellow", "1", "*"], "low"),
    "holiday": "holiday",
    # ForexFactory files holidays under these, but one real scrape puts most of its releases there too.
    **dict.fromkeys(["non-economic", "non economic", "gray", "grey", "none", "na", "0"]),
}
_HOLIDAY_NAME = r"(?i)\bholiday$|^daylight saving"
_FIGURE = re.compile(
    r"([-+]?)(?:[A-Z]{0,3}[$€£¥₹] ?)?([-+]?)([\d.,' ]{0,30}\d)([eE][-+]?\d{1,2})? ?([%KMBTkmbt€$£]?)"
)
_POWERS = {"K": 3, "M": 6, "B": 9, "T": 12}
_EITHER = r"[1-9]\d{0,2}[.,]\d{3}"
"""Ambiguous digits such as 1,234: the mark may be a thousands separator or a decimal mark."""


def importance(cells: Cells) -> pl.Series:
    """low, medium, high, holiday or null."""
    rated = cells.parse(cells.frame["importance"], _importance, pl.String)
    holiday = pl.col("name").str.contains(_HOLIDAY_NAME)
    if cells.layout.vendor == FXSTREET:
        holiday |= pl.col("importance").str.to_lowercase() == "none"
    if cells.layout.vendor == INVESTING and "importance" in cells.layout.columns:
        holiday |= pl.col("importance").is_null()
    return cells.frame.select(
        importance=pl.when(holiday).then(pl.lit("holiday")).otherwise(rated)
    ).to_series()


def figures(cells: Cells) -> pl.DataFrame:
    """Each of `VALUES` as a number and, as `<name>_text`, as written. 250K is 250,000 and 3.2% is 3.2."""
    potency = pl.col("potency").str.extract("^([KMBT])$").fill_null("")
    texts = cells.frame.select(pl.col(VALUES) + potency)
    # Normalise Unicode minus signs, and the accounting forms (1.5) and 1.5-.
    signed = texts.select(pl.all().str.replace(r"^\((.+)\)$|^([^-]+)-$|^[\x{2212}\x{2013}](.+)", "-$1$2$3"))
    matches = map(_FIGURE.fullmatch, pl.concat(signed.get_columns()).drop_nulls().unique())
    marks = {_decimal_mark(match[3]) for match in matches if match} - {None}
    numbers = [cells.parse(text, partial(_number, marks=marks), pl.Float64) for text in signed]
    return pl.DataFrame([*numbers, *texts.select(pl.all().name.suffix("_text"))])


def _importance(text: str) -> str | None:
    word = re.sub(r"^calendar_importance_|( (impact|volatility))?( expected)?$|[.,]0+$", "", text.casefold())
    if word not in _IMPORTANCE:
        raise BadCell("is not an importance. Write low, medium, high or holiday, or leave the cell empty.")
    return _IMPORTANCE[word]


def _decimal_mark(digits: str) -> str | None:
    """The decimal mark that these digits imply, or None if they are ambiguous."""
    marks = re.findall("[.,]", digits)
    if not marks or re.fullmatch(_EITHER, digits):
        return None
    if marks.count(marks[-1]) > 1:
        return "," if marks[-1] == "." else "."
    return str(marks[-1])


def _number(text: str, marks: set[str | None]) -> float | None:
    """Parse one number, or return None, as for `<0.1%`, a vote of `2-0-7` or an auction's `4.10|2.5`."""
    match = _FIGURE.fullmatch(text)
    if match is None:
        return None
    before, after, digits, exponent, unit = match.groups()
    mark = _decimal_mark(digits) or ("," if "," in marks else ".")
    if re.fullmatch(_EITHER, digits) and (len(marks) > 1 or ("," in digits and not marks)):
        raise BadCell(
            "may have a decimal mark or a thousands separator, and the file's other figures do not settle "
            "which. Save all figures with a decimal point and no thousands separator."
        )
    whole, _, fraction = digits.partition(mark)
    if not re.fullmatch(r"\d*|\d{1,3}(\D\d{3})+", whole) or (fraction and not fraction.isdigit()):
        return None
    power = int((exponent or "e0")[1:]) + _POWERS.get(unit.upper(), 0)
    number = float(f"{re.sub('[^0-9]', '', whole) or 0}.{fraction}e{power}")
    return -number if "-" in (before, after) else number
