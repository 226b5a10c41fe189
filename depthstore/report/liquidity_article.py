"""The published figures of the liquidity study, beside the lake's own."""

from collections.abc import Sequence

import polars as pl

from depthstore.models.liquidity.scores import ALL
from depthstore.report.blocks import Block, Heading, Notice, Rows
from depthstore.report.words import heading, step, word

_JOINT_GAINS = (
    ("state", "marginal", "0.034", "0.045"),
    ("volatility", "marginal", "0.008", "0.015"),
    ("state", "volatility", "0.026", "0.029"),
    ("state", "best_descriptor", None, "0.015"),
    ("multinomial_logit", "state", "-0.048", "-0.03"),
    ("ordered_logit", "state", "-0.05", "-0.05"),
    ("tree", "state", "0.044", "0.060"),
    ("tree_flow", "tree", "0.010", "0.010"),
)
"""The article's gains as printed: held-out event windows at 1 and 5 minutes, symbols pooled.

That over the best descriptor is the difference of two printed gains, 0.048 and 0.033.
"""
_TREE = (("accuracy", "0.586", "0.554"), ("majority_rate", "0.571", "0.532"))


def comparison(scores: pl.DataFrame, synthetic: bool) -> list[Block]:
    pooled = scores.filter(symbol=ALL, regime=ALL, panel="events")

    def row(
        name: str, model: str, baseline: str, column: str, printed: Sequence[str | None]
    ) -> dict[str, object]:
        cells: dict[str, object] = {"figure": name}
        for horizon, theirs in zip(("1m", "5m"), printed, strict=True):
            ours = pooled.filter(model=model, baseline=baseline, horizon=horizon)[column].to_list()
            cells[f"article, {horizon}"] = theirs
            cells[f"this lake, {horizon}"] = f"{ours[0]:.3f}" if ours else None
        return cells

    rows = [
        row(step(model, baseline), model, baseline, "joint_gain", printed)
        for model, baseline, *printed in _JOINT_GAINS
    ]
    rows += [
        row(f"{word('model', 'tree')}: {heading(column).lower()}", "tree", "state", column, printed)
        for column, *printed in _TREE
    ]
    rows.append(row("earlier state: share of rows won", "state", "marginal", "win_share", ["about 2/3"] * 2))
    return [
        Heading("Beside the article"),
        Notice(
            'Different data. The article, "State First, Event Second", reports Joohyoung Jeon\'s figures for Binance '
            "BTCUSDT and ETHUSDT futures, February 2023 to May 2026, in 47,513 windows. Ours are from this lake's "
            f"{'synthetic ' if synthetic else ''}books. Neither confirms or refutes the other."
        ),
        Rows(
            pl.DataFrame(rows),
            "Joint gains and accuracy on event windows, symbols pooled. The article finds its flow gain on ETHUSDT "
            "(0.020 at 1m, 0.016 at 5m) and does not establish one on BTCUSDT (0.001, 0.003).",
        ),
    ]
