"""The `depthstore` command. Each module of `commands` has one function of its own name.

Commands import what they need when they run, so that `--help` and small queries start at once.
"""

import atexit
import gc
import os
import pkgutil
import sys
from importlib import import_module

import typer

from depthstore.cli import commands
from depthstore.cli.output import progress
from depthstore.errors import DepthstoreError


def make_app() -> typer.Typer:
    app = typer.Typer(
        help="Order-book files to point-in-time features.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    app.callback()(lambda: None)
    for module in pkgutil.iter_modules(commands.__path__):
        app.command()(getattr(import_module(f"{commands.__name__}.{module.name}"), module.name))
    return app


class _Unneeded:
    """PyArrow, DuckDB and Numba import pandas, SciPy and cffi whenever they find them, which takes half a second."""

    def find_spec(self, fullname: str, path: object, target: object = None) -> None:
        if fullname in ("pandas", "scipy", "cffi"):
            raise ModuleNotFoundError(f"{fullname} is not used by this command", name=fullname)


def _start_quickly() -> None:
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    if sys.argv[1:2] in (["ingest"], ["sql"], ["book"], ["catalog"], ["status"]):
        # A thread back from a kernel would otherwise wait 5 ms for the GIL.
        sys.setswitchinterval(0.0005)
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        sys.meta_path.insert(0, _Unneeded())


def main() -> None:
    _start_quickly()
    try:
        make_app()()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except (DepthstoreError, OSError) as error:
        progress(f"error: {error}")
        sys.exit(1)
