"""A block of a venue's frames, as columns."""

import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from depthstore.book.dictionary import Coded, code, narrow
from depthstore.book.messages import Messages, new_messages
from depthstore.book.stretches import CodedMessages
from depthstore.errors import InputError
from depthstore.ingest.batches import MAX_LEVELS_A_MESSAGE
from depthstore.ingest.parsing.recordings import scan, scan_values
from depthstore.ingest.parsing.recordings.keys import Keys
from depthstore.ingest.parsing.recordings.scan import ASKS, BIDS, MISSING
from depthstore.ingest.parsing.recordings.scan_levels import Amounts
from depthstore.ingest.parsing.recordings.scan_text import hash_of
from depthstore.ingest.parsing.recordings.scan_times import NO_ZONE, NOT_A_TIME
from depthstore.ingest.parsing.source_file import SourceFile, excerpt

if TYPE_CHECKING:
    import polars as pl

_REMEDY = "Correct or delete it; a lost book message becomes a gap."
_FAULTS = {
    scan.BAD_LEVEL: "a level is not a positive price with a size of zero or more",
    scan.REPEATED_KEY: "a key appears twice",
}
_COLUMNS = {"#bids": BIDS, "#asks": ASKS, "#origin": scan.ORIGIN, "#level_time": scan.LEVEL_TIME}
_DECIMAL = re.compile(rb"[\d.]+(?:[eE][-+]?\d+)?")
_STRING = re.compile(rb'"(?:[^"\\]|\\.)*"')


