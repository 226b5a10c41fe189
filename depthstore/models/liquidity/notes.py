"""Plain statements of what the study lacks."""

from collections.abc import Iterator

import polars as pl

from depthstore.models.liquidity.plan import FoldPlan
from depthstore.models.liquidity.resampling import FEWEST_SHUFFLES
from depthstore.models.liquidity.scores import ALL, Scored
from depthstore.models.liquidity.tables import NOTES


def notes(plan: FoldPlan, folds: pl.DataFrame, scored: Scored) -> pl.DataFrame:
    rows = [{"venue": ALL, "symbol": ALL, "note": note} for note in _of_lake(plan)]
    for venue, symbol in plan.inputs.instruments if plan.inputs.windows else ():
        own = {"venue": venue, "symbol": symbol}
        rows += [own | {"note": note} for note in _of_instrument(plan, own, folds.filter(**own), scored)]
    return pl.DataFrame(rows, dict.fromkeys(NOTES.schema.names, pl.String))


def _of_lake(plan: FoldPlan) -> Iterator[str]:
    if not plan.inputs.windows:
        yield "The lake has no calendar with timed releases, so there are no windows. Ingest one."
    if plan.settings.shuffles < FEWEST_SHUFFLES:
        yield (
            f"A verdict needs at least {FEWEST_SHUFFLES} shuffles, and there are {plan.settings.shuffles}. So `robust` "
            "and `admitted` are null. Raise `shuffles` under [liquidity]."
        )
    if not plan.inputs.instruments:
        yield "The lake has no books. Ingest at least two months of them."


def _of_instrument(plan: FoldPlan, own: dict[str, str], folds: pl.DataFrame, scored: Scored) -> Iterator[str]:
    months = {key.month for key in plan.folds if (key.venue, key.symbol) == (own["venue"], own["symbol"])}
    if not months:
        yield "No month has both books and calendar windows. Ingest a calendar for the months of these books."
    if unbuilt := months - set(folds["fold"]):
        yield f"Scores leave out {_span(unbuilt)}, not built yet. Run `depthstore build`."
    if folds.is_empty():
        return
    if not folds["trained"].any():
        last = folds.row(-1, named=True)
        yield f"No fold could be trained. For the last, {last['fold']}, {last['missing']}. Ingest more months."
        return
    # The first month has nothing before it, and can never be a test month.
    lacking = folds.filter(pl.col("missing").is_not_null(), pl.col("fold") != min(months))
    for trained, what in ((False, "No models"), (True, "Not every model")):
        if len(part := lacking.filter(trained=trained)):
            yield f"{what} for {_span(set(part['fold']))}. For {part['fold'][-1]}, {part['missing'][-1]}."
    if empty := set(folds.filter("trained", test_windows=0)["fold"]):
        yield f"No window could be tested in {_span(empty)}. The table event_exclusions says why."
    if count := len(scored.too_small.filter(**own)):
        yield f"{count} cells have fewer than {plan.settings.min_scored_events} events, and so no score."


def _span(months: set[str]) -> str:
    return (
        min(months) if len(months) == 1 else f"{len(months)} months between {min(months)} and {max(months)}"
    )
