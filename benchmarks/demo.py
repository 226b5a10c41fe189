"""`depthstore demo` as a newcomer first runs it, with no kernel compiled yet."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import DEPTHSTORE, Figure, process


def run(work: Path, quick: bool) -> Iterator[Figure]:
    cold, size = ("env", f"NUMBA_CACHE_DIR={work / 'kernels'}"), ["--small"] if quick else []
    cost = process(*cold, *DEPTHSTORE, "demo", "--lake", work / "lake", *size)
    yield Figure("`depthstore demo`, compiling its kernels", cost.seconds, cost.peak_mb)
