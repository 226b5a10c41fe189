"""Serving the models of the first release, until `depthstore build` fits them again.

They learnt from the books alone, unproven levels included, so they are given the same.
"""

import numpy as np

from depthstore.feature_store.read.features import FeatureReader
from depthstore.feature_store.store import books_at
from depthstore.features import expressions
from depthstore.lake import Lake
from depthstore.models.direction.inputs import BookGrid
from depthstore.models.direction.plan import FitPlan
from depthstore.models.direction.settings import FEATURE_DEPTH
from depthstore.models.direction.tables import MODELS, Study

FEATURE_VERSIONS = {"direction_inputs": 1}


def is_current(lake: Lake, study: Study) -> bool:
    """Whether that release fitted the study, on the books that the lake has now."""
    made, books = lake.provenance(lake.files(MODELS.name)[study]), lake.files("books")
    days = {str(day.date): books[day].fingerprint for day in FitPlan.of(lake).days.get(study, ())}
    return made.definition == "direction_models@1" and made.inputs == days | {
        "settings": made.inputs["settings"]
    }


def read_grid(reader: FeatureReader, venue: str, symbol: str, times: np.ndarray, depth: int) -> BookGrid:
    depth = max(depth, FEATURE_DEPTH)
    books = books_at(reader, venue, symbol, times, depth).with_columns(source_depth=depth)
    imbalances = {
        f"imbalance_{k}": expressions.imbalance(expressions.depth("bid", k), expressions.depth("ask", k))
        for k in (1, FEATURE_DEPTH)
    }
    return BookGrid.of(times, books.with_columns(mid=expressions.mid(), **imbalances), depth)