class Lines:
    """Scanned lines. `rows` arguments are indexes into them, in rising order.

    A `key` is one of the venue's `Keys`, or `#bids`, `#asks`, `#level_time` (the latest of a frame's levels) or
    `#origin` (the address or connection that the wrapper gives). A fault is raised only when its frame is used.
    """

    def __init__(
        self, file: SourceFile, keys: Keys, data: memoryview, scanned: scan.Scanned, rows: int, levels: int
    ) -> None:
        self.file, self._keys, self._data = file, keys, data
        self._columns = _COLUMNS | scan.compiled(keys)[1]
        # A row for each column, as they are read one at a time.
        self._fields, self._decimals = scanned.fields[:rows].T.copy(), scanned.decimals[:rows].T.copy()
        self._price, self._size = (_coded(each, levels) for each in scanned.levels[:2])
        self._is_ask = scanned.levels.is_ask[:levels].copy() if len(keys.level) > 2 else None
        for values in (self._price.distinct, self._size.distinct, self._decimals.reshape(-1)):
            if np.fmin.reduce(values, initial=0) < 0:
                self._finish_decimals(values)

    def __len__(self) -> int:
        return self._fields.shape[1]

    def error(self, row: int, problem: str, remedy: str = _REMEDY) -> InputError:
        return self.file.error(f"{problem}. {remedy}", int(self._fields[scan.LINE, row]))

    def line_numbers(self, rows: np.ndarray) -> np.ndarray:
        return self._fields[scan.LINE, rows]

    def has(self, key: str) -> np.ndarray:
        return np.asarray(self.values(key) != MISSING)

    def values(self, key: str) -> np.ndarray:
        """A whole number or flag of every line, or MISSING. It is no copy, so writing MISSING drops a value."""
        return self._fields[self._columns[key]]

    def says(self, key: str, *texts: str | None) -> np.ndarray:
        """Whether each line has one of these texts, or for None has none."""
        hashes = np.array([MISSING if each is None else hash_of(each) for each in texts])
        return np.asarray((self.values(key) == hashes[:, None]).any(axis=0))

    def require_spelling(self, key: str, *texts: str) -> None:
        """Refuse a text that is nearly one of these. Its frame would be passed over as one of another channel."""
        meant = {text.casefold() for text in texts}
        others = np.flatnonzero(~self.says(key, None, *texts))
        for row in np.sort(others[np.unique(self.values(key)[others], return_index=True)[1]]):
            text = self.text(row, key) or ""
            if unicodedata.normalize("NFKC", text).casefold().strip().rstrip(".") in meant:
                raise self.error(row, f"{text!r} is misspelt")

    def repeats_keys(self) -> np.ndarray:
        return np.asarray(self._fields[scan.FAULT] == scan.REPEATED_KEY)

    def numbers(self, rows: np.ndarray, key: str) -> np.ndarray:
        values = self.values(key)[rows]
        if len(bad := rows[values < 0]):
            raise self.error(bad[0], f'the message has no valid "{key}"')
        return values

    def optional_numbers(self, rows: np.ndarray, key: str) -> np.ndarray:
        """They may be negative, and are MISSING where absent."""
        values = self.values(key)[rows]
        self.numbers(rows[values == scan.NOT_WHOLE], key)
        return values

    def decimals(self, rows: np.ndarray, key: str) -> np.ndarray:
        """NaN where the key does not hold a single decimal."""
        return self._decimals[self._keys.decimals.split().index(key), rows]

    def times(self, rows: np.ndarray, key: str | None, required: bool = False) -> np.ndarray:
        """A time in microseconds, or MISSING where absent. `key=None` reads the receive time."""
        values = (self._fields[scan.RECEIVED] if key is None else self.values(key))[rows]
        if len(bad := rows[(values == NOT_A_TIME) | (values >= NO_ZONE)]):
            what = "the receive time" if key is None else f'"{key}"'
            raise self.error(bad[0], f"{what} is not a time from 2001 to 2100, since 1970 or in ISO 8601")
        return self.numbers(rows, key) if key and required else values

    def received(self, rows: np.ndarray) -> "pl.Series":
        """The receive times, as the column `received_at` of a batch."""
        import polars as pl

        return pl.Series(self.times(rows, None)).replace(MISSING, None)

    def groups(self, *keys: str) -> Iterator[tuple[tuple[str | None, ...], np.ndarray]]:
        """Group the rows by the string values of `keys`, and yield each group's values and rows."""
        mixed = np.zeros(len(self), np.int64)
        for key in keys:
            mixed = mixed * 1_000_000_007 + self.values(key)
        order = np.argsort(mixed, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(mixed[order])) + 1) if len(self) else ():
            yield tuple(self.text(rows[0], key) for key in keys), rows

    def text(self, row: int, key: str) -> str | None:
        if self.values(key)[row] == MISSING:
            return None
        match = _STRING.match(self._data, self._fields[self._columns[key] + 1, row])
        assert match is not None
        return str(self._load(row, match[0]))

    def parsed(self, row: int) -> Any:
        """Parse the whole frame with `json`, for fields that the scanner does not keep."""
        return self._load(row, self._data[self._fields[scan.START, row] : self._fields[scan.END, row]])

    def ids(self, key: str) -> pa.Array:
        """As text, every line's value of one of the `places`, which is a string or a whole number."""
        data, starts = np.frombuffer(self._data, np.uint8), self.values(key)
        text, offsets = np.empty(len(data), np.uint8), np.empty(len(self) + 1, np.int64)
        if (row := scan_values.copy_ids(data, starts, text, offsets)) < len(self):
            raise self.error(row, f'the message has no valid "{key}"')
        buffers = pa.py_buffer(offsets), pa.py_buffer(text[: offsets[-1]].copy())
        return pa.LargeStringArray.from_buffers(len(self), *buffers)

    def items(self, rows: np.ndarray, key: str, keys: Keys) -> tuple["Lines", np.ndarray]:
        """The items of the list at one of the `places`, scanned for `keys`; and for each, its index into `rows`."""
        room = int((self._fields[scan.END, rows] - self._fields[scan.START, rows]).sum())
        text, counts = np.empty(room, np.uint8), np.empty(len(rows), np.int64)
        data, starts = np.frombuffer(self._data, np.uint8), self.values(key)[rows]
        done, size = scan_values.split_lists(data, starts, text, counts)
        if done < len(rows):
            raise self.error(rows[done], f'the message has no valid list "{key}"')
        owners = np.repeat(np.arange(len(rows)), counts)
        scanned = scan.new_scanned(keys, size, len(owners))
        *_, count, levels = scan.scan_lines(text[:size], 0, 0, scan.compiled(keys)[0], scanned)
        if count < len(owners):
            raise self.error(rows[owners[count]], f'the list "{key}" is garbled')
        for column in (scan.LINE, scan.RECEIVED):
            scanned.fields[:, column] = self._fields[column, rows[owners]]
        return Lines(self.file, keys, text[:size].data, scanned, count, levels), owners

    def messages(self, rows: np.ndarray) -> Messages:
        messages, price, size = self.coded_messages(rows)
        return Messages(messages, price.values(), size.values())

    def coded_messages(self, rows: np.ndarray, both_sides: bool = True) -> CodedMessages:
        """Build deltas with these rows' levels and receive times. The caller fills in other times and ids."""
        self.require_sound(rows)
        sides = self._fields[BIDS : ASKS + 2].take(rows, axis=1)
        if both_sides and len(bad := rows[(sides[0] == MISSING) | (sides[2] == MISSING)]):
            raise self.error(bad[0], "the message has no valid list of bids or of asks")
        sides = sides.clip(0)
        if len(bad := rows[sides[1] + sides[3] > MAX_LEVELS_A_MESSAGE]):
            raise self.error(
                bad[0], f"the message has more than the limit of {MAX_LEVELS_A_MESSAGE:,} levels"
            )
        messages = new_messages(len(rows))
        messages["bids"], messages["asks"], messages["received_at"] = (
            sides[1],
            sides[3],
            self.times(rows, None),
        )
        price, size = self._price, self._size
        stretches = np.ascontiguousarray(sides.T).reshape(-1, 2)
        is_all = stretches[:, 1].sum() == len(price.codes)
        if not (is_all and (np.diff(stretches[:, 0]) == stretches[:-1, 1]).all()):
            price, size = (Coded(each.distinct, _gathered(each.codes, stretches)) for each in (price, size))
        if not is_all:
            # Coded again, so that other instruments' prices stay out of this one's dictionary.
            price, size = code(price.values()), code(size.values())
        if self._is_ask is not None:
            order = _part_sides(messages, _gathered(self._is_ask, stretches))
            price, size = price.at(order), size.at(order)
        return CodedMessages(messages, price, size)

    def rewritten(self, rows: np.ndarray, rewrite: Callable[[Any], Iterable[Any]]) -> Iterator["Lines"]:
        """The same lines, with the frames that `rewrite` makes in place of each at `rows`. It is slow."""
        if not len(rows):
            yield self
            return
        chosen, texts, sources = set(rows.tolist()), list[str](), list[int]()
        for row in range(len(self)):
            origin = "" if (text := self.text(row, "#origin")) is None else json.dumps(text)
            try:
                frames = list(rewrite(self.parsed(row))) if row in chosen else [self.parsed(row)]
            except (LookupError, TypeError) as error:
                raise self.error(row, f"the frame lacks a valid field ({error})") from None
            texts += [f"{json.dumps(frame)}{origin}\n" for frame in frames]
            sources += [row] * len(frames)
        for lines in Scanner(self.file, self._keys).scan(memoryview(bytearray("".join(texts).encode()))):
            own = np.array(sources)[lines._fields[scan.LINE] - 1]
            for column in (scan.LINE, scan.RECEIVED):
                lines._fields[column] = self._fields[column, own]
            yield lines

    def require_sound(self, rows: np.ndarray) -> None:
        if len(bad := rows[self._fields[scan.FAULT, rows] != MISSING]):
            raise self.error(bad[0], _FAULTS[self._fields[scan.FAULT, bad[0]]])

    def place_receive_times(self, tz: str | None) -> None:
        """Move those that state no offset from the zone `tz` to UTC."""
        received = self._fields[scan.RECEIVED]
        if not len(rows := np.flatnonzero(received >= NO_ZONE)):
            return
        received[rows] -= NO_ZONE
        if tz != "UTC":
            import polars as pl

            from depthstore.ingest.parsing.times.text import TimeParser

            def error(where: pl.Series, problem: str) -> InputError:
                return self.file.error(problem, int(self.line_numbers(rows[where.to_numpy()])[0]))

            no_zone = pl.Series(dtype=pl.String).clear(len(rows))
            received[rows] = TimeParser(self.file, tz, None).to_utc(pl.Series(received[rows]), no_zone, error)

    def _load(self, row: int, text: bytes | memoryview) -> Any:
        try:
            return json.loads(str(text, "utf-8"))
        except ValueError:
            raise self.error(row, "the text is not UTF-8") from None

    def _finish_decimals(self, values: np.ndarray) -> None:
        for index in np.flatnonzero(values < 0):
            position = int(-1 - values[index])
            match = _DECIMAL.match(self._data, position)
            assert match is not None
            values[index] = float(match[0])
            if np.isinf(values[index]) or (values is self._price.distinct and values[index] == 0):
                row = int(np.searchsorted(self._fields[scan.START], position)) - 1
                raise self.error(row, f"{match[0][:40].decode()} is out of range")


