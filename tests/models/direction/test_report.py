import base64

from depthstore.report.blocks import Chart, Notice, Rows
from depthstore.report.sections import direction
from tests.models.direction.markets import ONE_CELL, PLANTED, configure, load, study


def of_kind(lake, kind):
    return [block for block in direction.blocks(lake) if isinstance(block, kind)]


def test_it_has_four_charts_and_marks_the_centred_arm_wherever_it_is_shown(planted):
    blocks = list(direction.blocks(planted))
    charts = [block for block in blocks if isinstance(block, Chart)]
    starts = ["Smoother by model", "The leak", "Depth against completeness", "Markouts"]
    assert all(chart.caption.startswith(start) for chart, start in zip(charts, starts, strict=True))
    assert all(b"(leaks)" in base64.b64decode(chart.source.partition(",")[2]) for chart in charts[:2])
    cells = {cell for block in blocks if isinstance(block, Rows) for row in block.cells() for cell in row}
    assert {cell for cell in cells if "cent" in cell} == {"centred cubic (leaks)"}
    assert not any(isinstance(block, Notice) for block in blocks)


def test_it_opens_with_the_score_of_the_plainest_arm(planted):
    arm = {"model": "logistic", "smoother": "raw", "task": "binary", "horizon_ms": 500, "inputs": "features"}
    scores = planted.scan("direction_scores").filter(**arm, sample="all", history=1).collect()
    cell = scores.sort("markout_n").row(-1, named=True)
    _, calls, money, *_ = direction.blocks(planted)
    assert (
        calls.text.startswith("The book calls the next move better")
        and "loses money after fees" in money.text
    )
    assert all(f"{cell[name]:.1%}" in calls.text for name in ("accuracy", "ci_low", "majority_rate"))


def test_an_empty_lake_gets_a_statement(lake):
    assert [notice.text[:9] for notice in of_kind(lake, Notice)] == ["No scores"]


def test_a_grid_of_one_cell_is_drawn_and_a_stale_one_says_so(tmp_path):
    study(load(tmp_path, PLANTED, **ONE_CELL))
    lake = configure(tmp_path / "lake", **ONE_CELL, seed=1)
    assert len(of_kind(lake, Chart)) == 2
    assert "not up to date" in of_kind(lake, Notice)[0].text
