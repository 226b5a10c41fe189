"""Why files were refused. A note holds for as long as the file and the settings stay as they were."""

import json
from collections.abc import Iterable
from pathlib import Path

from depthstore.errors import InputError
from depthstore.ingest.sources.registry import SOURCES, stamp_of
from depthstore.lake import Lake, fingerprint

_FOLDER = f"{SOURCES.name}/_refused"


def file_state(lake: Lake, path: Path) -> str:
    """A fingerprint that changes when reading the file could end differently."""
    return fingerprint(path, stamp_of(path), lake.settings.content)


def note_refusal(lake: Lake, path: Path, state: str, error: InputError) -> None:
    """`state` is that of the file before it was read."""
    note = {"state": state, "problem": error.in_settings_terms()}
    lake.storage.put(f"{_FOLDER}/{fingerprint(path)}", json.dumps(note).encode())


def refusals(lake: Lake, paths: Iterable[Path]) -> dict[Path, str]:
    """Those of these files that were refused as they are now, each with the reason."""
    noted, found = {each.base_name for each in lake.storage.list(_FOLDER)}, {}
    for path in paths if noted else ():
        if (name := fingerprint(path)) in noted:
            note = json.loads(lake.storage.get(f"{_FOLDER}/{name}") or b"{}")
            if note.get("state") == file_state(lake, path):
                found[path] = note["problem"]
    return found