def _coded(amounts: Amounts, levels: int) -> Coded:
    return narrow(amounts.distinct[: amounts.filled[0]], amounts.codes[:levels])


def _gathered(values: np.ndarray, stretches: np.ndarray) -> np.ndarray:
    out = np.empty(stretches[:, 1].sum(), values.dtype)
    scan.gather_sides(values, stretches, out)
    return out


def _part_sides(messages: np.ndarray, is_ask: np.ndarray) -> np.ndarray:
    """For levels that name their side: count each message's asks, and return the order that has its bids first."""
    owners = np.repeat(np.arange(len(messages)), messages["bids"])
    messages["asks"] = np.bincount(owners[is_ask], minlength=len(messages))
    messages["bids"] -= messages["asks"]
    return np.argsort(2 * owners + is_ask, kind="stable")


class Scanner:
    """Scans a file's blocks in turn. Each block is whole lines, and is not changed afterwards."""

    def __init__(self, file: SourceFile, keys: Keys, tz: str | None = None) -> None:
        self._file, self._keys, self._tz = file, keys, tz
        self.line, self._room = 1, 0

    def scan(self, block: memoryview) -> Iterator[Lines]:
        data, position, table = np.frombuffer(block, np.uint8), 0, scan.compiled(self._keys)[0]
        if len(data) > self._room:
            self._room = len(data) * 9 // 8
            self._scanned = scan.new_scanned(self._keys, self._room)
        while position < len(data):
            is_json, position, self.line, rows, levels = scan.scan_lines(
                data, position, self.line, table, self._scanned
            )
            lines = Lines(self._file, self._keys, block, self._scanned, rows, levels)
            lines.place_receive_times(self._tz)
            # Lines before a fault go first, so that the error reported is the file's first.
            yield lines
            if not is_json:
                before, after = bytes(block[max(0, position - 30) : position]), bytes(block[position:][:30])
                near = excerpt(before.rpartition(b"\n")[2] + after.partition(b"\n")[0])
                raise self._file.error(f"the JSON is cut short or garbled, near {near}. {_REMEDY}", self.line)
