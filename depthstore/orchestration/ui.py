"""Dagster's web server and daemon for one lake, on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from depthstore.errors import DepthstoreError
from depthstore.lake import Lake
from depthstore.orchestration.graph import load_steps
from depthstore.orchestration.instance import dagster_home

HOST = "127.0.0.1"
LOCATION = "depthstore"
_STOP_SECONDS = 20


def serve(lake: Lake, port: int, announce: Callable[[str], None]) -> None:
    """Until interrupted. `announce` is given the address once the web server answers."""
    load_steps(lake)  # A mistake in the settings or in a view is easier to read here than in the UI.
    home = dagster_home(lake)
    try:
        lock = FileLock(home / "ui.lock").acquire(timeout=0)
    except Timeout:
        raise DepthstoreError(
            f"`depthstore ui` is already running for {lake.address}. Use that one."
        ) from None
    with lock:
        try:
            socket.create_server((HOST, port)).close()
        except OSError as error:
            raise DepthstoreError(
                f"Port {port}: {os.strerror(error.errno or 0)}. Pass another --port."
            ) from None
        with _dagster(lake, home, port) as server:
            while server.poll() is None and not _answers(port):
                time.sleep(0.2)
            if server.poll() is None:
                announce(f"http://{HOST}:{port}")
            server.wait()
    last_lines = "\n".join((home / "ui.log").read_text(errors="replace").splitlines()[-15:])
    raise DepthstoreError(f"Dagster stopped by itself. The end of {home / 'ui.log'}:\n{last_lines}")


@contextmanager
def _dagster(lake: Lake, home: Path, port: int) -> Iterator[subprocess.Popen]:
    """`dagster dev` and all that it starts, in a process group that ends with this process, however that ends."""
    module = {"module_name": "depthstore.orchestration.definitions", "location_name": LOCATION}
    workspace = home / "workspace.yaml"
    workspace.write_text(json.dumps({"load_from": [{"python_module": module}]}))
    options = ["--workspace", str(workspace), "--host", HOST, "--port", str(port), "--log-level", "warning"]
    environment = os.environ | {"DAGSTER_HOME": str(home), "DEPTHSTORE_LAKE": lake.address}
    # Its `read` returns when our end of the pipe closes.
    guard = subprocess.Popen(["sh", "-c", "read _; kill -TERM 0"], stdin=subprocess.PIPE, process_group=0)
    with (home / "ui.log").open("w") as log:
        server = subprocess.Popen(
            [sys.executable, "-m", "dagster", "dev", *options],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            process_group=guard.pid,
        )
    try:
        yield server
    finally:
        deadline = time.monotonic() + _STOP_SECONDS
        try:
            guard.communicate()
            server.wait(_STOP_SECONDS)
            while time.monotonic() < deadline:
                os.killpg(guard.pid, 0)
                time.sleep(0.1)
        except (ProcessLookupError, subprocess.TimeoutExpired):
            pass
        finally:
            with suppress(ProcessLookupError):
                os.killpg(guard.pid, signal.SIGKILL)


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
