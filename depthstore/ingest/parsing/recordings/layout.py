"""Telling from a recording's opening whose frames it holds, and what the recorder put around them."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from typing import Any, NamedTuple

import pydantic

from depthstore.errors import DepthstoreError, InputError
from depthstore.ingest.parsing.source_file import (
    BOM,
    HEAD_BYTES,
    LONG_HEAD_BYTES,
    RECORDING,
    SourceFile,
    excerpt,
)
from depthstore.ingest.sources.options import Options
from depthstore.lake.settings import FILE_NAME, Section

_SAMPLE = 20
_ARRAY = re.compile(r"\s*\[(?=\s*[\[{])")
_DOCUMENT = re.compile(r"[\[{]")
_TIME = re.compile(r"[1-4]\d{9}(\d{3}){0,3}(\.\d+)?|20\d\d-\d\d-\d\d[T ]\d\d:\d\d:\d\d.*")
_RECEIVED = re.compile(r"local|rece?i?[evp]|arriv", re.IGNORECASE)
Venues = Mapping[str, Callable[[Any], bool]]
"""By reader, whether a parsed JSON value is one of its frames."""


class FramesMapping(Section):
    """An `[[ingest.mappings]]` table with `kind = "frames"`."""

    kind: str
    files: str = "*"
    payload: str | None = None
    received_at: str | None = None
    tz: str | None = None
    depth: int | None = pydantic.Field(default=None, ge=1)
    """That of the subscription, where the frames do not say it."""


class RecordingLayout(NamedTuple):
    reader: str
    opening: bytes
    """The start of the file, from which facts of the whole file are taken, so that no block size changes them."""
    is_document: bool
    """Frames are items of a JSON array, or spread over several lines."""
    payload: str | None = None
    received_at: str | None = None
    """If each line is an object around a frame, the keys of the frame and of its receive time."""
    tz: str | None = None


def mapping_for(file: SourceFile, options: Options) -> FramesMapping:
    for number, values in enumerate(options.mappings, 1):
        if values.get("kind") == "frames":
            try:
                mapping = FramesMapping.model_validate(values)
            except pydantic.ValidationError as error:
                first = error.errors()[0]
                raise DepthstoreError(
                    f"{FILE_NAME}, [[ingest.mappings]] number {number}: {first['loc'][0]}: {first['msg']} "
                    f"(got {first['input']!r}). Correct it."
                ) from None
            if file.path.absolute().match(mapping.files or "*"):
                return mapping
    return FramesMapping(kind="frames")


def find_layout(file: SourceFile, options: Options, venues: Venues) -> RecordingLayout | None:
    """None unless the file has a frame of one of the venues near its start."""
    if not RECORDING.match(file.head):
        return None
    layout = layout_in(file.head, file, options, venues)
    if layout or len(file.head) < HEAD_BYTES:
        return layout
    return layout_in(file.long_head, file, options, venues)


def layout_in(opening: bytes, file: SourceFile, options: Options, venues: Venues) -> RecordingLayout | None:
    """The layout that the first frame in these bytes shows. `file` only names them."""
    opening = opening.removeprefix(BOM)
    text = opening.decode("latin-1")
    found = documents(text)
    for document, start, end in found:
        for key, value in [(None, document), *_payloads(document).items()]:
            if reader := next((name for name, is_frame in venues.items() if is_frame(value)), None):
                size = HEAD_BYTES if end < HEAD_BYTES else end + HEAD_BYTES
                is_document = bool(_ARRAY.match(text)) or "\n" in text[start:end]
                later = (
                    each for each, *_ in islice(found, _SAMPLE) if isinstance(each, dict) and key in each
                )
                wrapper = _wrapper(file, options, document, later, key)
                return RecordingLayout(reader, opening[:size], is_document, *wrapper)
    return None


def _wrapper(
    file: SourceFile, options: Options, first: Any, later: Iterator[Any], payload: str | None
) -> tuple[str | None, ...]:
    """The payload's key, the receive time's key and its zone."""
    mapping = mapping_for(file, options)
    for key in filter(None, (mapping.payload, mapping.received_at)):
        if key not in first:
            raise file.error(f"the mapping names the key {key!r}, which the first frame lacks. Correct it.")
    # Hyperliquid's archive writes UTC with no zone.
    tz = "UTC" if payload == "raw" and "ver_num" in first else mapping.tz or options.tz
    # The first frames may have come with a null for a time.
    keys = filter(None, (_receive_key(file, each) for each in chain([first], later) if payload))
    return mapping.payload or payload, mapping.received_at or next(keys, None), tz


def venues_in(opening: bytes, venues: Venues) -> set[str]:
    values = (
        each for one, *_ in documents(opening.decode("latin-1")) for each in (one, *_payloads(one).values())
    )
    containers = [each for each in values if isinstance(each, dict | list)]
    return {name for name, is_frame in venues.items() if any(map(is_frame, containers))}


def why_no_frames(file: SourceFile) -> InputError | None:
    """For a file that starts as JSON, and is of no known format."""
    if not RECORDING.match(file.head):
        return None
    text = file.head.decode("latin-1")
    if not any(documents(text)) and (found := _DOCUMENT.search(text)) and len(text) < HEAD_BYTES:
        try:
            json.JSONDecoder().raw_decode(text, found.start())
        except json.JSONDecodeError as error:
            return file.error(f"the JSON is cut short or garbled ({error.msg}). Correct it.", error.lineno)
        except (ValueError, RecursionError):
            pass
    return file.error(
        f"this is JSON, but no book or trade frame of a known venue is in its first {LONG_HEAD_BYTES >> 20} MiB. It "
        f"starts with {excerpt(file.head[:80])}. docs/files.md lists the venues and channels. Save a table as CSV."
    )


def documents(text: str) -> Iterator[tuple[Any, int, int]]:
    """Each outermost JSON object or list, or item of an outermost array, with its start and end."""
    decoder, array = json.JSONDecoder(), _ARRAY.match(text)
    position = array.end() if array else 0
    while found := _DOCUMENT.search(text, position):
        start = found.start()
        try:
            document, position = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            position = text.find("\n", start) % (len(text) + 1)
            continue
        yield document, start, position


def _payloads(document: Any) -> dict[str, Any]:
    """The values of an object, with those that are JSON in a string parsed."""
    values = dict(document) if isinstance(document, dict) else {}
    for key, value in values.items():
        if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
            with suppress(ValueError, RecursionError):
                values[key] = json.loads(value)
    return values


def _receive_key(file: SourceFile, wrapper: dict[str, Any]) -> str | None:
    times = [key for key, value in wrapper.items() if isinstance(value, str | int | float)]
    times = [key for key in times if _TIME.fullmatch(str(wrapper[key]))]
    times = [key for key in times if _RECEIVED.search(key)] or times
    if len(times) > 1:
        raise file.error(
            f"each frame comes with several times ({', '.join(times)}). Name the receive time in "
            f'[[ingest.mappings]], with kind = "frames" and received_at = "{times[0]}" (docs/files.md).'
        )
    return next(iter(times), None)
