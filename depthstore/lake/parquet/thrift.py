"""Encode Thrift's compact protocol, the format of Parquet's page headers and footer."""

from collections.abc import Sequence
from typing import Any

TRUE, I32, I64, BINARY, LIST, STRUCT = 1, 5, 6, 8, 9, 12


def record(*fields: tuple[int, int, Any]) -> bytes:
    """Fields are an id, a type and a value, in rising order of id."""
    out, last = bytearray(), 0
    for field, kind, value in fields:
        out.append((field - last) << 4 | kind)
        last = field
        if kind in (I32, I64):
            _append_varint(out, value << 1 ^ value >> 63)
        else:
            out += binary(value) if kind == BINARY else value
    out.append(0)
    return bytes(out)


def sequence(kind: int, items: Sequence[bytes]) -> bytes:
    head = bytes([len(items) << 4 | kind]) if len(items) < 15 else bytes([0xF0 | kind]) + varint(len(items))
    return head + b"".join(items)


def binary(value: bytes) -> bytes:
    return varint(len(value)) + value


def varint(value: int) -> bytes:
    _append_varint(out := bytearray(), value)
    return bytes(out)


def _append_varint(out: bytearray, value: int) -> None:
    while value > 127:
        out.append(value & 127 | 128)
        value >>= 7
    out.append(value)
