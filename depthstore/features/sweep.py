"""The kernel of `book_shape`, apart from it so that only a process which computes that view imports Numba."""

import numpy as np

from depthstore.book.compiled import kernel


@kernel
def sweep(
    price: np.ndarray,
    size: np.ndarray,
    mid: np.ndarray,
    marks: tuple[np.ndarray, np.ndarray, np.ndarray],
    running: np.ndarray,
    found: np.ndarray,
) -> None:
    """Walk one side of each book. Arrays have a column for each book, and a level with a NaN is absent.

    `marks` are counts of levels, distances and notionals. `found` gets the size on each count, the slope, the size
    within each distance, and the cost of each notional. `running` is room for three numbers at each level.
    """
    counts, bands, notionals = marks
    distance, total, spent = running[0], running[1], running[2]
    depth, slope_at = len(price), len(counts)
    for book in range(len(mid)):
        scale, moment, squares, farthest = 1e4 / mid[book], 0.0, 0.0, 0.0
        for k in range(depth):
            level, amount = price[k, book], size[k, book]
            away = abs(level - mid[book]) * scale
            if np.isnan(level) or np.isnan(amount):
                level = amount = away = 0.0
            distance[k], total[k + 1], spent[k + 1] = away, total[k] + amount, spent[k] + level * amount
            moment += away * total[k + 1]
            squares += away * away
            farthest = max(farthest, away)
        for place, count in enumerate(counts):
            found[place, book] = total[count]
        found[slope_at, book] = moment / squares
        for place, band in enumerate(bands, slope_at + 1):
            within = np.nan
            # A level that lies exactly on the band's edge is inside it, however the division rounds.
            if farthest >= band - 1e-9:
                within = 0.0
                for k in range(depth):
                    if distance[k] <= band + 1e-9 and not np.isnan(price[k, book] + size[k, book]):
                        within += size[k, book]
            found[place, book] = within
        for place, notional in enumerate(notionals, slope_at + 1 + len(bands)):
            last = 0
            for k in range(1, depth):
                last += spent[k] < notional
            bought = total[last] + (notional - spent[last]) / price[last, book]
            found[place, book] = (
                abs(notional / bought - mid[book]) * scale if spent[depth] >= notional else np.nan
            )
