"""A fitted estimator as bytes, in the skops format.

The file holds data and the names of types, and no code. A booster inside it is in its own library's format. Loading
makes only the types that are trusted, so a changed file cannot call whatever it names, as a pickle can.
"""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import SimpleNamespace
from typing import Any
from zipfile import ZIP_DEFLATED

from depthstore.errors import DepthstoreError

_NAMES = re.compile(
    r"""collections\.(OrderedDict|defaultdict)
    | builtins\.(bytearray|bytes|dict|frozenset|slice)
    | numpy\.(dtype|mean|median|clip|nan_to_num)
    | scipy\.interpolate\._bsplines\.BSpline | scipy\._\w+\.array_api_compat\.numpy\._aliases\.asarray
    | sklearn\.feature_selection\._\w+\.(f_classif|f_regression|r_regression|chi2|mutual_info_(classif|regression))
    | sklearn\.metrics\._(regression|classification|ranking)\.\w+_(score|error|loss)
    | sklearn\.utils\._bunch\.Bunch
    | lightgbm\.(basic\.Booster|sklearn\.LGBM(Regressor|Classifier))
    | xgboost\.(core\.Booster|sklearn\.XGB(RF)?(Regressor|Classifier))
    | catboost\.core\.CatBoost(Regressor|Classifier)""",
    re.VERBOSE,
)
"""What fitted estimators hold besides the types that skops trusts."""
_PARTS = re.compile(
    r"sklearn\.(_loss|calibration|cluster|ensemble|gaussian_process|impute|metrics|model_selection|neighbors"
    r"|neural_network|tree)(\.(?!tests|__)\w+)+"
)
"""The classes that these packages define are trusted too, but not their functions or what they import."""


def dump(estimator: Any) -> bytes:
    import skops.io

    return bytes(skops.io.dumps(estimator, compression=ZIP_DEFLATED, compresslevel=1))


def load(content: bytes, trusted: Iterable[Any] = ()) -> Any:
    """`trusted` are classes and functions of the caller's. Each stands for the one of its name in the file."""
    import skops.io

    own = {each.__name__: each for each in trusted}
    names = skops.io.get_untrusted_types(data=content)
    others = [name for name in names if not _is_of_a_library(name)]
    if unknown := [name for name in others if name.rpartition(".")[2] not in own]:
        raise DepthstoreError(
            f"The fitted model holds {', '.join(unknown)}, which is not trusted. If you trust it, import it in "
            "the file that declares the model, and give it to load_model as "
            f"trusted=[{', '.join(name.rpartition('.')[2] for name in unknown)}]."
        )
    with _standing_in({name: own[name.rpartition(".")[2]] for name in others}):
        return skops.io.loads(content, trusted=names)


def _is_of_a_library(name: str) -> bool:
    if _PARTS.fullmatch(name) and not _NAMES.fullmatch(name):
        module, _, attribute = name.rpartition(".")
        found = getattr(import_module(module), attribute, None)
        return isinstance(found, type) and f"{found.__module__}.{found.__name__}" == name
    return bool(_NAMES.fullmatch(name))


@contextmanager
def _standing_in(objects: dict[str, Any]) -> Iterator[None]:
    """skops imports each type by the module that it was in, and the build gives a user's file a name of its own."""
    before = {}
    try:
        for name, found in objects.items():
            module, _, attribute = name.rpartition(".")
            if getattr(sys.modules.get(module), attribute, None) is not found:
                if module not in before:
                    before[module] = sys.modules.get(module)
                    sys.modules[module] = SimpleNamespace(**vars(before[module] or SimpleNamespace()))  # type: ignore[assignment]
                setattr(sys.modules[module], attribute, found)
        yield
    finally:
        for module, original in before.items():
            if original is None:
                del sys.modules[module]
            else:
                sys.modules[module] = original
