"""What is known of each venue: the table in `venues.toml`, and over it the `[venues]` of a lake's settings."""

import json
import tomllib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from fnmatch import fnmatchcase
from functools import cache
from importlib.resources import files
from typing import Annotated, Any, Literal, NamedTuple, Self

import pydantic

from depthstore.lake import Day, Lake
from depthstore.lake.settings import Section

SizeUnit = Literal["base", "quote", "contracts"]


class Facts(NamedTuple):
    """Of one instrument on one day. None is not known."""

    size_unit: SizeUnit | None = None
    contract_size: float | None = None
    """How much of `contract_unit`, the base or the quote currency, one contract is."""
    contract_unit: str | None = None
    depth: int | None = None
    """The levels a side in a stream of updates whose files do not say, as Tardis's do not."""
    whole_snapshot: bool | None = None
    """For such a stream with no depth: whether its snapshot has every level that its changes can reach."""
    sends_deletes: bool | None = None
    """Whether a level that is pushed beyond a stream's depth gets a delete."""
    trade_side: str | None = None
    """Whose side the venue's own records of trades give: `taker` or `maker`."""
    skipped_trade_ids: int | None = None
    """How many ids of single trades in a row may be missing with no trade lost. None if ids need not run on."""


def _as_list(given: object) -> object:
    return given if isinstance(given, list) else [given]


class Entry(Section):
    """Some of `Facts`, for the symbols that match a pattern, on the days from `since` to `until`."""

    symbols: Annotated[tuple[str, ...], pydantic.BeforeValidator(_as_list)] = ("*",)
    since: date = date.min
    until: date = date.max
    source: str | None = None

    size_unit: SizeUnit | None = None
    contract_size: float | None = pydantic.Field(None, gt=0, allow_inf_nan=False)
    contract_unit: Literal["base", "quote"] | None = None
    depth: int | None = pydantic.Field(None, ge=1, le=1_000_000)
    whole_snapshot: bool | None = None
    sends_deletes: bool | None = None
    trade_side: Literal["taker", "maker"] | None = None
    skipped_trade_ids: int | None = pydantic.Field(None, ge=0)

    @pydantic.model_validator(mode="after")
    def _check_contract(self) -> Self:
        if (self.contract_size is None) != (self.contract_unit is None):
            raise ValueError("contract_size and contract_unit go together")
        return self

    @property
    def facts(self) -> dict[str, Any]:
        return {name: value for name in Facts._fields if (value := getattr(self, name)) is not None}


class VenueSettings(Section):
    """By venue, one table or a list of them."""

    model_config = pydantic.ConfigDict(extra="allow")
    entry = Entry
    __pydantic_extra__: dict[str, Annotated[tuple[Entry, ...], pydantic.BeforeValidator(_as_list)]]


def table() -> Iterator[tuple[list[str], Entry]]:
    """Each built-in entry with its venues."""
    for row in tomllib.loads(files(__package__).joinpath("venues.toml").read_text())["facts"]:
        yield row.pop("venues"), Entry(**row)


@cache
def _built_in() -> Mapping[str, Sequence[Entry]]:
    found = defaultdict(list)
    for venues, entry in table():
        for venue in venues:
            found[venue].append(entry)
    return dict(found)


def reference() -> str:
    """The built-in table, in Markdown."""
    rows = ["| Venues | For | Facts | Source |", "|---|---|---|---|"]
    for venues, entry in table():
        scope = [f"`{each}`" for each in entry.symbols if each != "*"]
        scope += [
            f"{name} {getattr(entry, name)}" for name in ("since", "until") if name in entry.model_fields_set
        ]
        facts = (f"`{name} = {json.dumps(value)}`".replace(".0`", "`") for name, value in entry.facts.items())
        rows.append(f"| {' | '.join(map(', '.join, (venues, scope, facts)))} | {entry.source} |")
    return "".join(f"{row}\n" for row in rows)


class Venues:
    def __init__(self, lake: Lake) -> None:
        self.stated: Mapping[str, Sequence[Entry]] = (
            lake.settings.section("venues", VenueSettings).model_extra or {}
        )
        self._matches = cache(self._find_matches)

    @classmethod
    def of(cls, lake: Lake) -> "Venues":
        # It goes by the settings alone, but `cached` needs a table.
        return lake.cached(cls, "sources")

    def facts(self, day: Day, only_stated: bool = False) -> Facts:
        found: dict[str, Any] = {}
        for since, until, facts in self._matches(day.venue, day.symbol, only_stated):
            if since <= day.date <= until:
                found |= facts
        return Facts(**found)

    def is_listed(self, venue: str) -> bool:
        """Whether the built-in table has anything on it."""
        return venue in _built_in()

    def _find_matches(self, venue: str, symbol: str, only_stated: bool) -> list[tuple[date, date, dict]]:
        built_in = () if only_stated else _built_in().get(venue, ())
        return [
            (entry.since, entry.until, entry.facts)
            for entry in (*built_in, *self.stated.get(venue, ()))
            if any(fnmatchcase(symbol, pattern.upper()) for pattern in entry.symbols)
        ]
