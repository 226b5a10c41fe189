"""How long work says where it is. It gives lines of text, and the caller decides how to show them."""

from collections.abc import Callable, Collection, Iterator
from typing import Self, TypeVar

Item = TypeVar("Item")
Progress = Callable[[str], None]


def quiet(line: str) -> None:
    """A `Progress` that shows nothing."""


class Step(str):
    """A line that also says how much of all the work is done. `total` may be an estimate that later steps correct."""

    done: float
    total: float

    def __new__(cls, line: str, done: float = 0, total: float = 0) -> Self:
        step = super().__new__(cls, line)
        step.done, step.total = done, total
        return step


def counted(
    items: Collection[Item], progress: Progress, title: Callable[[Item], object] = str
) -> Iterator[Item]:
    """Give the items, with a `Step` before each."""
    for done, item in enumerate(items):
        progress(Step(f"[{done + 1}/{len(items)}] {title(item)}", done, len(items)))
        yield item
