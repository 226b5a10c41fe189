"""What every built-in view must satisfy."""

import re

import numpy as np
import polars as pl
import pytest

from depthstore.feature_store.audit.experiments import changes_in_pieces, sees_the_future
from depthstore.feature_store.audit.probe import probe_output, scenes
from depthstore.feature_store.build.compute import compute
from depthstore.feature_store.registry.declared import built_in_views
from depthstore.features.view import LABEL_START, STAMPS

VIEWS = built_in_views()
each_view = pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
TOTALS = {
    "funding@1": 3314427.97127,
    "open_interest@1": 803104.963429,
    "liquidation_flow@1": 1532952.04046,
    "level_flow@1": 174621.401617,
    "basis@1": -6476022.29784,
    "ewm@1": 2955867.73664,
    "zscore@1": 108785.361015,
    "bars_1m@1": 4357611.95064,
    "bars_1s@1": 156942.606952,
    "book_flow@1": 7097.68932965,
    "book_shape@1": 72981122.4634,
    "book_state@1": 13795999.2089,
    "forward_10s@1": -8536.91992683,
    "forward_1m@1": -653614.785042,
    "forward_1s@1": -15669.3469204,
    "forward_5m@1": -383785.808838,
    "trade_flow@1": 4321747.03968,
    "release_clock@1": 13419703.3665,
    "smoothed_mid@1": 3343507.87773,
    "trade_flow_1s@1": 7217054.98244,
    "vpin@1": 1724901.21709,
    "volatility@1": 1875842.38424,
    "price_impact@1": 1268770.11473,
    "window_outcomes_1m@1": 2555843.85296,
    "window_outcomes_5m@1": 2541684.00553,
    "window_summaries@1": 8650690.51243,
    "window_context@1": 2713066.2443,
}


@each_view
def test_it_sees_no_future_and_has_no_seams(view):
    random = np.random.default_rng(0)
    for frames, span in scenes(view, VIEWS):
        assert sees_the_future(view, frames, span, random, 8) is None
        assert changes_in_pieces(view, frames, span, random, 6) is None


@each_view
def test_it_copes_with_no_rows_and_with_one(view):
    frames, span = next(scenes(view, VIEWS))
    assert compute(view, {name: frame.clear() for name, frame in frames.items()}, span) is None
    assert compute(view, {name: frame.head(1) for name, frame in frames.items()}, span) is not None


@each_view
def test_every_column_is_described_and_has_values(view):
    rows = probe_output(view, VIEWS).drop(*STAMPS, LABEL_START, strict=False)
    assert set(rows.columns) <= set(re.findall(r"`(\w+)`", view.definition.description))
    assert all(each.count() and each.drop_nulls().is_finite().all() for each in rows)


@each_view
def test_neither_the_probe_nor_a_version_has_changed(view):
    """Lakes keep each version's output on the probe, and would refuse to build. Add a version, or restate it."""
    assert total(probe_output(view, VIEWS)) == pytest.approx(TOTALS[str(view)], rel=1e-9)


def total(rows):
    values = pl.exclude(*STAMPS, LABEL_START).cast(pl.Float64)
    return sum(
        rows.select((values * pl.int_range(pl.len())).sum() / values.abs().mean() + values.abs().mean()).row(
            0
        )
    )
