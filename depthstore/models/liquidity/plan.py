"""What each fold is made from, read from the table logs."""

import sys
from functools import cache, cached_property, partial
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from depthstore.feature_store.events.inputs import WindowInputs
from depthstore.feature_store.events.releases import release_marks
from depthstore.feature_store.events.tables import InstrumentMonth
from depthstore.lake import Lake, Provenance, Table, fingerprint
from depthstore.models.liquidity.features import stored_mark
from depthstore.models.liquidity.settings import LiquiditySettings
from depthstore.models.liquidity.tables import FOLD_TABLES, MODELS, NULLS

DEFINITION = "liquidity@2"


class FoldPlan:
    """There is a fold for each instrument and month that has both books and windows."""

    def __init__(self, lake: Lake) -> None:
        self.lake, self.inputs = lake, WindowInputs.of(lake)
        self.settings = LiquiditySettings.of(lake)
        classifiers = (layer.classifier for layer in self.settings.layers.values())
        self._own_code = [each and _own_code(lake, each) for each in classifiers]
        self.features = cache(partial(stored_mark, lake, self.settings.features))
        """For an instrument-month, a fingerprint of the features that the user's layers read."""

    @cached_property
    def folds(self) -> list[InstrumentMonth]:
        return self.inputs.partitions

    def months(self, fold: InstrumentMonth) -> list[InstrumentMonth]:
        """Its training months, and then its own."""
        return [each for each in self.folds if each[:2] == fold[:2] and each <= fold]

    def provenance(self, table: Table, fold: InstrumentMonth) -> Provenance:
        # Models have only earlier months, so they can be served while their own month is still growing.
        months = [each for each in self.months(fold) if table is not MODELS or each != fold]
        releases = release_marks(self.lake)
        inputs = self._training(fold) | {
            "views": str(self.inputs.views),
            "releases": fingerprint([releases.get(each.month) for each in months]),
            "features": fingerprint([self.features(each) for each in months if self.settings.features]),
        }
        if table is not MODELS:
            inputs["test"] = self.inputs.during(fold)
        if table is NULLS:
            inputs["shuffles"] = str(self.settings.shuffles)
        return Provenance(DEFINITION, inputs)

    def is_current(self, table: Table, fold: InstrumentMonth) -> bool:
        return self.lake.is_current(table.name, fold, self.provenance(table, fold))

    def is_of_first_release(self, fold: InstrumentMonth) -> bool:
        """Whether the first release fitted its models, on the data and settings that the lake has now."""
        return self.lake.is_current(MODELS.name, fold, Provenance("liquidity@1", self._training(fold)))

    @cached_property
    def finished(self) -> list[InstrumentMonth]:
        tables = (*FOLD_TABLES, NULLS)
        return [fold for fold in self.folds if all(self.is_current(table, fold) for table in tables)]

    def scores(self) -> Provenance:
        return Provenance(
            DEFINITION,
            {
                "settings": fingerprint(self.settings.scoring),
                "folds": fingerprint(
                    self.folds, [(fold, self.provenance(NULLS, fold).fingerprint) for fold in self.finished]
                ),
                "instruments": fingerprint(self.inputs.instruments, bool(self.inputs.windows)),
            },
        )

    def _training(self, fold: InstrumentMonth) -> dict[str, str]:
        return {"settings": self._fit_settings, "training": self.inputs.before(fold)}

    @cached_property
    def _fit_settings(self) -> str:
        return fingerprint(self.settings.fitting, self._own_code)


def _own_code(lake: Lake, classifier: str) -> str | None:
    """The source of a user's module, found without importing it. Upgrading a library is not a change.

    A module in the lake's folder or beside it is put on Python's path.
    """
    package, *inner = classifier.partition(":")[0].split(".")
    home = Path.cwd() if lake.storage.remote else Path(lake.address)
    for folder in map(str, (home, home.parent)):
        if find_spec(package) is None and PathFinder.find_spec(package, [folder]):
            sys.path.append(folder)
    spec = find_spec(package)
    if spec is None:
        return None
    folders = [Path(each).joinpath(*inner) for each in spec.submodule_search_locations or ()]
    files = [file for each in folders for file in (each / "__init__.py", each.with_suffix(".py"))]
    for file in files or [Path(spec.origin or "")]:
        if file.is_file() and "site-packages" not in file.parts:
            return fingerprint(file.read_bytes())
    return None
