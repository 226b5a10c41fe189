"""`depthstore demo` as a newcomer first runs it, with no kernel compiled yet."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import DEPTHSTORE, Figure, process


def run(work: Path, quick: bool) -> Iterator[Figure]:
    cold = ("env", f"NUMBA_CACHE_DIR={work / 'kernels'}")
    for number, what in enumerate(["compiling its kernels", "again, in a new lake"][: 2 - quick]):
        cost = process(*cold, *DEPTHSTORE, "demo", "--lake", work / f"lake-{number}")
        yield Figure(f"`depthstore demo`, {what}", cost.seconds, cost.peak_mb)
