"""Dagster's web server, daemon and code server for one lake, on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

import dagster as dg
from filelock import FileLock, Timeout

from depthstore.assets.mirror import mirror
from depthstore.assets.mount import Mount
from depthstore.assets.reports import DATA_DOCS_URL
from depthstore.errors import DepthstoreError
from depthstore.lake import Lake
from depthstore.operations.discovery import graph_of
from depthstore.orchestration.data_docs import serving_data_docs
from depthstore.orchestration.instance import dagster_home, history_errors

HOST = "127.0.0.1"
_STOP_SECONDS = 10
_DATA_DOCS_OFFSET = 10_000
"""Links on record stay good from one start to the next, and the next port stays free for another lake's UI."""


def serve(lake: Lake, port: int, announce: Callable[[str], None]) -> None:
    """Run the servers until interrupted. `announce` is given the address once the web server answers."""
    # A mistake in the settings or in a view is easier to read here than in the UI.
    mount = Mount(lake, graph_of(lake), [])
    home = dagster_home(lake)
    with (
        _only_one(lake, home, port),
        tempfile.TemporaryDirectory() as private,
        _data_docs(lake, port + _DATA_DOCS_OFFSET),
        _Servers(lake, home) as servers,
    ):
        code, workspace = Path(private, "code"), Path(private, "workspace.yaml")
        location = {"socket": str(code), "location_name": "depthstore"}
        workspace.write_text(json.dumps({"load_from": [{"grpc_server": location}]}))
        servers.start("dagster", "code-server", "start", "--socket", code, "-m", f"{__package__}.location")
        with history_errors(home), dg.DagsterInstance.from_config(str(home)) as instance:
            mirror(mount, lake, instance)
        servers.wait_until(code.exists)
        servers.start("dagster-daemon", "run", "--workspace", workspace)
        servers.start("dagster-webserver", "--workspace", workspace, "--host", HOST, "--port", port)
        servers.wait_until(lambda: _answers(port))
        announce(f"http://{HOST}:{port}")
        servers.wait_until(lambda: False)


@contextmanager
def _data_docs(lake: Lake, port: int) -> Iterator[None]:
    """Serve them, and have the checks of this process and of its servers link there."""
    with serving_data_docs(lake, HOST, port) as address:
        os.environ.setdefault(DATA_DOCS_URL, address)
        yield


class _Servers(ExitStack):
    """A process group that ends with this process, however that ends."""

    def __init__(self, lake: Lake, home: Path) -> None:
        super().__init__()
        self._environment = os.environ | {"DAGSTER_HOME": str(home), "DEPTHSTORE_LAKE": lake.address}
        self._log = self.enter_context((home / "ui.log").open("w"))
        self._running: list[subprocess.Popen] = []
        # A watchdog: its `read` returns when this process closes the pipe or dies, and it then kills the group.
        script = f"trap '' TERM; read _; kill -TERM 0; sleep {_STOP_SECONDS}; kill -KILL 0"
        self._guard = subprocess.Popen(
            ["sh", "-c", script], stdin=subprocess.PIPE, stdout=self._log, stderr=self._log, process_group=0
        )
        self.callback(self._stop)

    def start(self, program: str, *arguments: object) -> None:
        path = shutil.which(program, path=sysconfig.get_path("scripts")) or program
        server = subprocess.Popen(
            [path, *map(str, arguments), "--log-level", "warning"],
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            process_group=self._guard.pid,
        )
        self._running.append(server)

    def wait_until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            if any(server.poll() is not None for server in self._running):
                last_lines = Path(self._log.name).read_text(errors="replace").splitlines()[-15:]
                raise DepthstoreError("\n".join([f"Dagster stopped. {self._log.name} ends:", *last_lines]))
            time.sleep(0.2)

    def _stop(self) -> None:
        try:
            assert self._guard.stdin is not None
            self._guard.stdin.close()
            for server in self._running:
                server.wait()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(self._guard.pid, signal.SIGKILL)
            self._guard.wait()


def _only_one(lake: Lake, home: Path, port: int) -> AbstractContextManager:
    """Take the lock and check that the port is free. Two daemons on one instance would launch each run twice."""
    try:
        lock = FileLock(home / "ui.lock").acquire(timeout=0)
    except Timeout:
        raise DepthstoreError(
            f"`depthstore ui` is already running for {lake.address}. Use that one."
        ) from None
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise DepthstoreError(f"Port {port}: {os.strerror(error.errno or 0)}. Pass another --port.") from None
    return lock


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
