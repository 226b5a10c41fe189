"""Scores as plain sentences. A sentence claims a thing only where its interval or its verdict shows it."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from depthstore.intervals import FEWEST_BLOCKS
from depthstore.models.custom.scores import LEVEL as MODEL_LEVEL
from depthstore.models.direction.intervals import LEVEL as DIRECTION_LEVEL
from depthstore.models.direction.intervals import WITHIN_DAYS
from depthstore.report.words import counted, listed, sentence_case, word

Score = Mapping[str, Any]
_MOST_NAMED = 4
_CLAIMS = {
    "state": "the book's state before a release (calm, mixed or stressed) predicts its state after it",
    "tree": "a fuller summary of the book predicts better than that state alone",
    "tree_flow": "recent trades add to what the book tells",
    "tree_release": "knowing the type of release adds to what the book tells",
}


def direction(cell: Score, leaky: Score | None, judged: pl.DataFrame) -> Iterator[str]:
    """Of one cell that was not chosen for its score, its twin that leaks, and all the arms that have a verdict."""
    low, high, base = cell["ci_low"], cell["ci_high"], cell["majority_rate"]
    verdict = _by_interval(
        low - base,
        high - base,
        "The book calls the next move better than the base rate.",
        "The book is not shown to call the next move better than the base rate.",
        "The model calls the next move worse than the base rate.",
    )
    yield (
        f"{verdict} Over {cell['horizon_ms']:,} ms, {word('model', cell['model'])} calls {cell['accuracy']:.1%} of "
        f"{cell['n']:,} held-out {'moves' if cell['task'] == 'binary' else 'outcomes'} right "
        f"({DIRECTION_LEVEL:.0%} interval {low:.1%} to {high:.1%}), against {base:.1%} for always calling the "
        "commonest outcome."
    )
    if cell["markout_gross_bps_low"] is not None:
        yield _money(cell)
    if leaky:
        yield (
            f"With the published smoother, which reads one second of the future, it scores {leaky['accuracy']:.1%}. "
            "No trader can have that figure."
        )
    if judged.height:
        yield (
            f"{judged['robust'].sum()} of {judged.height} arms are robust over {judged['days'].max()!s} days of "
            "walking forward: they time the market, before costs, from a book that an order could reach. "
            f"{judged['beats_logistic'].sum()} of those also beat logistic regression. Up to about one arm in twenty "
            "is robust by luck."
        )
    if cell["interval_basis"] in (WITHIN_DAYS, None):
        yield (
            "These figures speak only for the days scored. A verdict on other days "
            f"takes {FEWEST_BLOCKS} days that follow a model's training."
        )


def _money(cell: Score) -> str:
    gross, low, high = (cell[f"markout_gross_bps{end}"] for end in ("", "_low", "_high"))
    cost = gross - cell["markout_net_bps"]
    verdict = _by_interval(
        low - cost,
        high - cost,
        "Trading on it made money after fees, before any market impact.",
        "Trading on it is not shown to make or to lose money after fees.",
        "Trading on it loses money after fees.",
    )
    return (
        f"{verdict} Taking every call earns {_figure(gross)} bp a trade ({_figure(low)} to {_figure(high)}), and the "
        f"spread and two fees of {cell['fee_bps']:g} bp cost {_figure(cost)} bp."
    )


def liquidity(steps: pl.DataFrame, level: float) -> Iterator[str]:
    """Of the main steps' cells on event windows: one for each symbol and horizon."""
    if not (judged := steps.drop_nulls("robust")).height:
        yield "There is no verdict: that takes enough releases for each symbol, and at least 19 shuffles."
        return
    for (model,), cells in judged.partition_by("model", as_dict=True).items():
        claim, robust = _CLAIMS[str(model)], cells.filter("robust")
        text = (
            f"{sentence_case(claim)}, for {_cases(robust, cells)}."
            if len(robust)
            else f"It is not shown that {claim}."
        )
        if 0 < len(robust) < len(cells):
            text += f" That is not shown for {_cases(cells.filter(robust=False), cells)}."
        if doubtful := cells.filter("admitted", robust=False).height:
            text += (
                f" In {counted(doubtful, 'case')} a gain passes the article's test, but the price level or the time "
                "of day could explain it."
            )
        yield text
    yield (
        f"These are {counted(len(judged), 'test')} on months that the models never saw, each with a {level:.0%} "
        f"interval, so about {(1 - level) / 2:.0%} of those with no real effect can pass by luck. They are of "
        "liquidity, and say nothing of profit."
    )


def _cases(some: pl.DataFrame, cells: pl.DataFrame) -> str:
    if some["symbol"].n_unique() > _MOST_NAMED:
        return f"{len(some)} of {len(cells)} pairs of symbol and horizon"
    horizons = some.group_by("symbol", maintain_order=True).agg(pl.col("horizon").sort()).sort("symbol")
    alike = horizons.group_by("horizon", maintain_order=True).agg("symbol")
    return ", and for ".join(f"{listed(symbols)} at {listed(ahead)}" for ahead, symbols in alike.iter_rows())


def model(overall: pl.DataFrame) -> Iterator[str]:
    """Of a user's model in all months, on each instrument."""
    if len(overall) > _MOST_NAMED:
        better, worse = overall["beats_baseline"].sum(), (overall["gain_high"] < 0).sum()
        yield (
            f"It beats its baseline on {better} of {len(overall)} instruments, and does worse on {worse}. On the rest "
            f"no difference is shown. With no skill, about {(1 - MODEL_LEVEL) / 2:.1%} would beat it by luck."
        )
    else:
        yield from map(_on_instrument, overall.iter_rows(named=True))
    yield "This scores predictions alone, with no spread or fees."


def _on_instrument(score: Score) -> str:
    place, loss = f"{score['venue']} {score['symbol']}", word("metric", score["metric"])
    if score["skill"] is None:
        return f"On {place} the label never varies, so there is nothing to predict."
    change = (
        f"Over {counted(score['n'], 'prediction')}, its {loss} is {abs(score['skill']):.2%} "
        f"{'lower' if score['skill'] > 0 else 'higher'} than the baseline's"
    )
    if score["beats_baseline"] is None:
        return (
            f"On {place} there is no verdict, which takes {FEWEST_BLOCKS} blocks of days. {change}, and that may "
            "be luck."
        )
    low, high = (score[f"gain_{end}"] / score["baseline_loss"] for end in ("low", "high"))
    verdict = _by_interval(
        score["beats_baseline"], high, "beats", "is not shown to differ from", "does worse than"
    )
    return (
        f"On {place} it {verdict} its baseline. {change}. The {MODEL_LEVEL:.0%} interval of that gain is "
        f"{low:.2%} to {high:.2%}."
    )


def _by_interval(low: float, high: float, above: str, across: str, below: str) -> str:
    return above if low > 0 else below if high < 0 else across


def _figure(value: float) -> str:
    """Three significant digits, with no exponent."""
    return np.format_float_positional(value, 3, fractional=False, trim="-")
