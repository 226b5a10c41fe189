"""Countries, as ISO 3166 codes, from their codes, names or currencies."""

import re
from functools import cache
from importlib.resources import files

import pycountry

from depthstore.ingest.parsing.cells import BadCell

EURO_AREA = "AT BE BG CY DE EE ES FI FR GR HR IE IT LT LU LV MT NL PT SI SK".split()  # noqa: SIM905
# Names that calendars use and ISO 3166 lacks. ForexFactory's ALL means worldwide, not Albania's lek.
_USUAL: dict[str, str | None] = {
    **dict.fromkeys(["all", "world", "global", "ww", "wl", "g7", "g20", "opec"]),
    **dict.fromkeys(["eu", "ea", "ez", "emu", "euro area", "euro zone", "eurozone", "european union"], "EU"),
    **dict.fromkeys(["uk", "britain", "great britain"], "GB"),
    "bosnia-herzegovina": "BA",
    "brunei": "BN",
    "cape verde": "CV",
    "cote d'ivoire": "CI",
    "ivory coast": "CI",
    "korea": "KR",
    "kosovo": "XK",
    "macau": "MO",
    "macedonia": "MK",
    "palestine": "PS",
    "palestinian territory": "PS",
    "russia": "RU",
    "swaziland": "SZ",
    "turkey": "TR",
    "cnh": "CN",
}


def country_code(text: str) -> str | None:
    """None for an event of the whole world. A currency gives its area, so EUR is EU."""
    name = text.casefold().replace(".", "")
    if name in _USUAL:
        return _USUAL[name]
    if len(name) == 3 and pycountry.currencies.get(alpha_3=name) and not name.startswith("x"):
        return name[:2].upper()
    try:
        return str(pycountry.countries.lookup(name).alpha_2)
    except LookupError:
        raise BadCell("is not a country or a currency. Write its ISO code, such as US or USD.") from None


def holiday_country(name: str) -> str | None:
    """Investing.com's page gives a holiday no currency, and names it like `Singapore - Vesak Day`."""
    try:
        return country_code(re.split(r" [-\N{EN DASH}\N{EM DASH}] ", name)[0])
    except BadCell:
        return None


def home_zone(country: str) -> str:
    """The time zone of the country's statistics offices, to within an hour or so."""
    return _zones().get(country, "UTC")


@cache
def _zones() -> dict[str, str]:
    lines = files("tzdata").joinpath("zoneinfo", "zone.tab").read_text(encoding="utf-8").splitlines()
    rows = [line.split("\t") for line in lines if not line.startswith("#")]
    return {row[0]: row[2] for row in reversed(rows)} | {"EU": "Europe/Brussels", "CA": "America/Toronto"}
