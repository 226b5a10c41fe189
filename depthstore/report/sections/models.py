"""The user's models: each one's gain over its baseline, in all and by month, and its folds."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from depthstore.feature_store.build.folds import Training
from depthstore.feature_store.registry.model_tables import MODEL_SCORES
from depthstore.feature_store.registry.versions import Versions
from depthstore.features.view import Definition
from depthstore.lake import Lake
from depthstore.lake.pending import pending
from depthstore.models.custom.derivations import derivations
from depthstore.models.custom.scores import LEVEL
from depthstore.models.custom.tables import folds_table
from depthstore.report import conclusions
from depthstore.report.blocks import Block, Chart, Conclusion, Heading, Notice, Rows, Text
from depthstore.report.words import word
from depthstore.times import duration_text

_LOSSES = dict.fromkeys(("loss", "baseline_loss", "gain", "gain_low", "gain_high"), ".4g")


def blocks(lake: Lake) -> Iterator[Block]:
    versions = Versions(lake)
    models = [each for each in versions.all() if each.training]
    own = [] if lake.as_of else derivations(lake)
    if not (models or own):
        yield Text(
            "None is declared. @model makes any scikit-learn estimator a walk-forward asset and a feature."
        )
        return
    if any(pending(each, lake).keys for each in own):
        yield Notice("The models are not up to date with the lake. Run depthstore build.")
    problems = [
        *(each.problem(lake) for each in own),
        *(versions.unserved.get(each.table_name) for each in models),
    ]
    yield from map(Notice, dict.fromkeys(filter(None, problems)))
    for model in models:
        if model.table_name not in versions.unserved:
            yield from _model(lake, model)
    yield Text(
        "Each month is predicted by a model that was fitted before it. The baseline is that fold's mean label, or its "
        "share of each class. Gain is the baseline's loss less the model's, and skill is the gain as a share of the "
        f"baseline's loss. Intervals are {LEVEL:.0%}, from blocks of whole days."
    )


def _model(lake: Lake, model: Definition) -> Iterator[Block]:
    scores = lake.scan(MODEL_SCORES).filter(model=model.name, version=str(model.version)).collect()
    overall, monthly = scores.filter(pl.col("month").is_null()), scores.drop_nulls("month")
    yield Heading(str(model))
    yield from map(Conclusion, conclusions.model(overall) if len(overall) else ())
    features, step = ", ".join(Training.of(model).features), duration_text(model.cadence or 0)
    yield Text(f"{model.description.replace('`', '')} It reads {features}, every {step}.")
    if scores.is_empty():
        yield Notice(
            "No scores. A month is predicted only if the instrument has enough labelled rows before it."
        )
    else:
        shown = ["beats_baseline", "skill", *_LOSSES, "n", "blocks"]
        shown += ["accuracy", "baseline_accuracy"] * (scores["metric"][0] == "brier")
        caption = f"All months. The loss is the {word('metric', scores['metric'][0])}."
        yield Rows(overall.select("venue", "symbol", *shown), caption, _LOSSES)
        yield _skill_by_month(monthly)
        yield Rows(monthly.select("venue", "symbol", "month", *shown), "By month", _LOSSES, folded=True)
    stamps = pl.col("trained_from", "trained_until").dt.strftime("%Y-%m-%d %H:%M:%S")
    columns = "venue", "symbol", "month", "rows", "rows_left_out", stamps, "fit_seconds", "problem"
    if (folds := lake.scan(folds_table(model)).select(columns).collect()).height:
        yield Rows(folds, "Folds, in UTC", {"fit_seconds": ".2f"}, folded=not folds["problem"].count())


def _skill_by_month(monthly: pl.DataFrame) -> Chart:
    chart, months = (
        Chart("Skill by month. Above zero, the model beats its baseline."),
        monthly["month"].unique().sort(),
    )
    instruments = monthly.partition_by("venue", "symbol", as_dict=True)
    for sheet in chart.sheets():
        (axes,) = sheet.panels(1, 2.6)
        for number, (names, rows) in enumerate(instruments.items()):
            places = months.search_sorted(rows["month"]).to_numpy() + 0.4 * (
                (number + 0.5) / len(instruments) - 0.5
            )
            low, high = ((rows[f"gain_{end}"] / rows["baseline_loss"]).to_numpy() for end in ("low", "high"))
            (points,) = axes.plot(places, rows["skill"].to_numpy(), "o", label=" ".join(names))
            axes.vlines(places, low, high, color=points.get_color())
        axes.axhline(0, color="black", linewidth=0.6)
        labelled = np.arange(0, len(months), -(-len(months) // (4 if sheet.narrow else 12)))
        axes.set_xticks(labelled, months.gather(labelled).to_list())
        axes.set(xlim=(-0.5, len(months) - 0.5), ylabel="Skill")
        sheet.legend()
    return chart
