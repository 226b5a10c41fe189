import numpy as np
import polars as pl

from depthstore.features.arrays import TIME
from depthstore.features.events.settings import EventSettings
from depthstore.models.liquidity.releases import release_inputs
from depthstore.models.liquidity.settings import FitSettings
from depthstore.times import HOUR, SECOND


def test_a_window_knows_only_the_releases_that_were_scheduled():
    releases = pl.DataFrame(
        [
            (HOUR, 0, "US", "Core CPI m/m", "high"),
            (HOUR + 40 * SECOND, 0, "CA", "Employment Change", "low"),
            (2 * HOUR, 2 * HOUR, "US", "Fed Interest Rate Decision", "high"),
            (3 * HOUR, 0, None, "OPEC (report)", None),
            (4 * HOUR + 61 * SECOND, 0, "US", "GDP", "medium"),
        ],
        {
            "release_at": pl.Int64,
            "known_at": pl.Int64,
            "country": pl.String,
            "name": pl.String,
            "importance": pl.String,
        },
        orient="row",
    ).with_columns(pl.col("release_at", "known_at").cast(TIME))
    times = np.arange(1, 5) * HOUR
    found = release_inputs(releases, times, EventSettings(), FitSettings())
    assert [{name: value for name, value in row.items() if value} for row in found.to_dicts()] == [
        {"release_importance": 4, "release_is_us": 1, "release_is_inflation": 1, "release_is_jobs": 1},
        {},
        {"release_importance": 1},
        {},
    ]
    own = FitSettings(release_types={"oil": ["opec (*)"], "none": []})
    assert release_inputs(releases, times, EventSettings(), own)["release_is_oil"].to_list() == [0, 0, 1, 0]
