import fcntl
import os
import pty
import re
import struct
import subprocess
import sys
import termios
from contextlib import suppress

import pytest

from tests.streams import NOON, bybit, write


@pytest.fixture
def command(tmp_path):
    for number in range(3):
        write(
            tmp_path / "in" / f"{number}.data", [bybit("snapshot", 5, NOON + number, [(99, 1)], [(101, 3)])]
        )
    options = ["--venue", "bybit-spot", "--lake", tmp_path / "lake"]
    return [sys.executable, "-m", "depthstore", "ingest", tmp_path / "in", *options]


def test_a_log_gets_plain_lines(command):
    done = subprocess.run(command, capture_output=True, check=True)
    assert re.findall(rb"^\[(\d)/3\] .*\.data$", done.stderr, re.MULTILINE) == [b"1", b"2", b"3"]
    assert b"\r" not in done.stderr and b"%" not in done.stderr


def test_a_terminal_gets_one_bar_with_an_estimate_which_is_wiped_before_the_result(command):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 200, 0, 0))
    with subprocess.Popen(command, stdout=theirs, stderr=theirs):
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while piece := os.read(ours, 4096):
                shown += piece
    os.close(ours)
    bar, _, result = shown.decode().partition("Files: ")
    assert re.search(r" 67% \|.*\| \d\d:\d\d so far, \d\d:\d\d left  \[3/3\]", bar)
    assert "\n" not in bar and re.search(r"\r +\r$", bar) and result.startswith("3 read")
