"""The views that are declared for a lake: the built-in ones, and those of the modules in its settings."""

import inspect
import pkgutil
import sys
import traceback
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from graphlib import CycleError, TopologicalSorter
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from depthstore.errors import DepthstoreError
from depthstore.feature_store.build.folds import with_pinned_label
from depthstore.features import library
from depthstore.features.declare import collecting
from depthstore.features.inputs import CALENDAR_INPUTS, MARKET_INPUTS
from depthstore.features.settings import feature_settings
from depthstore.features.view import View
from depthstore.lake import Lake
from depthstore.market.schemas import market_tables
from depthstore.market.series import is_series


@cache
def built_in_views() -> dict[str, View]:
    modules = (
        import_module(f"{library.__name__}.{each.name}") for each in pkgutil.iter_modules(library.__path__)
    )
    return _ordered(view for module in modules for view in vars(module).values() if isinstance(view, View))


def declared_views(lake: Lake) -> dict[str, View]:
    """Those that the lake builds, each by `name@version` and after those that it reads."""
    views, asked = known_views(lake), feature_settings(lake).include
    built = {key for key, view in views.items() if not view.on_request or view.definition.name in asked}
    for key in reversed(views):
        built.update(views[key].definition.upstream if key in built else ())
    return {key: view for key, view in views.items() if key in built}


def known_views(lake: Lake) -> dict[str, View]:
    """The declared views, and those that would be built on request."""
    settings, views = feature_settings(lake), list(built_in_views().values())
    taken = (
        {view.definition.name for view in views if not _is_replaceable(view)}
        | {table.name for table in market_tables(1)}
        | {*MARKET_INPUTS}
    )
    for module in settings.modules:
        own = [view for view in _load(_find(lake, module), module) if not view.built_in]
        if not own:
            raise DepthstoreError(
                f"{lake.settings.place}: {module} declares no view. Use @feature_view in it."
            )
        if clashes := taken & {view.definition.name for view in own}:
            raise DepthstoreError(
                f"{module}: {min(clashes)} is the name of a built-in view or table. Choose another."
            )
        names = {view.definition.name for view in own}
        views = [each for each in views if not (each.built_in and each.definition.name in names)] + own
    for setting in ("include", "from_minute_snapshots"):
        if unknown := {*getattr(settings, setting)} - {view.definition.name for view in views}:
            raise DepthstoreError(
                f"{lake.settings.place}: {setting} names {min(unknown)!r}, which is no view."
            )
    accepts = settings.accept_unproven_levels
    return {
        key: replace(view, definition=replace(view.definition, accepts_unproven=accepts))
        for key, view in _ordered(views).items()
    }


def _is_replaceable(built_in: View) -> bool:
    """These came after the first release, when a user's view could already have their name."""
    view = built_in.definition
    return view.name in ("basis", "ewm", "level_flow", "zscore") or any(
        is_series(each.source) for each in view.inputs.values()
    )


def _find(lake: Lake, module: str) -> Path:
    home = Path.cwd() if lake.storage.remote else Path(lake.address)
    folders = [home, home.parent]
    if module.endswith(".py"):
        found = next((path for folder in folders if (path := folder / module).is_file()), None)
    else:
        top = module.partition(".")[0]
        sys.path += [
            str(each)
            for each in folders
            if str(each) not in sys.path and PathFinder.find_spec(top, [str(each)])
        ]
        try:
            spec = PathFinder.find_spec(top, [*map(str, folders)]) if module == top else None
            spec = spec or find_spec(module)
        except (ImportError, ValueError):
            spec = None
        found = Path(spec.origin) if spec and spec.origin else None
    if found is None:
        raise DepthstoreError(
            f"{lake.settings.place}: the module {module!r} was not found in {home}, beside it or on Python's path. "
            "Correct [features] modules."
        )
    return found.resolve()


def _load(path: Path, name: str) -> list[View]:
    """Run a module's present source. An import would keep the code that a long-lived process first saw."""
    module = ModuleType(f"depthstore_views_{path.stem}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    if name.endswith(".py"):
        sys.path += [] if str(path.parent) in sys.path else [str(path.parent)]
    else:
        module.__package__ = name if path.stem == "__init__" else name.rpartition(".")[0]
    try:
        with collecting() as declared:
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except Exception as error:
        raise DepthstoreError(f"{describe_failure(error, str(path))} Correct the module.") from error
    # A module that it imports declares its views only on the first import.
    modules = [module, *(each for each in vars(module).values() if isinstance(each, ModuleType))]
    return [
        *declared,
        *(each for one in modules for each in vars(one).values() if issubclass(type(each), View)),
    ]


def describe_failure(error: Exception, file: str) -> str:
    """An exception from a user's code, at the last line of their file that it passed through."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    place = f"{file}, line {lines[-1]}" if lines else file
    return f"{place}: {type(error).__name__}: {str(error).strip().rstrip('.')}."


def _ordered(views: Iterable[View]) -> dict[str, View]:
    unique: dict[str, View] = {}
    for view in views:
        first = unique.setdefault(str(view), view)
        # A module that is listed, and imported by another that is, runs twice.
        again = first.function.__module__ != view.function.__module__ and _origin(first) == _origin(view)
        if first is not view and not again:
            raise DepthstoreError(f"{view} is declared twice. Remove one, or give it another version.")
    pinned = {key: _pinned(view, unique) for key, view in sorted(unique.items())}
    try:
        order = TopologicalSorter(
            {key: view.definition.upstream for key, view in pinned.items()}
        ).static_order()
        return {key: pinned[key] for key in order}
    except CycleError as error:
        raise DepthstoreError(
            f"Views cannot read each other in a circle: {', '.join(error.args[1])}."
        ) from None


def _origin(view: View) -> Path:
    return Path(inspect.getfile(view.function)).resolve()


def _pinned(view: View, views: dict[str, View]) -> View:
    """The view with a version on each input that is a view."""
    names = {}
    for name in view.definition.upstream:
        matches = [key for key, each in views.items() if name in (key, each.definition.name)]
        if not matches:
            choices = ", ".join([*MARKET_INPUTS, *CALENDAR_INPUTS, "series.<name>", *sorted(views)])
            raise DepthstoreError(f"{view} has the input {name!r}, which is none of: {choices}.")
        if len(matches) > 1:
            raise DepthstoreError(
                f"{view} reads {name}, which has several versions. Name one, as {matches[0]}."
            )
        if views[matches[0]].definition.is_label:
            raise DepthstoreError(f"{view} reads {name}, but labels see the future and cannot be an input.")
        names[name] = matches[0]
    inputs = {
        names.get(name, name) if name == read.source else name: read.changed(
            source=names.get(read.source, read.source)
        )
        for name, read in view.definition.inputs.items()
    }
    rates = {name: views[read.source].definition.per_second for name, read in inputs.items() if read.is_view}
    pinned = replace(view, definition=replace(view.definition, inputs=inputs), rates=rates)
    return with_pinned_label(pinned, views)
