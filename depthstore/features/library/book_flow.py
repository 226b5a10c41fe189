"""Order-flow imbalance (Cont, Kukanov and Stoikov, 2014), at the touch and by level."""

import numpy as np
import polars as pl

from depthstore.features.arrays import from_row_before, micros, null_unless, rows_at, timeline_of
from depthstore.features.declare import feature_view
from depthstore.features.expressions import follows
from depthstore.features.view import Span
from depthstore.market.schemas import level_columns
from depthstore.market.soundness import uncrossed
from depthstore.times import MINUTE, SECOND

_LEVELS = range(1, 6)


@feature_view(
    version=1,
    inputs={"books": ["after_gap", "replayed", *level_columns(len(_LEVELS))], "book_coverage": None},
    lookback="11m",
    cadence="1s",
    streams_only=True,
    handles_gaps=True,
)
def book_flow(books: pl.DataFrame, book_coverage: pl.DataFrame, span: Span) -> pl.DataFrame:
    """Order-flow imbalance over the second before each row, from update streams only.

    At each level, one message adds the new bid size if the bid price did not fall, takes away the old one if it
    did not rise, and does the opposite for the ask. A level that does not exist has no size and the worst price.
    A second that lost data is null, and so is a level that is not proven. A quiet second is zero.

    - `ofi_1`, `ofi_2`, `ofi_3`, `ofi_4`, `ofi_5`: the sum at that level, in the venue's unit of size. `ofi_1` is
      the touch.
    - `messages`: how many books arrived.
    """
    books = from_row_before(books, span.start - SECOND)
    sound = uncrossed() & pl.col("replayed")
    known = follows(10 * MINUTE) & sound & sound.shift()
    flow = books.select(
        pl.when(known).then(_added("bid", k) - _added("ask", k)).alias(f"ofi_{k}") for k in _LEVELS
    )
    times, whole = timeline_of(book_coverage).windows(span.grid(SECOND), SECOND)
    ends = (micros(books) // SECOND + 1) * SECOND
    place = np.searchsorted(times, ends)
    place[np.append(times, 0)[place] != ends] = len(times)
    sums = {
        each.name: np.bincount(place, each.to_numpy(), len(times) + 1)[:-1].astype(float) for each in flow
    }
    rows = rows_at(times, sums | {"messages": np.bincount(place, minlength=len(times) + 1)[:-1]})
    return null_unless(rows, whole)


def _added(side: str, level: int) -> pl.Expr:
    rank = (pl.col(f"{side}_price_{level}") * (1 if side == "bid" else -1)).fill_null(-np.inf)
    size = pl.col(f"{side}_size_{level}").fill_null(0)
    return size * (rank >= rank.shift()) - size.shift() * (rank <= rank.shift())
