"""Kernels that take frames out of JSON wrappers, into the lines that `scan` reads.

They check only as much as they need. What they cannot make out they pass on, for `scan` to refuse.
"""

import numpy as np
from numba import int64, uint64

from depthstore.book.compiled import inlined, inner, kernel_using
from depthstore.ingest.parsing import scan_numbers
from depthstore.ingest.parsing.recordings import scan_text
from depthstore.ingest.parsing.recordings.scan_text import (
    BACKSLASH,
    CLOSE_LIST,
    CLOSE_OBJECT,
    COMMA,
    FEED,
    LOWER_U,
    OPEN_LIST,
    OPEN_OBJECT,
    QUOTE,
    SPACE,
    key,
    scalar_end,
)
from depthstore.ingest.parsing.scan_numbers import is_digit, spaces

TIME_ROOM = 40
"""The bytes left before a frame for its receive time, which may come later in the wrapper."""
DEPTH, IN_ARRAY, IN_STRING, ESCAPED, STATE_SIZE = range(5)
_SLASH, _ZERO, _RETURN = b"/0\r"
_BLANKS = np.frombuffer(b"nrt", np.uint8)


@inlined
def _copy(data: np.ndarray, start: int, end: int, out: np.ndarray, at: int) -> int:
    for i in range(end - start):
        out[uint64(at + i)] = data[uint64(start + i)]
    return at + end - start


@inner
def _value_end(data: np.ndarray, start: int) -> int:
    """The end of any JSON value, or -1."""
    if data[start] != OPEN_OBJECT and data[start] != OPEN_LIST:
        return scalar_end(data, start)
    i, depth, quoted = uint64(start), 0, False
    while data[i] != FEED:
        byte = data[i]
        i += uint64(1)
        if byte == BACKSLASH and data[i] != FEED:
            i += uint64(1)
        quoted ^= byte == QUOTE
        depth += (not quoted) * (int64(byte | 32 == OPEN_OBJECT) - int64(byte | 32 == CLOSE_OBJECT))
        if not depth:
            return int64(i)
    return -1


@inner
def _unescape(data: np.ndarray, start: int, out: np.ndarray, first: int) -> tuple[int, int]:
    """Copy the JSON that a string holds, from after its quote. Return the string's end, or -1, and the copy's."""
    i, at, escaped = uint64(start), uint64(first), False
    while True:
        # One branch, and seldom taken, as every few bytes are an escaped quote.
        byte = out[at] = data[i]
        i += uint64(1)
        if (escaped != (byte == QUOTE)) | (byte == FEED):
            if byte == FEED or not escaped:
                return (-1 if byte == FEED else int64(i)), int64(at)
            reached, written = _rare_escape(data, int64(i), out, int64(at))
            i, at, escaped = uint64(reached), uint64(written), False
        else:
            escaped = byte == BACKSLASH
            at += uint64(not escaped)


@inner
def _rare_escape(data: np.ndarray, i: int, out: np.ndarray, at: int) -> tuple[int, int]:
    """`i` is after the escape's letter. An escape of a letter outside ASCII stays, as it can only be in a string."""
    byte = data[i - 1]
    if byte == BACKSLASH or byte == _SLASH:
        out[at] = byte
        return i, at + 1
    for blank in _BLANKS:
        if byte == blank:
            out[at] = SPACE
            return i, at + 1
    is_ascii = byte == LOWER_U and data[i] == _ZERO and data[i + 1] == _ZERO and 2 <= data[i + 2] - _ZERO < 8
    if is_ascii and data[i + 3] != FEED:
        low = data[i + 3] - _ZERO if is_digit(data[i + 3]) else (data[i + 3] & 7) + 9
        out[at] = (data[i + 2] - _ZERO) * 16 + low
        return i + 4, at + 1
    return i, _copy(data, i - 2, i, out, at)


