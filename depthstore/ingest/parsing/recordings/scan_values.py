"""Copying values out of frames that were scanned, and so are known to be valid JSON."""

import numpy as np
from numba import int64, uint64

from depthstore.book.compiled import kernel_using
from depthstore.ingest.parsing import scan_numbers
from depthstore.ingest.parsing.recordings import scan_text
from depthstore.ingest.parsing.recordings.scan_text import (
    BACKSLASH,
    CLOSE_LIST,
    CLOSE_OBJECT,
    COMMA,
    FEED,
    OPEN_LIST,
    OPEN_OBJECT,
    QUOTE,
)
from depthstore.ingest.parsing.scan_numbers import is_digit, spaces

_LAST_ASCII = 127


@kernel_using(scan_numbers, scan_text)
def split_lists(data: np.ndarray, starts: np.ndarray, out: np.ndarray, counts: np.ndarray) -> tuple[int, int]:
    """Copy the items of the lists at `starts` to `out`, one a line, and count those of each list.

    Stop at a value that is not a list of objects or lists. Return the lists and the bytes that are done.
    """
    at = uint64(0)
    for k in range(len(starts)):
        if starts[k] < 0 or data[starts[k]] != OPEN_LIST:
            return k, int64(at)
        i, counts[k] = spaces(data, starts[k] + 1), 0
        while data[i] == OPEN_OBJECT or data[i] == OPEN_LIST:
            depth, in_string, is_escaped = 0, False, False
            while True:
                out[at] = byte = data[uint64(i)]
                at, i = at + uint64(1), i + 1
                if in_string:
                    in_string, is_escaped = is_escaped or byte != QUOTE, not is_escaped and byte == BACKSLASH
                    continue
                in_string = byte == QUOTE
                depth += (byte == OPEN_OBJECT or byte == OPEN_LIST) - (
                    byte == CLOSE_OBJECT or byte == CLOSE_LIST
                )
                if not depth:
                    break
            out[at], at, i = FEED, at + uint64(1), spaces(data, i)
            i, counts[k] = spaces(data, i + (data[i] == COMMA)), counts[k] + 1
        if data[i] != CLOSE_LIST:
            return k, int64(at)
    return len(starts), int64(at)


@kernel_using(scan_numbers, scan_text)
def copy_ids(data: np.ndarray, starts: np.ndarray, out: np.ndarray, offsets: np.ndarray) -> int:
    """Copy whole numbers, and strings of plain ASCII without their quotes. Return how many came before any other."""
    offsets[0] = at = 0
    for k in range(len(starts)):
        if starts[k] < 0:
            return k
        quoted = data[starts[k]] == QUOTE
        i = starts[k] + quoted
        while data[i] != QUOTE if quoted else is_digit(data[i]):
            if data[i] == BACKSLASH or data[i] > _LAST_ASCII:
                return k
            out[at], at, i = data[i], at + 1, i + 1
        if not quoted and (i == starts[k] or data[i] == ord(".") or data[i] | 32 == ord("e")):
            return k
        offsets[k + 1] = at
    return len(starts)
