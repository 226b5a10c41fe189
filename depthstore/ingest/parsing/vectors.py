"""Numba intrinsics that work on many bytes at once. They check no bounds.

They are written in LLVM's portable vector types, which it lowers to what the processor has. Like the rest of
Numba's targets, that is taken to be little-endian.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

WINDOW = 64
_WORD, _BYTES = ir.IntType(64), ir.VectorType(ir.IntType(8), WINDOW)


def _load(context: Any, builder: Any, signature: Any, data: Any, i: Any, kind: ir.Type) -> Any:
    first = context.make_array(signature.args[0])(context, builder, data).data
    return builder.load(builder.bitcast(builder.gep(first, [i]), kind.as_pointer()), align=1)


@intrinsic
def word_at(typing: Any, data: Any, i: Any) -> Any:
    """The eight bytes from position `i`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _load(context, builder, signature, arguments[0], arguments[1], _WORD)

    return types.uint64(data, types.int64), emit


@intrinsic
def quotes_at(typing: Any, data: Any, i: Any) -> Any:
    """A bit for each of the `WINDOW` bytes from position `i`, set where it is a double quote."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        window = _load(context, builder, signature, arguments[0], arguments[1], _BYTES)
        equal = builder.icmp_unsigned("==", window, _BYTES([ord('"')] * WINDOW))
        return builder.bitcast(equal, _WORD)

    return types.uint64(data, types.int64), emit
