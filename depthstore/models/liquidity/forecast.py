"""The state at any time, and the probabilities of the next, from the last fold trained before that time."""

import os
from collections.abc import Iterable
from datetime import datetime

import polars as pl

from depthstore.errors import DepthstoreError
from depthstore.features.arrays import TIME
from depthstore.features.events.inputs import InstrumentMonth
from depthstore.features.events.market import WindowMarket
from depthstore.features.events.settings import HORIZONS
from depthstore.lake import Lake
from depthstore.models.evaluation.storage import from_rows
from depthstore.models.liquidity import state
from depthstore.models.liquidity.estimators import UserClassifier
from depthstore.models.liquidity.fold import PROBABILITIES, predict
from depthstore.models.liquidity.layers import Layer, ladder
from depthstore.models.liquidity.plan import FoldPlan
from depthstore.models.liquidity.tables import CUTS_MODEL, MODELS
from depthstore.times import instant, to_micros

_ANSWER = {
    "fold": pl.String,
    "state": pl.String,
    **dict.fromkeys(PROBABILITIES, pl.Float64),
    "missing": pl.String,
}


def forecast(
    lake: Lake | str | os.PathLike[str],
    venue: str,
    symbol: str,
    at: datetime | str | Iterable[datetime | str],
    horizon: str = "5m",
    model: str = "tree",
) -> pl.DataFrame:
    """One row for each time of `at`, in order: `ts, fold, state, p_calm, p_mixed, p_stressed, missing`.

    `state` is that of the five minutes before `ts`, and the probabilities are of the state over the `horizon`
    after it. They come from `fold`, the last whose training ended by `ts`. Where there is no answer they are
    null, and `missing` says why.
    """
    plan = FoldPlan(lake.latest() if isinstance(lake, Lake) else Lake(lake))
    layer = _checked(plan, venue, symbol, horizon, model)
    micros = [to_micros(instant(each, "at")) for each in ([at] if isinstance(at, str | datetime) else at)]
    asked = pl.DataFrame({"ts": pl.Series(micros, dtype=pl.Int64).cast(TIME)})
    answers = [pl.DataFrame(schema={"ts": TIME, **_ANSWER})]
    for (month,), part in (
        asked.unique().sort("ts").group_by(pl.col("ts").dt.strftime("%Y-%m").alias("month"))
    ):
        fold, stored = _last_fold(plan, InstrumentMonth(venue, symbol, month), horizon)
        if fold is None:
            answers.append(part.select("ts", missing=pl.lit("no fold was trained before this time")))
        else:
            times = part["ts"].dt.epoch("us").to_numpy()
            answers += _answers(
                WindowMarket(plan.inputs, venue, symbol, times, minutes_after=0), layer, fold, stored
            )
    return asked.join(pl.concat(answers, how="diagonal"), on="ts", how="left", maintain_order="left")


def _checked(plan: FoldPlan, venue: str, symbol: str, horizon: str, model: str) -> Layer:
    layers = {
        name: each
        for name, each in ladder(plan.settings).items()
        if not isinstance(each.estimator, UserClassifier)
    }
    for name, value, allowed in (("horizon", horizon, HORIZONS), ("model", model, layers)):
        if value not in allowed:
            raise DepthstoreError(f"{name} must be one of {', '.join(allowed)}; got {value!r}.")
    if (venue, symbol) not in plan.inputs.instruments:
        known = ", ".join(" ".join(each) for each in plan.inputs.instruments) or "none"
        raise DepthstoreError(f"The lake has no books of {venue} {symbol}. Its instruments: {known}.")
    return layers[model]


def _last_fold(plan: FoldPlan, latest: InstrumentMonth, horizon: str) -> tuple[str | None, pl.DataFrame]:
    for key in reversed(plan.folds):
        if key[:2] != latest[:2] or key > latest:
            continue
        if not plan.is_current(MODELS, key):
            raise DepthstoreError(
                f"The liquidity fold {key.month} of {key.venue} {key.symbol} is not built, or is stale. "
                "Run `depthstore build`."
            )
        if len(stored := plan.lake.scan(MODELS, [key]).filter(horizon=horizon).collect()):
            return key.month, stored
    return None, pl.DataFrame()


def _answers(market: WindowMarket, layer: Layer, fold: str, stored: pl.DataFrame) -> list[pl.DataFrame]:
    market.require_judged()
    before = market.before()
    rows = before.filter(pl.col("reason").is_null())
    states = state.states(state.oriented(rows), from_rows(stored, CUTS_MODEL)["cuts"])
    rows = rows.with_columns(pre_state=states, state=state.state_names(states), fold=pl.lit(fold))
    fitted = from_rows(stored, layer.name)
    served = layer.rows(rows) if fitted else rows.clear()
    answers = [
        before.filter(pl.col("reason").is_not_null()).select(
            "ts", missing=pl.col("reason").str.replace_all("_", " ")
        ),
        rows.join(served, on="ts", how="anti").select(
            "ts", "fold", "state", missing=pl.lit("too little trade data")
        ),
    ]
    if len(served):
        answers.append(served.select("ts", "fold", "state").with_columns(**predict(layer, fitted, served)))
    return answers
