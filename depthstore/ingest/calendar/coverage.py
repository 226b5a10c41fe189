"""The spans of time for which a calendar file lists the releases."""

import polars as pl

from depthstore.ingest.parsing.tabular import LINE
from depthstore.times import DAY

WEEK = 7 * DAY
LONGEST_SILENCE = 62 * DAY
_FIRST_SUNDAY = 3 * DAY


def with_coverage(rows: pl.DataFrame, weekly: bool) -> pl.DataFrame:
    """Give each timed row the span that holds it, as `covered_from` and `covered_to`.

    Spans are whole days on the file's clock, or whole weeks from Sunday for a weekly feed. They break at a
    long silence, and around a row with no date, which may lie anywhere between its neighbours.
    """
    at, wall = pl.col("release_at"), pl.col("wall")
    into_week = (wall - _FIRST_SUNDAY) % WEEK
    # A weekend row may belong to either week's feed, so it covers only its own day.
    whole_week = into_week.is_between(DAY, 6 * DAY, closed="left") & weekly
    start = at - pl.when(whole_week).then(into_week).otherwise(wall % DAY)
    undated = pl.col("undated")
    timed = (
        rows.with_columns(undated=at.is_null().cum_sum())
        .with_columns(all_undated=undated.max())
        .filter("timed")
        .with_columns(
            follows_undated=undated != undated.shift(fill_value=0),
            precedes_undated=undated != undated.shift(-1).fill_null(pl.col("all_undated")),
        )
        .sort(at, LINE)
        .with_columns(start=start, end=start + pl.when(whole_week).then(WEEK).otherwise(DAY))
    )
    # Half a day is added because daylight saving can shorten a silence by an hour.
    silence = pl.col("start") - pl.col("end").cum_max().shift() + DAY // 2
    breaks = (silence >= (DAY if weekly else _long_silence(timed))) | pl.col("follows_undated")
    first = pl.when(pl.col("follows_undated").first()).then(at.min()).otherwise(pl.col("start").min())
    last = pl.when(pl.col("precedes_undated").last()).then(at.max() + 1).otherwise(pl.col("end").max())
    spans = timed.with_columns(span=breaks.fill_null(False).cum_sum()).select(
        LINE, covered_from=first.over("span"), covered_to=last.over("span")
    )
    return rows.join(spans, on=LINE, how="left", maintain_order="left")


def _long_silence(timed: pl.DataFrame) -> int:
    """The silence that breaks coverage: a week, or longer in a sparse list such as payrolls alone."""
    steps = (timed["wall"] // DAY).unique().sort().diff()
    usual = timed.select(pl.lit(steps).quantile(0.75, "lower").fill_null(1)).item()
    return int(min(max(WEEK, 3 * usual * DAY), LONGEST_SILENCE))
