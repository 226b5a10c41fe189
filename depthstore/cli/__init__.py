"""The `depthstore` command. Each module of `commands` has one function, or group of them, of its own name.

Commands import what they need when they run, so that `--help` and small queries start at once.
"""

import ctypes
import os
import pkgutil
import platform
import sys
from importlib import import_module

import typer

from depthstore.cli import commands
from depthstore.cli.output import progress
from depthstore.errors import DepthstoreError

_M_ARENA_MAX = -8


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
        command = getattr(import_module(f"{commands.__name__}.{module.name}"), module.name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=module.name)
        else:
            app.command()(command)
    return app


def _use_one_malloc_arena() -> None:
    """glibc keeps freed memory in an arena for each thread, and ingest starts new threads for each file.

    Over four full days, one arena lowers the peak from about 900 MB to 600.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def main() -> None:
    if sys.argv[1:2] in (["ingest"], ["build"]):
        _use_one_malloc_arena()
    try:
        make_app()()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except (DepthstoreError, OSError) as error:
        progress(f"error: {error}")
        sys.exit(1)
