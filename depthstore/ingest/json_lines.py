"""Exchange messages, one JSON object a line, as columns."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from depthstore.book.messages import Messages, new_messages, spans
from depthstore.errors import InputError
from depthstore.ingest import scan
from depthstore.ingest.batches import MAX_LEVELS_A_MESSAGE
from depthstore.ingest.scan import ASKS, BIDS, MISSING
from depthstore.ingest.source_file import Block, SourceFile

_ROWS = 32_768
_REMEDY = "Download the file again, or delete the line; a lost book message becomes a gap."
_FAULTS = {
    scan.NOT_JSON: "the JSON is cut short or garbled",
    scan.BAD_LEVEL: "a level is not a [price, size] pair with a positive price and a size of zero or more",
    scan.REPEATED_KEY: "a key appears twice",
}
_DECIMAL = re.compile(rb"[\d.]+(?:[eE][-+]?\d+)?")
_STRING = re.compile(rb'"(?:[^"\\]|\\.)*"')
_REST_OF_LINE = re.compile(rb"[^\n]*")
# 2001 to 2100, in milliseconds. Finer units are told by their magnitude.
_EARLIEST, _LATEST = 10**12, 4_102_444_800_000


class Lines:
    """Scanned lines. `rows` arguments are indexes into them, in rising order."""

    def __init__(self, file: SourceFile, data: memoryview, scanned: scan.Scanned) -> None:
        self.file, self._data, self._scanned = file, data, scanned
        self.fields = scanned.fields
        for values in (scanned.price, scanned.size, scanned.trade.reshape(-1)):
            if np.fmin.reduce(values, initial=0) < 0:
                self._finish_decimals(values)

    def __len__(self) -> int:
        return len(self.fields)

    def error(self, row: int, problem: str, remedy: str = _REMEDY) -> InputError:
        return self.file.error(f"{problem}. {remedy}", int(self.fields[row, scan.LINE]))

    def has(self, key: str) -> np.ndarray:
        return np.asarray(self.fields[:, scan.KEYS[key]] != MISSING)

    def numbers(self, rows: np.ndarray, key: str) -> np.ndarray:
        values = self.fields[rows, scan.KEYS[key]]
        for row in rows[values == MISSING][:1]:
            raise self.error(row, f'the message has no valid "{key}"')
        return values

    def times(self, rows: np.ndarray, key: str | None, required: bool = False) -> np.ndarray:
        """Microseconds of a key, or of the receive time for None; MISSING where there is none."""
        column = scan.RECEIVED if key is None else scan.KEYS[key]
        raw = self.numbers(rows, key) if key and required else self.fields[rows, column]
        values = np.where(raw < _LATEST, raw * 1000, np.where(raw < _LATEST * 1000, raw, raw // 1000))
        implausible = (raw != MISSING) & ((values < _EARLIEST * 1000) | (values >= _LATEST * 1000))
        for row in rows[implausible][:1]:
            raise self.error(row, f"{self.fields[row, column]} is not a time in ms, µs or ns since 1970")
        return np.where(raw == MISSING, MISSING, values)

    def groups(self, *keys: str) -> Iterator[tuple[tuple[str | None, ...], np.ndarray]]:
        """Each combination of the keys' texts, with the rows that have it."""
        columns = [scan.KEYS[key] for key in keys]
        mixed = np.zeros(len(self), np.int64)
        for column in columns:
            mixed = mixed * 1_000_000_007 + self.fields[:, column]
        order = np.argsort(mixed, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(mixed[order])) + 1) if len(self) else ():
            yield tuple(self._text(rows[0], column) for column in columns), rows

    def trades(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = self._scanned.trade[rows]
        for row in rows[np.isnan(values).any(axis=1)][:1]:
            raise self.error(row, "the trade has no valid price and quantity")
        return values[:, 0], values[:, 1]

    def messages(self, rows: np.ndarray) -> Messages:
        """Deltas with these rows' levels, for the caller to give times and ids."""
        starts = np.column_stack([self.numbers(rows, "b"), self.numbers(rows, "a")]).ravel()
        counts = self.fields[rows][:, [BIDS + 1, ASKS + 1]]
        for row in rows[counts.sum(axis=1) > MAX_LEVELS_A_MESSAGE][:1]:
            raise self.error(row, f"the message has more than the limit of {MAX_LEVELS_A_MESSAGE:,} levels")
        messages = new_messages(len(rows))
        messages["bids"], messages["asks"] = counts.T
        ends = starts + counts.ravel()
        adjacent = len(rows) and np.array_equal(starts[1:], ends[:-1])
        levels = slice(starts[0], ends[-1]) if adjacent else spans(starts, counts.ravel())
        return Messages(messages, self._scanned.price[levels], self._scanned.size[levels])

    def parsed(self, row: int) -> Any:
        """The whole object, for the few messages whose shape the scanner does not keep."""
        return self._load(row, _REST_OF_LINE, self.fields[row, scan.START])

    def _text(self, row: int, column: int) -> str | None:
        if self.fields[row, column] == MISSING:
            return None
        return str(self._load(row, _STRING, self.fields[row, column + 1]))

    def _load(self, row: int, pattern: re.Pattern[bytes], position: int) -> Any:
        match = pattern.match(self._data, position)
        assert match is not None
        try:
            return json.loads(match[0])
        except ValueError:
            raise self.error(row, "the text is not UTF-8") from None

    def _finish_decimals(self, values: np.ndarray) -> None:
        for index in np.flatnonzero(values < 0):
            position = int(-1 - values[index])
            match = _DECIMAL.match(self._data, position)
            assert match is not None
            values[index] = float(match[0])
            if np.isinf(values[index]) or (values is self._scanned.price and values[index] == 0):
                row = int(np.searchsorted(self.fields[:, scan.START], position)) - 1
                raise self.error(row, f"{match[0][:40].decode()} is out of range")


def scan_blocks(file: SourceFile, blocks: Iterable[Block]) -> Iterator[Lines]:
    for block in blocks:
        data = np.frombuffer(block.data, np.uint8)
        position, line = 0, block.first_line
        while position < len(data):
            room, rows = (len(data) - position) // 5 + 1, min(_ROWS, len(data))
            fields, trade = np.empty((rows, scan.COLUMNS), np.int64), np.empty((rows, 2))
            price, size = np.empty(room), np.empty(room)
            fault, position, line, rows, levels = scan.scan_lines(
                data, position, line, scan.Scanned(fields, trade, price, size)
            )
            # Lines before a fault go first, so that the error reported is the file's first.
            yield Lines(
                file, block.data, scan.Scanned(fields[:rows], trade[:rows], price[:levels], size[:levels])
            )
            if fault != scan.OK:
                near = bytes(block.data[max(0, position - 20) : position + 30])
                raise file.error(f"{_FAULTS[fault]}, near {near!r}. {_REMEDY}", line)
