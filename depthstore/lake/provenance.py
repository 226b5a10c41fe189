"""What made a partition. It is stale when its fingerprint is not the one that its inputs give now."""

import base64
import hashlib
import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

FOOTER_KEY = b"depthstore.provenance"
_MOST_PLAIN_NOTES = 4
"""More are compressed, as those of a day of many small files would outweigh its rows."""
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
        content: dict[str, Any] = {"definition": self.definition, "inputs": self.inputs}
        if len(self.notes) > _MOST_PLAIN_NOTES:
            content["notes"] = base64.b64encode(zlib.compress(json.dumps(self.notes).encode())).decode()
        elif self.notes:
            content["notes"] = self.notes
        return {FOOTER_KEY: json.dumps(content).encode()}

    @classmethod
    def from_footer(cls, metadata: Mapping[bytes, bytes]) -> "Provenance":
        content = json.loads(metadata[FOOTER_KEY])
        if isinstance(packed := content.get("notes"), str):
            try:
                content["notes"] = json.loads(zlib.decompress(base64.b64decode(packed)))
            except zlib.error as error:
                raise ValueError(f"its notes are damaged: {error}") from None
        return cls(**content)
