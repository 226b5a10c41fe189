"""Assign each column its role (time, price, size and so on), from a mapping or from its name."""

import re
from collections.abc import Sequence
from enum import Enum
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

from depthstore.ingest.parsing.mapped.mapping import Mapping
from depthstore.ingest.parsing.tabular import column_key
from depthstore.market.schemas import LEVEL_FIELDS

PRICE_WORDS = ("price", "px", "prc", "prices", "p")
SIZE_WORDS = (
    "size",
    "qty",
    "quantity",
    "amount",
    "sz",
    "volume",
    "vol",
    "sizes",
    "quantities",
    "amounts",
    "q",
    "v",
)
_TIME_WORDS = ("timestamp", "ts", "time", "datetime", "at")
_ENGINE = ("transact", "transaction", "trade", "origin", "exchange", "exch", "created")
_PUBLISHED = ("event", "publish", "published", "server")
_RECEIVED = ("local", "received", "receipt", "receive", "recv", "arrival", "coinapi", "collected")
_UNIT_SUFFIX = re.compile(r"(_?(ms|us|ns|utc)|_s)+$")
_USUAL = {
    "venue_column": ("venue", "exchange"),
    "market": ("markettype", "category"),
    "symbol_column": ("symbol", "instrument", "instrumentname", "instid", "ticker", "pair", "productid"),
    "update_id": ("updateid", "lastupdateid", "sequencenumber", "sequence", "seq", "nonce"),
    "bids": ("bids",),
    "asks": ("asks", "offers"),
    "side": ("side", "takerside", "aggressorside", "aggressor", "direction"),
    "level": ("level", "lvl", "rank", "depthlevel"),
    "price": ("price", "px", "tradeprice"),
    "size": ("size", "qty", "quantity", "amount", "sz", "volume", "tradesize"),
    "trade_id": ("tradeid", "aggtradeid", "trdmatchid", "id"),
    "buyer_is_maker": ("isbuyermaker", "buyerismaker", "buyermaker"),
}
_LEVEL_WORDS = {
    spelling: f"{side}_{field}"
    for side, sides in (("bid", ("bid", "bids", "b")), ("ask", ("ask", "asks", "offer", "a")))
    for field, fields in (("price", (*PRICE_WORDS, "")), ("size", (*SIZE_WORDS, "s")))
    for one, other in product(sides, fields)
    for spelling in (one + other, other + one)
    if spelling not in ("bids", "asks", "a", "b")
}
_HOW = "Correct the header, or name the column in [[ingest.mappings]] (docs/files.md)."


class Shape(Enum):
    WIDE = "a column a level"
    LISTS = "a list a side"
    ROWS = "a row a level or a trade"
    SERIES = "a row of a series"


class Columns(NamedTuple):
    shape: Shape
    clocks: tuple[str, ...]
    """`ts` comes from the first that has a value, and `available_at` from the latest."""
    roles: dict[str, str]
    """The column for each setting of `Mapping`. In a wide table, also `bid_price_1` and so on."""
    depth: int = 0


def fitting(mappings: Sequence[Mapping], path: Path, names: Sequence[str]) -> Mapping | None:
    """The first mapping whose `files` match the path, or that has no `files` and finds all its columns."""
    for mapping in mappings:
        has_columns = all(_named(name, names) for name in mapping.columns.values())
        if path.absolute().match(mapping.files) if mapping.files else has_columns:
            return mapping
    return None


@lru_cache(maxsize=32)
def resolve(names: tuple[str, ...], mapping: Mapping) -> Columns | str:
    """Return the columns' roles, or an error message if the table is not what it should be."""
    for role, name in mapping.columns.items():
        if not _named(name, names):
            setting = f"{role.lstrip('=')} = {name!r}"
            return f"the mapping has {setting}, and the table has no such column. Correct the mapping."
    roles = {role: column_key(name) for role, name in mapping.columns.items() if "{level}" not in name}
    free = {name.replace("_", ""): name for name in names if name not in roles.values()}
    for role, usual in _USUAL.items():
        found = next((free[each] for each in usual if each in free), None)
        if found and role not in roles and getattr(mapping, role, None) is None:
            roles[role] = found
    if mapping.is_series:
        if roles.get("market") == "category":
            del roles["market"]
        if "availableat" in free:
            roles.setdefault("available_at", free["availableat"])
        return _with_clocks(Columns(Shape.SERIES, (), roles), [*free.values()], names)
    levels = _levels(names, mapping) if mapping.kind != "trades" else {}
    lists = levels.pop(None, {}) | {field: roles[field] for field in LEVEL_FIELDS if field in roles}
    depth = 0
    if any(len(fields) > 1 for fields in levels.values()):
        shape, first = Shape.WIDE, 0 if 0 in levels else 1
        for depth, field in product(range(1, len(levels) + 1), LEVEL_FIELDS):
            if field not in levels.get(first + depth - 1, {}):
                return f"the table has no single {field} column for level {first + depth - 1}. {_HOW}"
            roles[f"{field}_{depth}"] = levels[first + depth - 1][field]
    elif len(lists) == len(LEVEL_FIELDS) or {"bids", "asks"} <= roles.keys():
        shape = Shape.LISTS
        roles |= lists
    elif {"price", "size"} <= roles.keys():
        shape = Shape.ROWS
    else:
        return f"the table has neither a book's levels nor a price and a size column. {_HOW}"
    return _with_clocks(Columns(shape, (), roles, depth), [*free.values()], names)


