"""Each view's monthly profile: the share of nulls and the quantiles of every column, merged from its days' sketches."""

from collections import defaultdict

import numpy as np
import polars as pl

from depthstore.lake import Derivation, Key, Lake, Provenance, Upstream
from depthstore.lake.derivation import Among, Made, Wanted
from depthstore.lake.period import Period, month_of
from depthstore.quality.results import PROFILED, QUANTILES, VIEW_PROFILES, VIEW_SKETCHES
from depthstore.quality.sketches import POINTS

_SKETCHES_AT_ONCE = 50_000


class Profiles(Derivation):
    name, group = VIEW_PROFILES.name, "profiles"
    tables, upstream = (VIEW_PROFILES,), (Upstream(VIEW_SKETCHES.name),)

    def wanted(self, lake: Lake, among: Among) -> Wanted:
        months: dict[Key, dict[str, str]] = defaultdict(dict)
        for key, stored in lake.files(VIEW_SKETCHES.name).items():
            months[(str(month_of(key)),)][str(key[0])] = stored.fingerprint
        return {key: Provenance("view_profiles@1", dates) for key, dates in months.items()}

    def make(self, lake: Lake, key: Key) -> Made:
        month = month_of(key)
        sketches = lake.scan(VIEW_SKETCHES, filter(Period.of(month, month), lake.files(VIEW_SKETCHES.name)))
        # A few symbols at a time, which bounds memory. The files are in order of symbol, so the rest is not read.
        symbols = sketches.group_by("symbol").len().sort("symbol").collect()
        batches = symbols.group_by(pl.col("len").cum_sum() // _SKETCHES_AT_ONCE, maintain_order=True).agg(
            first=pl.col("symbol").first(), last=pl.col("symbol").last()
        )
        parts = [
            _merged(sketches.filter(pl.col("symbol").is_between(pl.lit(first), pl.lit(last))).collect())
            for _, first, last in batches.rows()
        ]
        yield VIEW_PROFILES, pl.concat(parts).sort(PROFILED) if parts else VIEW_PROFILES.schema.empty_table()


PROFILES = Profiles()


def _merged(sketches: pl.DataFrame) -> pl.DataFrame:
    """A day's points each weigh as much as it has values."""
    sketches = sketches.sort(PROFILED)
    totals = sketches.group_by(PROFILED, maintain_order=True).agg(
        pl.col("rows", "nulls").sum(), days=pl.len()
    )
    days = totals["days"].to_numpy().astype(np.int64)
    place = (
        np.repeat(np.arange(len(days)), days),
        np.arange(sketches.height) - np.repeat(days.cumsum() - days, days),
    )
    points, weights = np.full((len(days), days.max(), POINTS), np.nan), np.zeros((len(days), days.max()))
    points[place] = sketches["points"].list.to_array(POINTS).to_numpy()
    weights[place] = (sketches["rows"] - sketches["nulls"]).to_numpy()
    weights[np.isnan(points[:, :, 0])] = 0
    points = points.reshape(len(days), -1)
    order = np.argsort(points)
    below = np.take_along_axis(weights, order // POINTS, axis=1).cumsum(axis=1)
    every = np.arange(len(days))
    quantiles = {
        name: pl.Series(
            points[every, order[every, (below < share * below[:, -1:]).sum(axis=1)]], nan_to_null=True
        )
        for name, share in QUANTILES.items()
    }
    return totals.with_columns(null_share=pl.col("nulls") / pl.col("rows"), **quantiles)
