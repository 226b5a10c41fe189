import pytest

from depthstore.errors import DepthstoreError
from depthstore.models.direction.settings import Design, DirectionSettings, Target, settings_of
from tests.models.direction.markets import configure


def test_the_full_grid_crosses_every_axis():
    cells = DirectionSettings(grid="full").cells()
    assert len(cells) == 5 * (2 + 3 * 2)
    assert all(len(targets) == 2 * 3 for targets in cells.values())


def test_the_compact_grid_varies_depth_and_horizon_separately():
    cells = DirectionSettings().cells()
    for depth in (5, 10, 40):
        assert cells[Design("book", "raw", depth, 1)] == [Target("binary", each) for each in (100, 500, 1000)]
    assert {design.smoother for design, targets in cells.items() if len(targets) == 6} == {
        "raw",
        "kalman",
        "savgol_lagged",
        "savgol_edge",
        "savgol_centered",
    }
    assert Design("book", "raw", 5, 10) in cells
    assert sum(map(len, cells.values())) == 50
    assert cells[Design("book", "savgol_centered", 40, 1)] == [Target("binary", 500)]


def test_the_order_of_a_list_does_not_matter_and_the_baseline_is_always_fitted():
    assert DirectionSettings(depths=[40, 5, 10, 5], tasks=["ternary", "binary"]) == DirectionSettings()
    assert DirectionSettings(models=["lightgbm"]).fitted_models == ("logistic", "lightgbm")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"horizons_ms": [250]}, "horizons_ms.*multiple of 100"),
        ({"models": ["lstm"]}, "direction.models.*'logistic'"),
        ({"kalman_q": 0.25}, "both kalman_q and kalman_r"),
        ({"kalman_q": 0, "kalman_r": 1}, "kalman_q.*greater than 0"),
        ({"depths": []}, "at least one"),
        ({"grid": "full", "rows_a_month": 1_000_000}, "at most 312,500"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, settings, message):
    with pytest.raises(DepthstoreError, match=message):
        settings_of(configure(tmp_path, **settings))
