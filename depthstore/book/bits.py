"""Numba intrinsics that count the zero bits at either end of a word. A word of zero has 64."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

_ZERO_IS_UNDEFINED = ir.IntType(1)(0)


@intrinsic
def leading_zeros(typing: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctlz(arguments[0], _ZERO_IS_UNDEFINED)

    return types.uint64(types.uint64), emit


@intrinsic
def trailing_zeros(typing: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], _ZERO_IS_UNDEFINED)

    return types.uint64(types.uint64), emit