def _with_clocks(columns: Columns, free: Sequence[str], names: Sequence[str]) -> Columns | str:
    roles = columns.roles
    clocks, received = _clocks(free, roles)
    if not clocks:
        return f"the table has no time column. {_HOW}"
    if received:
        roles["received_at"] = received
    if clocks[0] == "time" and "date" in names:
        roles["date"] = "date"
    return columns._replace(clocks=clocks)


def is_header(names: Sequence[str]) -> bool:
    """Whether a row names at least a price and a size, or the best quotes."""
    words = {name.replace("_", "") for name in names}
    plain = words.intersection(_USUAL["price"]) and words.intersection(_USUAL["size"])
    levels = sum(bool(_level_name(name)) for name in names)
    return bool(plain) or {"bids", "asks"} <= words or levels >= 4 or names_best_quotes(names)


def names_best_quotes(names: Sequence[str]) -> bool:
    """Whether a header has the best bid and ask, and no numbered level."""
    is_numbered = any(level[1] is not None for level in map(_level_name, names) if level)
    return {"bid_price", "ask_price"} <= quote_columns(names).keys() and not is_numbered


def quote_columns(names: Sequence[str]) -> dict[str, str]:
    """The columns with the usual names for the best bid and ask, such as `best_bid` and `ask_qty`."""
    levels = ((_level_name(re.sub("best|top", "", name)), name) for name in reversed(names))
    return {level[0]: name for level, name in levels if level and level[1] is None}


def _named(name: str, names: Sequence[str]) -> bool:
    return any(map(_pattern(name).fullmatch, names))


def _pattern(name: str) -> re.Pattern[str]:
    marker = "0level0"
    return re.compile(column_key(name.replace("{level}", marker)).replace(marker, r"(\d+)"))


@lru_cache(maxsize=4096)
def _level_name(name: str) -> tuple[str, int | None] | None:
    numbers = re.findall(r"\d+", name)
    field = _LEVEL_WORDS.get(re.sub(r"(level|lvl|(?<![a-z])l)?_?\d+|_", "", name))
    if field is None or len(numbers) > 1 or len(name) > 40:
        return None
    return field, int(numbers[0]) if numbers else None


def _levels(names: Sequence[str], mapping: Mapping) -> dict[int | None, dict[str, str]]:
    """For each level number, or None, the columns of its fields. A field that matches two columns is left out."""
    patterns = {field: _pattern(name) for field, name in mapping.columns.items() if "{level}" in name}
    named = mapping.columns
    found: dict[tuple[str, int | None], list[str]] = {}
    for name in names:
        mapped = [(field, int(m[1])) for field, pattern in patterns.items() if (m := pattern.fullmatch(name))]
        usual = _level_name(name)
        if mapped:
            found.setdefault(mapped[0], []).append(name)
        elif usual and usual[0] not in named:
            found.setdefault(usual, []).append(name)
    levels: dict[int | None, dict[str, str]] = {}
    for (field, number), columns in found.items():
        levels.setdefault(number, {}).update({field: columns[0]} if len(columns) == 1 else {})
    return levels


def _clocks(names: Sequence[str], roles: dict[str, str]) -> tuple[tuple[str, ...], str | None]:
    """The time columns, and the one among them that is named as the recorder's own clock."""
    bare = {_UNIT_SUFFIX.sub("", name).replace("_", ""): name for name in reversed(names)}

    def first(spellings: Sequence[str]) -> list[str]:
        return [bare[each] for each in spellings if each in bare][:1]

    def qualified(words: Sequence[str]) -> list[str]:
        return first([each for a, b in product(words, _TIME_WORDS) for each in (a + b, b + a)])

    received = [roles["received_at"]] if "received_at" in roles else qualified(_RECEIVED)
    later = [*filter(None, [roles.get("available_at")]), *received]
    if "ts" in roles:
        return (roles["ts"], *later), next(iter(received), None)
    exchange = qualified(_ENGINE) + qualified(_PUBLISHED)
    # If there is an exchange time too, a plain `timestamp` is the receive time.
    plain = first(_TIME_WORDS[:-1]) or ([] if exchange or received else first(["date"]))
    return (*exchange, *plain, *later), next(iter(received), None)
