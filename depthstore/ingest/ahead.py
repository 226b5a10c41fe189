"""Overlapping the stages of a pipeline. The work that is overlapped releases the GIL."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def ahead(items: Iterator[T], count: int = 2) -> Iterator[T]:
    """The same items, made in another thread up to `count` before they are asked for."""
    # A new thread starts with cold allocators, which costs more than all of a small file's one item.
    if (item := next(items, None)) is None:
        return
    yield item
    if (item := next(items, None)) is None:
        return
    with ThreadPoolExecutor(1) as pool:
        coming = deque(pool.submit(next, items, None) for _ in range(count))
        yield item
        while (item := coming.popleft().result()) is not None:
            coming.append(pool.submit(next, items, None))
            yield item
