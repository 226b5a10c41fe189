"""Errors that a user can act on. The command line prints them without a traceback."""

from pathlib import Path


class DepthstoreError(Exception):
    """Something that the user can put right; the message says how."""


class InputError(DepthstoreError):
    """A source file that cannot be read."""

    def __init__(self, path: Path | str, problem: str, line: int | None = None) -> None:
        super().__init__(path, problem, line)
        self.path, self.problem, self.line = path, problem, line

    def __str__(self) -> str:
        place = "" if self.line is None else f", line {self.line}"
        return f"{self.path}{place}: {self.problem}"
