"""Finding a view that gets data by itself. The audit cannot cut such data off, nor provenance follow it."""

import inspect
import re
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from cProfile import Profile
from pathlib import Path
from types import FrameType
from typing import Any

import polars as pl

import depthstore
from depthstore.features.view import View

_LIBRARIES = (
    *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")),
    str(Path(depthstore.__file__).parent),
    "<",
)
_READERS = re.compile(
    r"(polars|pandas|pyarrow|numpy|deltalake)\b.*\.((read|scan)_\w+|load|loadtxt|genfromtxt|fromfile|dataset)"
    r"|(_?io|pathlib|gzip)\b.*\.(open|read_text|read_bytes)"
    r"|(_?duckdb|_?sqlite3)\b.*\.(connect|(read|from)_(parquet|csv|json))"
    r"|(pyarrow\.parquet\.core|deltalake\.table|depthstore\.(lake\.lake|feature_store\.store))\.[^.]+"
)
_REMEDY = "A view may read only its declared inputs: add what it needs to `inputs`, or write constants in its module"


def holds_data(view: View) -> str | None:
    """A table with times in it that the function's module has loaded beforehand."""
    seen = inspect.getclosurevars(view.function) if inspect.isfunction(view.function) else None
    for name, value in {**seen.globals, **seen.nonlocals}.items() if seen else ():
        if isinstance(value, pl.DataFrame | pl.LazyFrame):
            kinds = map(str, value.collect_schema().dtypes())
        else:
            kinds = map(str, value.dtypes if type(value).__name__ == "DataFrame" else ())
        if any(kind.lower().startswith("datetime") for kind in kinds):
            return f"it reads the table `{name}` of its module, around its inputs. {_REMEDY}"
    return None


@contextmanager
def watching_reads(view: View) -> Iterator[list[str]]:
    """Gives a list of the calls by which the user's own code opens a file or a lake inside the block."""
    found: list[str] = []
    own_file = inspect.getfile(view.function)

    def watch(frame: FrameType, event: str, function: Any) -> None:
        if event == "c_call":
            caller, name = frame, f"{getattr(function, '__module__', None)}.{function.__name__}"
        elif event == "call":
            caller, name = frame.f_back or frame, f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}"
        else:
            return
        if _READERS.fullmatch(name):
            # A library's decorator can stand between the user's call and the function.
            while (
                caller.f_code.co_name in ("wrapper", "inner")
                and caller.f_back
                and _is_library(caller, own_file)
            ):
                caller = caller.f_back
            if not _is_library(caller, own_file):
                place = f"{caller.f_code.co_filename}, line {caller.f_lineno}"
                found.append(f"it reads data by itself ({place}), around its inputs. {_REMEDY}")

    before: object = sys.getprofile()
    sys.setprofile(watch)
    try:
        yield found
    finally:
        sys.setprofile(before if callable(before) else None)
        # cProfile installs itself in C, and cannot be put back as a function.
        if isinstance(before, Profile):
            before.enable()


def _is_library(frame: FrameType, own_file: str) -> bool:
    return frame.f_code.co_filename != own_file and frame.f_code.co_filename.startswith(_LIBRARIES)
