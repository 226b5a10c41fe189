"""The state at any time, and the probabilities of the next, from the last fold trained before that time."""

import os
from collections.abc import Iterable
from datetime import datetime

import numpy as np
import polars as pl

from depthstore.errors import DepthstoreError
from depthstore.feature_store.events.first_release import FirstReleaseReader
from depthstore.feature_store.events.reader import WindowReader
from depthstore.feature_store.events.releases import timed_releases
from depthstore.feature_store.events.tables import InstrumentMonth
from depthstore.features.arrays import TIME, micros
from depthstore.features.events.settings import HORIZONS
from depthstore.lake import Lake
from depthstore.models.evaluation.storage import from_rows
from depthstore.models.liquidity import state
from depthstore.models.liquidity.features import read_features
from depthstore.models.liquidity.fold import PROBABILITIES, predict
from depthstore.models.liquidity.layers import TRADE_DATA, ladder
from depthstore.models.liquidity.plan import FoldPlan
from depthstore.models.liquidity.releases import release_inputs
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
    _check(plan, venue, symbol, horizon, model)
    times = [to_micros(instant(each, "at")) for each in ([at] if isinstance(at, str | datetime) else at)]
    asked = pl.DataFrame({"ts": pl.Series(times, dtype=pl.Int64).cast(TIME)})
    answers = [pl.DataFrame(schema={"ts": TIME, **_ANSWER})]
    for (month,), part in (
        asked.unique().sort("ts").group_by(pl.col("ts").dt.strftime("%Y-%m").alias("month"))
    ):
        fold, stored = _last_fold(plan, InstrumentMonth(venue, symbol, month), horizon)
        if fold is None:
            answers.append(part.select("ts", missing=pl.lit("no fold was trained before this time")))
        else:
            answers += _answers(plan, fold, stored, model, micros(part, "ts"))
    return asked.join(pl.concat(answers, how="diagonal"), on="ts", how="left", maintain_order="left")


def _check(plan: FoldPlan, venue: str, symbol: str, horizon: str, model: str) -> None:
    layers = [name for name, each in ladder(plan.settings).items() if each.is_stored]
    for name, value, allowed in (("horizon", horizon, HORIZONS), ("model", model, layers)):
        if value not in allowed:
            raise DepthstoreError(f"{name} must be one of {', '.join(allowed)}; got {value!r}.")
    if (venue, symbol) not in plan.inputs.instruments:
        known = ", ".join(" ".join(each) for each in plan.inputs.instruments) or "none"
        raise DepthstoreError(f"The lake has no books of {venue} {symbol}. Its instruments: {known}.")


def _last_fold(
    plan: FoldPlan, latest: InstrumentMonth, horizon: str
) -> tuple[InstrumentMonth | None, pl.DataFrame]:
    for key in reversed(plan.folds):
        if key[:2] != latest[:2] or key > latest:
            continue
        if not (plan.is_current(MODELS, key) or plan.is_of_first_release(key)):
            raise DepthstoreError(
                f"The liquidity fold {key.month} of {key.venue} {key.symbol} is not built, or is stale. "
                "Run `depthstore build`."
            )
        if len(stored := plan.lake.scan(MODELS, [key]).filter(horizon=horizon).collect()):
            return key, stored
    return None, pl.DataFrame()


def _answers(
    plan: FoldPlan, fold: InstrumentMonth, stored: pl.DataFrame, model: str, times: np.ndarray
) -> list[pl.DataFrame]:
    reader = FirstReleaseReader if plan.is_of_first_release(fold) else WindowReader
    before = reader(plan.lake, fold.venue, fold.symbol, times).before()
    releases = release_inputs(timed_releases(plan.lake), times, plan.inputs.settings, plan.settings)
    rows = before.hstack(releases).filter(pl.col("reason").is_null())
    if model in plan.settings.layers:
        rows = read_features(plan.lake, plan.settings.features, fold.venue, fold.symbol, rows)
    states = state.states(state.oriented(rows), from_rows(stored, CUTS_MODEL)["cuts"])
    rows = rows.with_columns(pre_state=states, state=state.state_names(states), fold=pl.lit(fold.month))
    layer = ladder(plan.settings, rows.columns)[model]
    lacking = "too little trade data" if layer.required == (TRADE_DATA,) else f"too little data for {model}"
    fitted = from_rows(stored, layer.name)
    served = layer.rows(rows) if fitted else rows.clear()
    answers = [
        before.filter(pl.col("reason").is_not_null()).select(
            "ts", missing=pl.col("reason").str.replace_all("_", " ")
        ),
        rows.join(served, on="ts", how="anti").select("ts", "fold", "state", missing=pl.lit(lacking)),
    ]
    if len(served):
        answers.append(served.select("ts", "fold", "state").with_columns(**predict(layer, fitted, served)))
    return answers
