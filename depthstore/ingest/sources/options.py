"""What the user says about a file, on the command line or in the `[ingest]` settings."""

from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import Field

from depthstore.lake.settings import Section


class Options(NamedTuple):
    """All that a reader may go by, beside the file and its path."""

    venue: str | None = None
    symbol: str | None = None
    tz: str | None = None
    date_order: str | None = None
    mappings: tuple[dict[str, Any], ...] = ()
    """The `[[ingest.mappings]]` tables, which the table readers validate."""


class SourceSettings(Section):
    """A file or folder that `build` and the sensor look at, with what its files do not say."""

    path: Path
    venue: str | None = None
    symbol: str | None = None
    tz: str | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    latency_ms: float | None = Field(None, ge=0.001, le=3_600_000)


class IngestSettings(Section):
    latency_ms: float = Field(1.0, ge=0.001, le=3_600_000)
    sources: tuple[SourceSettings, ...] = ()
    mappings: tuple[dict[str, Any], ...] = ()
