"""Comparing each month's profiles with those of the month before. Drift only warns."""

from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from depthstore.lake import Derivation, Key, Lake, Provenance, Upstream, fingerprint
from depthstore.lake.derivation import Among, CheckSpec, Finding, Made, Wanted
from depthstore.lake.period import month_of
from depthstore.market.thresholds import QualitySettings
from depthstore.quality.outcomes import Row, results_in
from depthstore.quality.results import PROFILED, VIEW_DRIFT, VIEW_PROFILES
from depthstore.times import Month

_CHECK = "no_drift"
_COMPARED = ("p05", "p25", "p50", "p75", "p95")
_FEWEST = 1_000
"""Months with fewer rows, or fewer values, say too little to be compared."""


class Drift(Derivation):
    """It reads the month before as it is stored, so that building one month builds no other's views."""

    name, group = VIEW_DRIFT.name, "profiles"
    tables, upstream = (VIEW_DRIFT,), (Upstream(VIEW_PROFILES.name),)
    checks = (
        CheckSpec(VIEW_DRIFT.name, _CHECK, "Views' nulls and quantiles are near those of the month before."),
    )

    def wanted(self, lake: Lake, among: Among) -> Wanted:
        limits, files = lake.settings.section("quality", QualitySettings), lake.files(VIEW_PROFILES.name)
        mark = fingerprint(limits.max_drift, limits.max_null_share_change, limits.ignore_drift)
        marks = {key: stored.fingerprint for key, stored in files.items()}
        return {
            key: Provenance(
                "view_drift@1", {"now": now, "before": marks.get(_shifted(key, -1), ""), "limits": mark}
            )
            for key, now in marks.items()
        }

    def along_with(self, lake: Lake, keys: Sequence[Key]) -> Iterable[Key]:
        """The next month is compared with this one, and may have been built first."""
        return [_shifted(key, 1) for key in keys]

    def make(self, lake: Lake, key: Key) -> Made:
        limits = lake.settings.section("quality", QualitySettings)
        now, before = (lake.scan(VIEW_PROFILES, [each]) for each in (key, _shifted(key, -1)))
        name = pl.col("view").str.replace("@.*", "")
        ignored = (each.is_in(limits.ignore_drift) for each in (name, name + ":" + pl.col("column_name")))
        rows = (
            now.join(before, PROFILED, suffix="_before", maintain_order="left")
            .filter(~pl.any_horizontal(ignored))
            .with_columns(drift=_drift(), null_share_change=_null_share_change())
            .with_columns(
                has_moved=pl.col("drift") > limits.max_drift,
                nulls_differ=pl.col("null_share_change").abs() > limits.max_null_share_change,
            )
            .filter(pl.col("has_moved") | pl.col("nulls_differ"))
            .collect()
        )
        yield VIEW_DRIFT, rows.with_columns(detail=pl.Series(map(_detail, rows.to_dicts()), dtype=pl.String))

    def findings(self, lake: Lake, month: Month | None) -> Mapping[str, Finding]:
        return {_CHECK: Finding(list(map(describe_drift, drifted(lake, month).to_dicts())))}


DRIFT = Drift()


def drifted(lake: Lake, month: Month | None = None) -> pl.DataFrame:
    """The warnings of one month or of all: the latest first, and then the largest."""
    rows = results_in(lake, VIEW_DRIFT, month).collect()
    return rows.sort("month", "drift", descending=True, nulls_last=True, maintain_order=True)


def describe_drift(row: Row) -> str:
    return "{view}:{column_name} of {venue} {symbol} drifted in {month}: {detail}.".format_map(row)


def _shifted(key: Key, months: int) -> Key:
    return (str(month_of(key).shift(months)),)


def _drift() -> pl.Expr:
    """The largest move of a quantile, as a multiple of the column's size in the month in which that is smaller.

    So a price that wanders by a few percent has hardly drifted, and anything that doubles or halves has a drift of 1.
    """
    move = pl.max_horizontal((pl.col(name) - pl.col(f"{name}_before")).abs() for name in _COMPARED)
    sizes = (pl.max_horizontal(pl.col(f"p05{each}", f"p95{each}").abs()) for each in ("", "_before"))
    values = (pl.col(f"rows{each}") - pl.col(f"nulls{each}") for each in ("", "_before"))
    return pl.when(pl.min_horizontal(values) >= _FEWEST).then((move / pl.min_horizontal(sizes)).fill_nan(0))


def _null_share_change() -> pl.Expr:
    change = pl.col("null_share") - pl.col("null_share_before")
    return pl.when(pl.min_horizontal("rows", "rows_before") >= _FEWEST).then(change)


def _detail(row: Row) -> str:
    changes = []
    if row["has_moved"]:
        name = max(_COMPARED, key=lambda name: abs(row[name] - row[f"{name}_before"]))
        changes.append(
            f"its {int(name[1:])}th percentile went from {row[f'{name}_before']:.4g} to {row[name]:.4g}"
        )
    if row["nulls_differ"]:
        changes.append(
            f"its share of nulls went from {row['null_share_before']:.0%} to {row['null_share']:.0%}"
        )
    return ", and ".join(changes)