@inner
def _unwrap(data: np.ndarray, start: int, names: np.ndarray, out: np.ndarray, first: int) -> tuple[int, int]:
    """Unwrap the object at `start`. Return its line feed, or -1, and the end of what was written."""
    for j in range(TIME_ROOM):
        out[first + j] = SPACE
    i, at, has_payload = start, first + TIME_ROOM, False
    origin, origin_end, rank = 0, 0, len(names)
    while True:
        name, i = key(data, spaces(data, i + 1))
        if i < 0:
            return -1, first
        if name == names[0] and not has_payload and data[i] == QUOTE:
            has_payload = True
            end, at = _unescape(data, i + 1, out, at)
        else:
            end = _value_end(data, i)
            if name == names[0] and not has_payload and end >= 0:
                has_payload, at = True, _copy(data, i, end, out, at)
        if end < 0:
            return -1, first
        quoted = int64(data[i] == QUOTE)
        if name == names[1] and data[i] != ord("n"):
            if end - i >= TIME_ROOM:
                return -1, first
            _copy(data, i + quoted, end - quoted, out, first)
        for j in range(2, rank):
            if name == names[j] and quoted:
                origin, origin_end, rank = i, end, j
        i = spaces(data, end)
        if data[i] != COMMA:
            break
    if data[i] != CLOSE_OBJECT or data[spaces(data, i + 1)] != FEED:
        return -1, first
    if not has_payload:
        return spaces(data, i + 1), _copy(data, start, i + 1, out, at)
    out[at] = FEED
    # Such as a null, `pong` or a server's error page.
    is_frame = out[spaces(out, first + TIME_ROOM)] | 32 == OPEN_OBJECT
    return spaces(data, i + 1), (_copy(data, origin, origin_end, out, at) if is_frame else first)


@kernel_using(scan_numbers, scan_text)
def unwrap_objects(data: np.ndarray, names: np.ndarray, out: np.ndarray) -> int:
    """Write a line for each line of `data`, and return their length. `out` has `TIME_ROOM` more bytes a line.

    `names` are the hashes of the keys of the payload, the receive time and then the origins, best first.
    An object with no payload is taken to be the frame itself.
    """
    i = at = 0
    while i < len(data):
        i, end = spaces(data, i), -1
        if data[i] == OPEN_OBJECT:
            end, at = _unwrap(data, i, names, out, at)
        if end < 0:
            end = i
            while data[end] != FEED:
                end += 1
            at = _copy(data, i, end, out, at)
        out[at] = FEED
        i, at = end + 1, at + 1
    return at


@kernel_using(scan_text)
def split_documents(data: np.ndarray, state: np.ndarray, out: np.ndarray) -> int:
    """Put each item of an outermost array, and each outermost object, on a line. `out` is twice as long as `data`.

    `data` may end anywhere, and `state` carries on to the next call. Return the length written.
    """
    depth, in_array, in_string, escaped = state[DEPTH], state[IN_ARRAY], state[IN_STRING], state[ESCAPED]
    at = uint64(0)
    for byte in data:
        out[at] = SPACE if byte == FEED or byte == _RETURN else byte
        if in_string:
            in_string, escaped = escaped or byte != QUOTE, not escaped and byte == BACKSLASH
        elif byte == QUOTE:
            in_string = 1
        elif not depth and (byte == COMMA or byte == (CLOSE_LIST if in_array else OPEN_LIST)):
            out[at], in_array = SPACE, in_array ^ (byte != COMMA)
        elif byte == OPEN_OBJECT or byte == OPEN_LIST:
            depth += 1
        elif byte == CLOSE_OBJECT or byte == CLOSE_LIST:
            depth = max(depth - 1, 0)
            if not depth:
                at += uint64(1)
                out[at] = FEED
        at += uint64(1)
    state[DEPTH], state[IN_ARRAY], state[IN_STRING], state[ESCAPED] = depth, in_array, in_string, escaped
    return int64(at)
