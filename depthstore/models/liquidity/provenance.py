"""What each fold is made from, and so which are missing or stale. It is all read from the table logs."""

from collections.abc import Iterable
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

from depthstore.features.events.inputs import InstrumentMonth, WindowInputs
from depthstore.lake import Key, Lake, Provenance, fingerprint
from depthstore.models.liquidity.settings import FitSettings, LiquiditySettings
from depthstore.models.liquidity.tables import FOLDS, NULLS, SCORES
from depthstore.times import Month

DEFINITION = "liquidity@1"


class Plan:
    """There is a fold for each instrument and month that has both books and windows."""

    def __init__(self, lake: Lake) -> None:
        self.lake, self.inputs = lake, WindowInputs(lake)
        self.settings = LiquiditySettings.of(lake)

    @cached_property
    def folds(self) -> list[InstrumentMonth]:
        return self.inputs.partitions

    def models(self, fold: InstrumentMonth) -> Provenance:
        """Only earlier months, so a fold's models can be served while its own month is still growing."""
        return Provenance(DEFINITION, {"settings": self._fit_settings, "training": self.inputs.before(fold)})

    def fold(self, fold: InstrumentMonth) -> Provenance:
        return Provenance(DEFINITION, {**self.models(fold).inputs, "test": self.inputs.during(fold)})

    def nulls(self, fold: InstrumentMonth) -> Provenance:
        return Provenance(DEFINITION, {**self.fold(fold).inputs, "shuffles": str(self.settings.shuffles)})

    def stale_folds(self) -> list[InstrumentMonth]:
        return [fold for fold in self.folds if not self.lake.is_current(FOLDS.name, fold, self.fold(fold))]

    def stale_nulls(self) -> list[InstrumentMonth]:
        return [fold for fold in self.folds if not self.lake.is_current(NULLS.name, fold, self.nulls(fold))]

    def obsolete(self, table_name: str) -> set[Key]:
        """Partitions whose books or windows have left the lake."""
        return self.lake.files(table_name).keys() - set(self.folds)

    @cached_property
    def finished(self) -> list[InstrumentMonth]:
        return sorted(set(self.folds) - {*self.stale_folds(), *self.stale_nulls()})

    def scores(self) -> Provenance:
        return Provenance(
            DEFINITION,
            {
                "settings": fingerprint(self.settings.model_dump()),
                "folds": fingerprint(
                    self.folds, [(fold, self.fold(fold).fingerprint) for fold in self.finished]
                ),
                "instruments": fingerprint(self.inputs.instruments, bool(self.inputs.windows)),
            },
        )

    def scores_are_current(self) -> bool:
        if not self.inputs.instruments and not self.inputs.windows and not self.lake.files(SCORES.name):
            return True
        return self.lake.is_current(SCORES.name, (), self.scores())

    @cached_property
    def _fit_settings(self) -> str:
        code = [_own_code(layer.classifier) for layer in self.settings.layers.values()]
        return fingerprint(self.settings.model_dump(include=set(FitSettings.model_fields)), code)


def months_of(keys: Iterable[Key]) -> set[Month]:
    return {Month.parse(key[-1]) for key in keys}


def _own_code(classifier: str) -> str | None:
    """The source of a user's module, found without importing it. Upgrading a library is not a change."""
    package, *inner = classifier.partition(":")[0].split(".")
    spec = find_spec(package)
    if spec is None:
        return None
    folders = [Path(each).joinpath(*inner) for each in spec.submodule_search_locations or ()]
    files = [file for each in folders for file in (each / "__init__.py", each.with_suffix(".py"))]
    for file in files or [Path(spec.origin or "")]:
        if file.is_file() and "site-packages" not in file.parts:
            return fingerprint(file.read_bytes())
    return None
