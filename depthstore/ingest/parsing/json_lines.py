"""Exchange messages, one JSON object a line, as columns."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from depthstore.book.dictionary import Coded, code, narrow
from depthstore.book.messages import Messages, new_messages, spans
from depthstore.book.stretches import CodedMessages
from depthstore.errors import InputError
from depthstore.ingest.batches import MAX_LEVELS_A_MESSAGE
from depthstore.ingest.parsing import scan
from depthstore.ingest.parsing.scan import ASKS, BIDS, MISSING
from depthstore.ingest.parsing.scan_levels import Amounts
from depthstore.ingest.parsing.source_file import SourceFile

if TYPE_CHECKING:
    import polars as pl

_REMEDY = "Download the file again, or delete the line; a lost book message becomes a gap."
_FAULTS = {
    scan.NOT_JSON: "the JSON is cut short or garbled",
    scan.BAD_LEVEL: "a level is not a [price, size] pair with a positive price and a size of zero or more",
    scan.REPEATED_KEY: "a key appears twice",
}
_DECIMAL = re.compile(rb"[\d.]+(?:[eE][-+]?\d+)?")
_STRING = re.compile(rb'"(?:[^"\\]|\\.)*"')
_REST_OF_LINE = re.compile(rb"[^\n]*")
# 2001 to 2100, in milliseconds. Microseconds and nanoseconds are recognised by magnitude.
_EARLIEST, _LATEST = 10**12, 4_102_444_800_000


class Lines:
    """Scanned lines. `rows` arguments are indexes into them, in rising order."""

    def __init__(
        self, file: SourceFile, data: memoryview, scanned: scan.Scanned, rows: int, levels: int
    ) -> None:
        self.file, self._data = file, data
        self.fields, self._decimals = scanned.fields[:rows].copy(), scanned.decimals[:rows].copy()
        self._price, self._size = (_coded(each, levels) for each in (scanned.price, scanned.size))
        for values in (self._price.distinct, self._size.distinct, self._decimals.reshape(-1)):
            if np.fmin.reduce(values, initial=0) < 0:
                self._finish_decimals(values)

    def __len__(self) -> int:
        return len(self.fields)

    def error(self, row: int, problem: str, remedy: str = _REMEDY) -> InputError:
        return self.file.error(f"{problem}. {remedy}", int(self.fields[row, scan.LINE]))

    def line_numbers(self, rows: np.ndarray) -> np.ndarray:
        return self.fields[rows, scan.LINE]

    def has(self, key: str) -> np.ndarray:
        return np.asarray(self.fields[:, scan.KEYS[key]] != MISSING)

    def numbers(self, rows: np.ndarray, key: str) -> np.ndarray:
        values = self.fields[rows, scan.KEYS[key]]
        if len(bad := rows[values == MISSING]):
            raise self.error(bad[0], f'the message has no valid "{key}"')
        return values

    def times(self, rows: np.ndarray, key: str | None, required: bool = False) -> np.ndarray:
        """Read a time field in microseconds, or MISSING where absent. `key=None` reads the receive time."""
        column = scan.RECEIVED if key is None else scan.KEYS[key]
        raw = self.numbers(rows, key) if key and required else self.fields[rows, column]
        values = np.where(raw < _LATEST, raw * 1000, np.where(raw < _LATEST * 1000, raw, raw // 1000))
        implausible = (raw != MISSING) & ((values < _EARLIEST * 1000) | (values >= _LATEST * 1000))
        if len(bad := rows[implausible]):
            raise self.error(
                bad[0], f"{self.fields[bad[0], column]} is not a time in ms, µs or ns since 1970"
            )
        return np.where(raw == MISSING, MISSING, values)

    def received(self, rows: np.ndarray) -> "pl.Series":
        """The receive times, as the column `received_at` of a batch."""
        import polars as pl

        return pl.Series(self.times(rows, None)).replace(MISSING, None)

    def groups(self, *keys: str) -> Iterator[tuple[tuple[str | None, ...], np.ndarray]]:
        """Group the rows by the string values of `keys`, and yield each group's values and rows."""
        columns = [scan.KEYS[key] for key in keys]
        mixed = np.zeros(len(self), np.int64)
        for column in columns:
            mixed = mixed * 1_000_000_007 + self.fields[:, column]
        order = np.argsort(mixed, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(mixed[order])) + 1) if len(self) else ():
            yield tuple(self._text(rows[0], column) for column in columns), rows

    def trades(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = self._decimals[rows, :2]
        if len(bad := rows[np.isnan(values).any(axis=1)]):
            raise self.error(bad[0], "the trade has no valid price and quantity")
        return values[:, 0], values[:, 1]

    def quotes(self, rows: np.ndarray) -> list[np.ndarray]:
        """The bid, its size, the ask and its size, or NaN where one is not a single decimal."""
        return [self._decimals[rows, column] for column in (4, 2, 5, 3)]

    def ignore(self, key: str, event: str) -> None:
        """Treat the key as absent from the messages of this event."""
        self.fields[self.fields[:, scan.KIND] == scan.hash_of(event), scan.KEYS[key]] = MISSING

    def messages(self, rows: np.ndarray) -> Messages:
        messages, price, size = self.coded_messages(rows)
        return Messages(messages, price.values(), size.values())

    def coded_messages(self, rows: np.ndarray) -> CodedMessages:
        """Build deltas that hold these rows' levels. The caller fills in times and ids."""
        starts = np.column_stack([self.numbers(rows, "b"), self.numbers(rows, "a")]).ravel()
        counts = self.fields[rows][:, [BIDS + 1, ASKS + 1]]
        if len(bad := rows[counts.sum(axis=1) > MAX_LEVELS_A_MESSAGE]):
            raise self.error(
                bad[0], f"the message has more than the limit of {MAX_LEVELS_A_MESSAGE:,} levels"
            )
        messages = new_messages(len(rows))
        messages["bids"], messages["asks"] = counts.T
        if counts.sum() == len(self._price.codes) and (starts[1:] >= starts[:-1] + counts.ravel()[:-1]).all():
            return CodedMessages(messages, self._price, self._size)
        # Coded again, so that other instruments' prices stay out of this one's dictionary.
        levels = spans(starts, counts.ravel())
        return CodedMessages(
            messages, *(code(each.at(levels).values()) for each in (self._price, self._size))
        )

    def parsed(self, row: int) -> Any:
        """Parse the whole line with `json`, for messages with fields that the scanner does not keep."""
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
            if np.isinf(values[index]) or (values is self._price.distinct and values[index] == 0):
                row = int(np.searchsorted(self.fields[:, scan.START], position)) - 1
                raise self.error(row, f"{match[0][:40].decode()} is out of range")


def _coded(amounts: Amounts, levels: int) -> Coded:
    return narrow(amounts.distinct[: amounts.filled[0]], amounts.codes[:levels])


def scan_blocks(file: SourceFile, blocks: Iterable[memoryview]) -> Iterator[Lines]:
    line, room = 1, 0
    for block in blocks:
        data, position = np.frombuffer(block, np.uint8), 0
        if len(data) > room:
            room = len(data) * 9 // 8
            scanned = scan.new_scanned(room)
        while position < len(data):
            fault, position, line, rows, levels = scan.scan_lines(data, position, line, scanned)
            # Lines before a fault go first, so that the error reported is the file's first.
            yield Lines(file, block, scanned, rows, levels)
            if fault != scan.OK:
                near = bytes(block[max(0, position - 20) : position + 30])
                raise file.error(f"{_FAULTS[fault]}, near {near!r}. {_REMEDY}", line)
