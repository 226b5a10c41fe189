"""Tables of funding, open interest, liquidations and quotes from Tardis, Binance and OKX, and series of your own."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from depthstore.ingest.batches import Batch
from depthstore.ingest.parsing.mapped import Mapping, Vendor, users_mapping
from depthstore.ingest.parsing.mapped.columns import fitting, resolve
from depthstore.ingest.parsing.mapped.mapping import checked_mapping, user_mappings
from depthstore.ingest.parsing.mapped.rows import MappedRows
from depthstore.ingest.parsing.mapped.series import read_series
from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.ingest.parsing.tabular import SourceTable, find_table
from depthstore.ingest.readers.tardis import CLOCKS, OPENING, TARDIS
from depthstore.ingest.sources.options import Options
from depthstore.market.series import FUNDING, LIQUIDATIONS, OPEN_INTEREST, QUOTES

MAPPING_KEY = b"depthstore.mapping"
"""In the footer of a Parquet file that was written from a frame, and so carries its own mapping."""
_BINANCE = Vendor("binance", "binance", is_derivative=lambda venue, symbol: True)
_BINANCE_NAME = re.compile(r"([^\s-]+)-(?:fundingRate|metrics|bookTicker)-\d{4}-\d\d", re.IGNORECASE)


class _Format(NamedTuple):
    vendor: Vendor
    columns: str
    """Those by which it is recognised."""
    mappings: Sequence[Mapping]


def _mapping(kind: str, clocks: Mapping, **values: str) -> Mapping:
    return Mapping(kind=kind, values=tuple(values.items()), tz="UTC").over(clocks)


def _tardis(columns: str, *mappings: Mapping) -> _Format:
    return _Format(TARDIS, " ".join([*OPENING, columns]), mappings)


_TARDIS_LIQUIDATIONS = _tardis("id side price amount", _mapping(LIQUIDATIONS.name, CLOCKS))
_FORMATS = (
    _tardis(
        "funding_timestamp funding_rate predicted_funding_rate open_interest",
        # Its `funding_rate` is that of the next settlement, and still moves.
        _mapping(
            FUNDING.name,
            CLOCKS,
            funding_at="funding_timestamp",
            predicted_rate="funding_rate",
            following_rate="predicted_funding_rate",
        ),
        _mapping(OPEN_INTEREST.name, CLOCKS),
    ),
    _tardis("ask_amount ask_price bid_price bid_amount", _mapping(QUOTES.name, CLOCKS)),
    _Format(
        _BINANCE,
        "calc_time funding_interval_hours last_funding_rate",
        [
            _mapping(
                FUNDING.name,
                Mapping(ts="calc_time", delay="0s"),
                settled_rate="last_funding_rate",
                interval_hours="funding_interval_hours",
            )
        ],
    ),
    _Format(
        _BINANCE,
        "create_time sum_open_interest sum_open_interest_value",
        [
            _mapping(
                OPEN_INTEREST.name,
                # Newer files, and old ones once rewritten, stamp a row five minutes before the time it describes.
                Mapping(ts="create_time", delay="5m"),
                open_interest="sum_open_interest",
                open_interest_value="sum_open_interest_value",
            )
        ],
    ),
    _Format(
        _BINANCE,
        "update_id best_bid_price best_bid_qty best_ask_price best_ask_qty transaction_time event_time",
        [_mapping(QUOTES.name, Mapping(ts="transaction_time", available_at="event_time"))],
    ),
    _Format(
        Vendor("okx", "okx-swap"),
        "instrument_name funding_rate funding_time",
        [_mapping(FUNDING.name, Mapping(ts="funding_time", delay="0s"), settled_rate="funding_rate")],
    ),
)


def recognises(file: SourceFile, options: Options) -> bool:
    return _find(file, options) is not None


def read(file: SourceFile, options: Options) -> Iterator[Batch]:
    found = _find(file, options)
    assert found is not None
    table, vendor, mappings = found
    if vendor is _BINANCE and (named := _BINANCE_NAME.match(file.path.name)):
        vendor = vendor._replace(symbol=named[1])
    elif vendor is TARDIS and _is_named(file, "book_ticker"):
        # It has the columns of `quotes`, but another source and pace, so the two must not be interleaved.
        vendor = vendor._replace(name="tardis_ticker")
    return read_series(MappedRows(table, options, mappings[0], vendor), mappings)


def _find(file: SourceFile, options: Options) -> tuple[SourceTable, Vendor, Sequence[Mapping]] | None:
    own = Vendor("table")
    if file.head.startswith(b"PAR1") and (table := find_table(file, len)) and MAPPING_KEY in table.footer:
        return table, own, [checked_mapping(json.loads(table.footer[MAPPING_KEY]), str(file.path))]
    for each in (*_FORMATS, *[_TARDIS_LIQUIDATIONS] * _is_named(file, "liquidations")):
        table = find_table(file, set(each.columns.split()).issubset)
        if table is None or "strike_price" in table.names:
            continue
        # A mapping that gives the kind overrules the format, but liquidations are never taken for trades.
        mapping = users_mapping(table, options, Mapping())
        if mapping.kind is None or (each is _TARDIS_LIQUIDATIONS and not mapping.is_series):
            return table, each.vendor, each.mappings
        clocks = each.mappings[0].model_copy(update={"values": None})
        return (table, each.vendor, [mapping.over(clocks)]) if mapping.is_series else None
    mappings = user_mappings(options)

    def is_mapped(names: Sequence[str]) -> bool:
        mapping = fitting(mappings, file.path, names)
        return bool(mapping and mapping.is_series and not isinstance(resolve(tuple(names), mapping), str))

    table = find_table(file, is_mapped) if any(mapping.is_series for mapping in mappings) else None
    return (table, own, [users_mapping(table, options, Mapping())]) if table else None


def _is_named(file: SourceFile, data_type: str) -> bool:
    """Tardis's client puts the type in a file's name, and its addresses put it above the year, month and day."""
    return data_type in file.path.name.lower() or data_type in file.path.absolute().parts[-5:-4]
