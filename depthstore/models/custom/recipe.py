"""What a model's estimator is made of, by which an edit is told from a change of wording."""

import ast
import inspect
import textwrap
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np

from depthstore.lake import fingerprint
from depthstore.models.custom.declare import Model
from depthstore.models.custom.estimators import declared_estimator

_PLAIN = str | int | float | bytes | None
_NO_EFFECT = {"n_jobs", "thread_count", "verbose", "verbosity", "memory"}
"""Parameters that change no prediction."""


class Recipe:
    """The estimator's classes and parameters, and the code of the user's own that they use.

    A library's classes count by name, and only with the parameters that were set, so that an upgrade is no edit.
    """

    def __init__(self, model: Model) -> None:
        self._folder = Path(inspect.getfile(model.factory)).parent
        self._code: dict[Any, object] = {}
        self.fingerprint = fingerprint(self._describe(declared_estimator(model)))
        classes = filter(inspect.isclass, getattr(model.factory, "__globals__", {}).values())
        self.trusted = [*classes, *self._code]
        """The classes and functions that a fitted copy may hold: those that it is made of, or its file imports."""

    def _describe(self, value: Any) -> object:
        if isinstance(value, _PLAIN):
            return value
        if isinstance(value, np.ndarray | np.generic):
            return self._describe(value.tolist())
        if isinstance(value, Mapping):
            return {str(key): self._describe(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return list(map(self._describe, value))
        if isinstance(value, set | frozenset):
            return sorted(map(self._describe, value), key=repr)
        if isinstance(value, slice | range):
            return repr(value)
        if isinstance(value, partial):
            return self._describe([value.func, value.args, value.keywords])
        if inspect.ismodule(value):
            return value.__name__
        if callable(value) and hasattr(value, "__name__"):
            return self._describe_code(value)
        plain = self._is_the_users(type(value)) and not hasattr(value, "get_params")
        settings = getattr(value, "__dict__", {}) if plain else _settings(value)
        return [self._describe_code(type(value)), self._describe(settings)]

    def _describe_code(self, code: Any) -> object:
        if code not in self._code:
            self._code[code] = code.__name__
            if self._is_the_users(code):
                self._code[code] = [_plain_source(code), self._describe(dict(self._used_by(code)))]
        return self._code[code]

    def _is_the_users(self, thing: Any) -> bool:
        try:
            return "site-packages" not in Path(inspect.getfile(thing)).relative_to(self._folder).parts
        except (TypeError, OSError, ValueError):
            return False

    def _used_by(self, code: Any) -> Iterator[tuple[str, Any]]:
        """A class's bases and constants, and the values, functions and classes that its code names."""
        members = dict(vars(code)) if inspect.isclass(code) else {"": code}
        constants = (name for name, each in members.items() if isinstance(each, _PLAIN) and name[:2] != "__")
        yield from ((name, members[name]) for name in constants)
        yield from ((base.__name__, base) for base in getattr(code, "__bases__", ()))
        for function in filter(
            inspect.isfunction, (getattr(each, "__func__", each) for each in members.values())
        ):
            enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
            yield f"{function.__name__}()", [function.__defaults__, function.__kwdefaults__, enclosed]
            names, known = _names_in(function.__code__), function.__globals__
            own_modules = [known[name] for name in sorted(names) if inspect.ismodule(known.get(name))]
            for scope in [known, *map(vars, filter(self._is_the_users, own_modules))]:
                yield from ((name, scope[name]) for name in sorted(names & scope.keys()) if name[:2] != "__")


def _settings(value: Any) -> dict[str, Any]:
    """The arguments of its constructor that are not the defaults."""
    try:
        defaults = {name: each.default for name, each in inspect.signature(type(value)).parameters.items()}
    except (TypeError, ValueError):
        return {}
    if hasattr(value, "get_params"):
        given = value.get_params(deep=False)
    else:
        kept = getattr(value, "__dict__", {})
        given = {name: each for name, each in kept.items() if name.lstrip("_") in defaults}
    return {
        name: each
        for name, each in given.items()
        if name not in _NO_EFFECT and repr(each) != repr(defaults.get(name))
    }


def _names_in(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names_in(each) for each in code.co_consts if inspect.iscode(each)))


def _plain_source(code: Any) -> str:
    """Without comments, docstrings or layout."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(code)))
    except (OSError, SyntaxError):
        return str(code.__name__)
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return ast.unparse(tree)
