"""Databento's MBP-10 through `depthstore ingest`, on a large synthetic file and on one a tenth its size."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import Figure
from benchmarks.readers import Case, measure
from depthstore.simulate import TickMarket
from depthstore.simulate.databento import write_databento, write_databento_dbn

BOOKS = 864_000


def run(work: Path, quick: bool) -> Iterator[Figure]:
    for name, write in (("CSV, gzip", write_databento), ("DBN", write_databento_dbn)):
        case = Case(f"Databento MBP-10 ({name}), books", BOOKS, partial(day, write))
        yield from measure(case, work, BOOKS // (200 if quick else 1))


def day(write: Callable[[TickMarket, Path], list[Path]], count: int, folder: Path) -> Path:
    return write(TickMarket(length=f"{count * 100}ms", depth=20, changes=4, lot="1"), folder)[0]
