import os
import shutil
import subprocess
import sys
from pathlib import Path

import depthstore
from tests.streams import NOON, bybit, write

EVERY_KERNEL = """
import importlib, pathlib
import numpy as np
import depthstore.lake

package = pathlib.Path(depthstore.__file__).parent
for path in package.rglob("*.py"):
    if "numba" in (source := path.read_text()) or "book.compiled" in source:
        importlib.import_module(".".join(path.relative_to(package.parent).with_suffix("").parts))
from depthstore.features.kalman import recursion
print(recursion(np.array([[1.0], [3.0]]), np.zeros(2, bool), 0.0, 1.0, 1.0)[-1, 0])
"""
CALLER = """
import callee
from depthstore.book.compiled import kernel_using

@kernel_using(callee)
def call():
    return callee.answer()

print(call(), len(call.stats.cache_hits))
"""


def python(*arguments, cwd, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    done = subprocess.run(
        [sys.executable, "-B", *arguments],
        cwd=cwd,
        env=inherited | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done


def test_kernels_run_where_no_cache_folder_is_writable(tmp_path):
    package = tmp_path / "depthstore"
    shutil.copytree(Path(depthstore.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    # Permissions do not stop root, but a file in a folder's place does.
    for path in [
        *(each.with_name("__pycache__") for each in package.rglob("__init__.py")),
        tmp_path / "home",
    ]:
        path.touch()
    place = {"cwd": tmp_path, "HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home")}
    write(tmp_path / "day.data", [bybit("snapshot", 5, NOON, [(99.5, 1)], [(101, 3)])])

    done = python("-m", "depthstore", "ingest", "day.data", "--venue", "bybit-spot", **place)
    assert done.stderr.count("Set NUMBA_CACHE_DIR") == 1
    done = python(
        "-m", "depthstore", "book", "bybit-spot", "ABCUSDT", "--at", "2025-01-31T12:00:00.5Z", **place
    )
    assert "99.5" in done.stdout and "Set NUMBA_CACHE_DIR" in done.stderr
    assert python("-c", EVERY_KERNEL, **place).stdout == "2.0\n"


def test_a_kernel_is_cached_until_a_callee_in_another_module_changes(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER)
    printed = []
    for answer in (1, 1, 2):
        source = f"from depthstore.book.compiled import inner\n@inner\ndef answer():\n    return {answer}\n"
        (tmp_path / "callee.py").write_text(source)
        printed.append(python("caller.py", cwd=tmp_path).stdout.strip())
    assert printed == ["1 0", "1 1", "2 0"]
