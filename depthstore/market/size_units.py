"""The unit of an instrument's sizes, where no mapping states it."""

import re

from depthstore.lake import Day, Lake
from depthstore.market.venues import Venues


def default_unit(venues: Venues, day: Day, is_users_table: bool) -> str | None:
    """The first release promised that a user's table of an unlisted venue is in coins, and that still holds."""
    is_promised = is_users_table and not venues.is_listed(day.venue) and released_unit(day) == "base"
    return venues.facts(day).size_unit or ("base" if is_promised else None)


def released_unit(day: Day) -> str:
    """What the first release stored. It went by the venue's name."""
    names = r"bitmex|deribit|cryptofacilities|phemex|delta|huobi-dm.*|.*-(coinm|inverse|swap|futures|options)"
    deribit_in_coins = day.venue == "deribit" and "_" in day.symbol
    return "contracts" if re.fullmatch(names, day.venue) and not deribit_in_coins else "base"


def size_unit_of_books(lake: Lake, day: Day) -> str | None:
    venues, books = Venues.of(lake), lake.files("books").get(day)
    if (unit := venues.facts(day).size_unit) or venues.is_listed(day.venue) or books is None:
        return unit
    tables = lake.cached(_users_tables, "sources")
    return default_unit(venues, day, not tables.isdisjoint(lake.provenance(books).inputs))


def _users_tables(lake: Lake) -> set[str]:
    """The sources that no vendor's reader knew, as a day's provenance names them."""
    files = (lake.parquet(each).read(["format", "source_id"]) for each in lake.files("sources").values())
    return {
        f"source {row['source_id']}"
        for rows in files
        for row in rows.to_pylist()
        if row["format"] == "tables"
    }
