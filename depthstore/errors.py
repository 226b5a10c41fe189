"""Errors that a user can act on. The command line prints them without a traceback."""

import re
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

    def in_settings_terms(self) -> str:
        """The message for someone who is not at the command line: options are given as the lake's settings."""
        problem, options = re.subn(
            r"--(venue|symbol|tz|date-order)\b(?: ((?!and\b|or\b|if\b|to\b|with\b|for\b)[\w/+:-]*\w))?",
            lambda match: f"`{match[1].replace('-', '_')}" + (f' = "{match[2]}"`' if match[2] else "`"),
            self.problem,
        )
        where = " These settings go with the file's `path` in an [[ingest.sources]] table of depthstore.toml."
        return str(InputError(self.path, problem + where * bool(options), self.line))
