"""What each monthly fold of a `@model` is fitted on.

A model's predictions are a stored view, which is stale when its fold is. A reader works that out from the view's
`Definition.training` and the table logs, without the model's code.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

from depthstore.errors import DepthstoreError
from depthstore.features.view import Definition, View
from depthstore.lake import Day, Provenance, fingerprint
from depthstore.times import DAY, Month, midnight

if TYPE_CHECKING:
    from depthstore.feature_store.build.plan import ViewPlan


class Training(NamedTuple):
    """The contents of `Definition.training`. Durations are microseconds."""

    features: list[str]
    label: str
    label_view: str | None
    """The stored view that has the label, as `name@version`."""
    label_definition: dict[str, Any] | None
    """For a label that is made to order, and so has no stored view."""
    train: int | None
    embargo: int
    min_rows: int
    classes: list[Any] | None
    allow_nulls: bool | None

    @classmethod
    def of(cls, view: Definition) -> Training:
        assert view.training is not None
        return cls(**view.training)


class FoldKey(NamedTuple):
    venue: str
    symbol: str
    month: str
    """The month that the fold predicts."""

    def __str__(self) -> str:
        return " ".join(self)

    @property
    def start(self) -> int:
        return midnight(Month.parse(self.month).first)


_provenances: WeakKeyDictionary[ViewPlan, dict[tuple[str, FoldKey], Provenance]] = WeakKeyDictionary()


def month_key(day: Day) -> FoldKey:
    return FoldKey(day.venue, day.symbol, str(Month.of(day.date)))


def training_days(plan: ViewPlan, view: Definition, key: FoldKey) -> list[Day]:
    """The instrument's days in the fold's training span, less those that are held back."""
    train, end = Training.of(view).train, key.start
    own = (day for day in plan.candidates(view) if day[:2] == key[:2] and midnight(day.date) < end)
    days = (day for day in own if train is None or midnight(day.date) + DAY > end - train)
    read = _read_by(plan, view).values()
    return [
        day
        for day in days
        if plan.expects(view, day) and not any(plan.holds.is_held(each, day) for each in read)
    ]


def prediction_marks(plan: ViewPlan, view: Definition, day: Day) -> dict[str, str]:
    """What a day's predictions depend on beside the features' rows: the fold, and whether those rows are served."""
    marks = {"fold": fold_provenance(plan, view, month_key(day)).fingerprint}
    return marks | ({"features": "held back"} if plan.holds.is_held(_features_of(view), day) else {})


def _features_of(view: Definition) -> Definition:
    return replace(view, name=f"features of {view}", training=None)


def _read_by(plan: ViewPlan, view: Definition) -> dict[str, Definition]:
    return {"features": _features_of(view), "labels": label_definition(plan, view)}


def label_definition(plan: ViewPlan, view: Definition) -> Definition:
    training = Training.of(view)
    if training.label_view:
        return plan.definition(training.label_view)
    ordered = Definition.from_json(training.label_definition or {})
    return replace(ordered, name=f"label of {view}", accepts_unproven=view.accepts_unproven)


def fold_provenance(plan: ViewPlan, view: Definition, key: FoldKey) -> Provenance:
    """The features and labels of every training day."""
    known = _provenances.setdefault(plan, {})
    if (str(view), key) not in known:
        days = training_days(plan, view, key)
        inputs = {
            name: fingerprint([(day.date, plan.provenance(each, day).fingerprint) for day in days])
            for name, each in _read_by(plan, view).items()
        }
        known[str(view), key] = Provenance(f"fold of {view}", inputs)
    return known[str(view), key]


def with_pinned_label(view: View, views: Mapping[str, View]) -> View:
    """A model with a version on its label's view, and a lookback that covers the age of its features."""
    definition = view.definition
    if definition.training is None:
        return view
    training = Training.of(definition)
    if name := training.label_view:
        labels = {key: each.definition.name for key, each in views.items() if each.definition.is_label}
        matches = [key for key in labels if name in (key, labels[key])]
        if len(matches) != 1:
            raise DepthstoreError(
                f"{view} has the label {training.label!r}, whose view must be one of: {', '.join(sorted(labels))}."
            )
        training = training._replace(
            label=matches[0] + training.label.removeprefix(name), label_view=matches[0]
        )
    # Whatever the pace of its source, a read looks back at most a day or the view's own maximum age.
    read = [views[key].definition for key in definition.upstream]
    lookback = max([DAY, *(each.max_age or 2 * (each.cadence or 0) for each in read)])
    return replace(view, definition=replace(definition, lookback=lookback, training=training._asdict()))
