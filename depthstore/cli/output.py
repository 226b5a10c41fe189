"""Results on standard output, and progress on standard error."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from depthstore.errors import DepthstoreError

if TYPE_CHECKING:
    pass


def printable(text: str) -> str:
    """Text from a file cannot steer the terminal."""
    return "".join(each if each.isprintable() or each == "\n" else repr(each)[1:-1] for each in text)


def progress(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


def fail_for(errors: Sequence[Exception]) -> None:
    if errors:
        raise DepthstoreError("\n  ".join([f"{len(errors)} refused:", *map(str, errors)]))
