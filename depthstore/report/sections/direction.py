"""The direction study: smoother by model, the leak, depth against completeness, and markouts."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from depthstore.lake import Lake
from depthstore.lake.pending import pending
from depthstore.models.direction.derivations import derivations
from depthstore.models.direction.settings import BASELINE
from depthstore.models.direction.tables import (
    ARM,
    DAY_SCORES,
    MARKOUTS,
    NOTES,
    SAMPLES,
    SCORES,
    TEST,
    WALK_FORWARD,
    Study,
)
from depthstore.report import conclusions
from depthstore.report import direction_charts as charts
from depthstore.report.blocks import Block, Conclusion, Heading, Notice, Rows, Text
from depthstore.report.words import counted, sentence_case, word

_ARTICLE = pl.DataFrame(
    {
        "smoother": ["raw", "kalman", "savgol_centered"],
        "logistic regression": [0.6517, 0.4882, 0.7284],
        "XGBoost": [0.6542, 0.6301, 0.7281],
        "DeepLOB": [0.6333, 0.4825, 0.7189],
    }
)
_ARM = [name for name in ARM if name != "leaky"]


def blocks(lake: Lake) -> Iterator[Block]:
    notes = lake.scan(NOTES).collect()
    scored = [Study(*key) for key, stored in lake.files(SCORES.name).items() if stored.rows]
    latest = {study[:2]: study for study in scored}
    if any(pending(each, lake).keys for each in derivations(lake)):
        yield Notice("This study is not up to date with the lake. Run depthstore build.")
    if not scored:
        yield Notice("No scores. The study needs a few unbroken minutes of books from a 100 ms feed.")
    scores = {study: lake.scan(SCORES, [study]).collect() for study in latest.values()}
    for study, cells in scores.items():
        yield Heading(str(study))
        yield from map(Conclusion, _conclusion(cells))
    yield Text(
        "The study asks whether the book tells which way the mid will move within a second. Each arm is one model "
        "with one choice of inputs. Labels come from the raw mid, splits are in time order, and bars are 95% "
        "intervals. The centred smoother reads one second of the future. It is here only to measure that leak, and "
        "is marked wherever it appears."
    )
    for study, cells in scores.items():
        yield from _study(lake, study, cells)
    if len(scored) > len(latest):
        yield Text("Each instrument's latest month is shown. direction_scores has them all.")
    if scored:
        caption = (
            "Wang's binary accuracies at 500 ms and 40 levels. Different data: Bybit BTCUSDT, 2025-01-30"
        )
        yield Rows(_ARTICLE, caption, dict.fromkeys(_ARTICLE.columns, ".2%"))
    if notes.height:
        months = pl.col("month")
        grouped = notes.group_by("venue", "symbol", "statement", maintain_order=True).agg(
            months=months.n_unique(), first=months.min(), last=months.max()
        )
        yield Rows(grouped, "What was left out, and why", folded=bool(scored))


def _conclusion(scores: pl.DataFrame) -> list[str]:
    numbers = scores.filter(pl.col("accuracy").is_not_null(), sample="all")
    if numbers["leaky"].all():
        return ["There is no conclusion, as no arm that keeps to the past has a score."]
    cell = _reference(numbers)
    twins = numbers.filter(
        "leaky", **{name: cell[name] for name in (*_ARM, "test_set") if name != "smoother"}
    )
    return list(conclusions.direction(cell, next(twins.iter_rows(named=True), None), _judged(scores)))


def _reference(numbers: pl.DataFrame) -> dict[str, Any]:
    """Binary at 500 ms, smallest input, longer test set, or the nearest with a score. Never the best score."""
    return numbers.sort(
        "leaky",
        "task",
        (pl.col("horizon_ms") - 500).abs(),
        -pl.col("markout_n"),
        pl.col("test_set") != WALK_FORWARD,
        pl.col("model") != BASELINE,
        maintain_order=True,
    ).row(0, named=True)


def _judged(scores: pl.DataFrame) -> pl.DataFrame:
    return scores.filter(pl.col("robust").is_not_null(), sample="all", test_set=WALK_FORWARD)


def _study(lake: Lake, study: Study, scores: pl.DataFrame) -> Iterator[Block]:
    markouts, days = (lake.scan(each, [study]).collect() for each in (MARKOUTS, DAY_SCORES))
    samples = lake.scan(SAMPLES, [study]).filter(pl.col("n") > 0).collect()
    stamps = pl.col("first_at", "last_at").dt.strftime("%Y-%m-%d %H:%M:%S")
    yield Heading(f"In detail: {study}")
    if (judged := _judged(scores)).height:
        surest = judged.sort("edge_bps_low", descending=True).head(10)
        shown = [*_ARM, "robust", "beats_logistic", "^edge_bps.*$", "markout_net_bps"]
        yield Rows(
            surest.select(shown), "The ten surest edges: the markout before costs, less the market's drift"
        )
    yield Rows(
        samples.select("part", "n", "days", stamps, "embargo_ms"), "Rows, in UTC", {"embargo_ms": ",.0f"}
    )
    numbers = scores.filter(pl.col("accuracy").is_not_null())
    if numbers.height:
        yield from _findings(numbers, scores, markouts, days)
    if missing := scores.height - numbers.height:
        yield Notice(
            f"{missing} of {scores.height} cells have no score, as their test rows are too few or of one class."
        )
    fits = scores.sort(pl.col("test_set") != TEST, maintain_order=True).unique(
        ARM, keep="first", maintain_order=True
    )
    bands = fits.select("task", "horizon_ms", "epsilon", "epsilon_bps", pl.col("^train_(down|flat|up)$"))
    yield Rows(
        bands.unique().sort("task", "horizon_ms"), "Flat bands and training classes", {"epsilon": "g"}, True
    )
    variances = fits.select("^kalman_.*$").drop_nulls().unique()
    if variances.height:
        caption = "Kalman variances: of the mid in squared basis points, and of the cube root of size"
        yield Rows(variances, caption, dict.fromkeys(variances.columns, ".3g"), True)
    costs = fits.group_by("model", "inputs", "depth", "history", maintain_order=True).agg(
        pl.col("train_seconds", "forward_latency_us").median()
    )
    yield Rows(
        costs, "Median training time and one-row forward latency", {"forward_latency_us": ",.0f"}, True
    )
    shown = [*_ARM, "test_set", "robust", "n", "accuracy", "ci_low", "ci_high", "majority_rate"]
    shown += ["balanced_accuracy", "log_loss", "accuracy_gain"]
    yield Rows(
        scores.filter(sample="all").select(shown),
        "Every cell, on all rows",
        {"ci_low": ".1%", "ci_high": ".1%"},
        True,
    )


def _findings(
    numbers: pl.DataFrame, scores: pl.DataFrame, markouts: pl.DataFrame, days: pl.DataFrame
) -> Iterator[Block]:
    """Charts around the reference cell."""
    nearest = _reference(numbers)
    cell = {name: nearest[name] for name in ("task", "horizon_ms", "test_set")}
    shape = {name: nearest[name] for name in ("inputs", "depth", "history")}
    test, smoother = word("test_set", cell["test_set"]), word("smoother", nearest["smoother"])
    task = f"{sentence_case(word('task', cell['task']))} at {cell['horizon_ms']} ms"
    where = f"{task}, on {test}"
    seen = f"{word('inputs', shape['inputs'])} of {shape['depth']} levels and {counted(shape['history'], 'book')}"
    same = numbers.filter(sample="all", task=cell["task"], **shape)
    yield charts.smoother_by_model(
        same.filter(pl.col("test_set").is_in([TEST, cell["test_set"]]), horizon_ms=cell["horizon_ms"]),
        f"Smoother by model. {task}, from {seen}.",
    )
    daily = days.filter(
        smoother=nearest["smoother"], task=cell["task"], horizon_ms=cell["horizon_ms"], **shape
    )
    if daily["day"].n_unique() > 1:
        yield charts.by_day(
            daily,
            f"Day by day, from {seen}, with {smoother}. Solid lines are refitted as they walk forward, "
            "and dotted ones were trained before the month.",
        )
    by_horizon = same.filter(model=BASELINE, test_set=cell["test_set"])
    if by_horizon["leaky"].any():
        yield charts.leak(
            by_horizon,
            "The leak. First, the same 21 weights, dated two ways; the centred ones cover the label. Then logistic "
            f"accuracy by horizon, on {test}.",
        )
    depths = scores.filter(inputs="book", smoother=nearest["smoother"], history=shape["history"], **cell)
    if depths["accuracy"].is_not_null().any():
        yield charts.depth_against_completeness(
            depths,
            f"Depth against completeness. {where}, with {smoother}. A rise along all rows comes from "
            "the deeper input; a difference between the two at one depth, from the sample.",
        )
    yield charts.markouts(
        markouts.filter(smoother=nearest["smoother"], **shape, **cell),
        f"Markouts by confidence decile, on every test row. {where}, from {seen}, with {smoother}, "
        f"entered {nearest['entry_latency_ms']:g} ms later.",
    )
    columns = pl.col("markout_gross_bps", "markout_net_spread_bps", "markout_net_bps")
    yield Rows(
        same.filter(**cell).select(
            "smoother",
            "model",
            "n",
            "accuracy",
            "majority_rate",
            columns,
            "passive_fill_rate",
            "passive_markout_bps",
        ),
        f"{where}. What a trade earns, with a fee of {nearest['fee_bps']:g} bp each way.",
    )
