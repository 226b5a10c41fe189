"""What made a partition. It is stale when its fingerprint is not the one that its inputs give now."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

FOOTER_KEY = b"depthstore.provenance"
_as_json = json.JSONEncoder(sort_keys=True, default=str, check_circular=False).encode


def fingerprint(*parts: object) -> str:
    """A short hash of JSON-like values."""
    return hashlib.blake2b(_as_json(parts).encode(), digest_size=10).hexdigest()


@dataclass(frozen=True)
class Provenance:
    """A definition with its version, such as `book_state@1`, and a fingerprint for each input.

    The whole is kept in the Parquet footer. Its hash starts the file's name, so the table log alone says
    whether a partition is up to date.
    """

    definition: str
    inputs: Mapping[str, str]
    notes: Sequence[Any] = field(default=(), compare=False)
    """More for the footer, which is no part of the fingerprint."""

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.definition, self.inputs)

    def footer(self) -> dict[bytes, bytes]:
        content = {"definition": self.definition, "inputs": self.inputs}
        return {FOOTER_KEY: json.dumps(content | ({"notes": self.notes} if self.notes else {})).encode()}
