"""The `depthstore` command in real processes, which can be killed at a chosen point.

They are forked from a server that has done the slow imports, so that a test can afford dozens.
"""

import io
import itertools
import multiprocessing
import os
import resource
import shutil
import signal
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

from deltalake import DeltaTable

from depthstore import cli
from depthstore.lake.storage import Storage

_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(
    [
        "depthstore.orchestration.build",
        "depthstore.quality.expectations",
        "duckdb",
        "numba",
        "polars",
        "pytest",
    ]
)
_POINTS = {
    "start": (cli, "make_app"),
    "create": (Storage, "create"),
    "put": (Storage, "put"),
    "delete": (Storage, "delete"),
    "commit": (DeltaTable, "create_write_transaction"),
    "scratch": (shutil, "rmtree"),
    "pool": (ProcessPoolExecutor, "submit"),
}


class Kill(NamedTuple):
    """SIGKILL, `delay` seconds after the start of the nth call at a point."""

    point: str
    nth: int
    delay: float = 0


class Command:
    def __init__(self, *arguments, kill=None, largest_file=None, typed=""):
        self._output, sender = _SERVER.Pipe(duplex=False)
        self.process = _SERVER.Process(
            target=_main, args=(list(map(str, arguments)), kill, largest_file, typed, sender)
        )
        self.process.start()
        sender.close()

    def wait(self):
        """Sets `output`, which is complete only once all the command's own processes have ended too."""
        with self._output, os.fdopen(self._output.fileno(), closefd=False) as pipe:
            self.output = pipe.read()
        self.process.join()
        self.code = self.process.exitcode
        return self


def run(*arguments, **conditions):
    return Command(*arguments, **conditions).wait()


def succeed(*arguments, **conditions):
    done = run(*arguments, **conditions)
    assert done.code == 0, done.output
    return done.output


def _main(arguments, kill, largest_file, typed, sender):
    for stream in (1, 2):
        os.dup2(sender.fileno(), stream)
    sys.argv, sys.stdin = ["depthstore", *arguments], io.StringIO(typed)
    if largest_file is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    if kill is not None:
        owner, name = _POINTS[kill.point]
        original, calls = getattr(owner, name), itertools.count(1)

        def fatal(*args, **kwargs):
            if next(calls) == kill.nth:
                timer = threading.Timer(kill.delay, os.kill, (os.getpid(), signal.SIGKILL))
                timer.daemon = True
                timer.start()
                if not kill.delay:
                    timer.join()
            return original(*args, **kwargs)

        setattr(owner, name, fatal)
    cli.main()
