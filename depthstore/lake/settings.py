"""A lake's `depthstore.toml`. Each part of the product declares and validates its own section."""

import tomllib
from collections.abc import Collection
from typing import Any, ClassVar, TypeVar

import pydantic

from depthstore.errors import DepthstoreError

FILE_NAME = "depthstore.toml"
FORMAT_VERSION = 1
DEFAULT_DEPTH = 20
SECTIONS = (
    "ingest",
    "venues",
    "calendar",
    "quality",
    "features",
    "events",
    "liquidity",
    "direction",
    "fetch",
    "build",
)
INITIAL_TEXT = f"""\
# Settings of this lake. Everything that is left out has a default.
format_version = {FORMAT_VERSION}

# Levels a side in `books`, 20 or more. It is fixed once the first book is ingested.
depth = {DEFAULT_DEPTH}
"""


class Section(pydantic.BaseModel):
    """Base of a settings section: a misspelt key is an error."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, defer_build=True)
    entry: ClassVar["type[Section] | None"] = None
    """For a section whose keys are the user's own, the model of each value."""

    def choices(self, original: str, leave_out: Collection[str] = ()) -> dict[str, Any]:
        """The values to fingerprint: those of the `original` settings, and of any other that is not at its default.

        So a setting that a later release adds makes nothing stale until it is used.
        """
        names = {*original.split(), *self.model_dump(exclude_defaults=True)}
        return self.model_dump(include=names - set(leave_out))


S = TypeVar("S", bound=Section)


class Settings:
    def __init__(self, content: bytes, place: str) -> None:
        self.content, self.place = content, place
        try:
            self._values: dict[str, Any] = tomllib.loads(content.decode("utf-8-sig"))
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise DepthstoreError(f"{place}: {error}. Correct it; the file must be TOML in UTF-8.") from None
        version = self._values.get("format_version", FORMAT_VERSION)
        if version != FORMAT_VERSION:
            raise DepthstoreError(
                f"{place}: the lake has format version {version!r}, and this depthstore reads version "
                f"{FORMAT_VERSION}. Upgrade depthstore."
            )
        if unknown := self._values.keys() - {"format_version", "depth", *SECTIONS}:
            raise DepthstoreError(
                f"{place}: {min(unknown)!r} is not a setting. The sections: {', '.join(SECTIONS)}."
            )
        self.depth: int = self._values.get("depth", DEFAULT_DEPTH)
        if type(self.depth) is not int or not DEFAULT_DEPTH <= self.depth <= 200:
            raise DepthstoreError(
                f"{place}: depth must be a whole number from 20 to 200; got {self.depth!r}."
            )

    def section(self, name: str, model: type[S]) -> S:
        try:
            return model.model_validate(self._values.get(name, {}))
        except pydantic.ValidationError as error:
            problems = "; ".join(_problem(name, model, each) for each in error.errors())
            raise DepthstoreError(f"{self.place}: {problems}. Correct that setting.") from None


def _problem(section: str, model: type[Section], error: Any) -> str:
    place = ".".join(map(str, (section, *error["loc"])))
    if error["type"] == "extra_forbidden":
        owner = model if len(error["loc"]) == 1 else model.entry
        known = f" (there are: {', '.join(owner.model_fields)})" if owner else ""
        return f"{place} is not a setting{known}"
    message = "it should be a list, in [brackets]" if error["type"] == "tuple_type" else error["msg"]
    return f"{place}: {message} (got {error['input']!r})"
