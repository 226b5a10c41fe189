"""A long command's progress: one bar with an estimate on a terminal, and plain lines elsewhere."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from depthstore.cli.output import printable, progress
from depthstore.progress import Progress, Step

_FORMAT = "{percentage:3.0f}% |{bar:20}| {elapsed} so far, {remaining} left  {desc}"
_CLEAR_LINE = "\r\x1b[K"


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Gives the function that shows a line. The bar is wiped afterwards, so print results after the block."""
    if not sys.stderr.isatty():
        yield progress
        return
    bar = _Bar()
    try:
        yield bar
    finally:
        bar.close()


class _Bar:
    def __init__(self) -> None:
        self._drawn: Any = None

    def __call__(self, line: str) -> None:
        from tqdm import tqdm

        if not isinstance(line, Step):
            tqdm.write(printable(line), sys.stderr)
            return
        if self._drawn is None:
            self._drawn = tqdm(
                total=line.total, bar_format=_FORMAT, leave=False, dynamic_ncols=True, smoothing=0
            )
        self._drawn.total, self._drawn.n = line.total, line.done
        self._drawn.set_description_str(printable(line).replace("\n", " "))

    def close(self) -> None:
        if self._drawn is not None:
            self._drawn.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return _InWorker, ()


@dataclass(frozen=True)
class _InWorker:
    """Only the main process draws the bar. A worker prints its warnings over it, and the next step draws it again."""

    def __call__(self, line: str) -> None:
        if not isinstance(line, Step):
            print(_CLEAR_LINE + printable(line), file=sys.stderr, flush=True)
