"""What the benchmarks share.

A benchmark is a module with `run(work: Path, quick: bool) -> Iterator[Figure]`. It writes its inputs and lakes
under `work`. `quick` asks for small inputs, enough to show that it runs. `python -m benchmarks NAME [--quick]`
runs one, and `make bench` runs all. Peers that are not our dependencies run under `peer_python()`.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

DEPTHSTORE = (sys.executable, "-m", "depthstore")
PEERS = Path(__file__).parent / "peers"


class Figure(NamedTuple):
    """One line of the results."""

    work: str
    seconds: float
    peak_mb: float | None = None
    note: str = ""


class Cost(NamedTuple):
    seconds: float
    peak_mb: float
    output: str


def process(*command: object, cwd: Path | None = None) -> Cost:
    """The wall time and peak resident memory of a whole process, which must succeed."""
    with tempfile.NamedTemporaryFile("r") as report:
        # A child starts with its parent's peak memory, so a small process in between does the measuring.
        done = subprocess.run(
            [sys.executable, "-S", __file__, report.name, *map(str, command)],
            capture_output=True,
            text=True,
            cwd=cwd,
        )
        if done.returncode:
            raise RuntimeError(f"{command} failed:\n{done.stderr[-3000:]}")
        seconds, peak_mb = map(float, report.read().split())
    return Cost(seconds, peak_mb, done.stdout)


def median_seconds(call: Callable[[], object], repeats: int = 5) -> float:
    """The median of warm calls in this process."""
    call()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return sorted(times)[repeats // 2]


def peer_python(environment: str) -> Path:
    """The Python of a separate environment with `peers/<environment>.txt` installed, made on first use."""
    folder = PEERS.parents[1] / ".venv-peers" / environment
    python, requirements = folder / "bin" / "python", PEERS / f"{environment}.txt"
    stamp = folder / "installed.txt"
    if not stamp.exists() or stamp.read_text() != requirements.read_text():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "-r", requirements], check=True)
        stamp.write_text(requirements.read_text())
    return python


if __name__ == "__main__":
    started = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
    megabytes = usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)
    Path(sys.argv[1]).write_text(f"{time.perf_counter() - started} {megabytes}")
    sys.exit(os.waitstatus_to_exitcode(status))
