"""Keeping readers at an earlier snapshot while later rows are built into every table.

Those rows make the day's views stale, though nothing that the views hold is wrong. Any other change ends the hold.
"""

import json
import time
from collections.abc import Mapping

from depthstore.lake.provenance import fingerprint
from depthstore.lake.storage import Storage
from depthstore.lake.table_versions import Version

Versions = Mapping[str, Version]
_FILE = "hold.json"
_ENDED_BY = ("sources", "leaky_views")
_LONGEST_SECONDS = 1_800
"""So that a hold does not outlive a sensor that was stopped."""


def hold(storage: Storage, served: Versions, now: Versions, settings: bytes) -> None:
    content = {"served": served, "while": _condition(now, settings), "until": time.time() + _LONGEST_SECONDS}
    storage.put(_FILE, json.dumps(content).encode())


def held(storage: Storage, now: Versions, settings: bytes) -> Versions | None:
    """The versions that readers get, if they are not the latest."""
    content = json.loads(storage.get(_FILE) or b"{}")
    if content.get("while") != _condition(now, settings) or time.time() > content["until"]:
        return None
    return {name: Version(*version) for name, version in content["served"].items()}


def release(storage: Storage) -> bool:
    """Whether there was a hold. The catalog is then out of date."""
    if found := storage.exists(_FILE):
        storage.delete(_FILE)
    return found


def _condition(now: Versions, settings: bytes) -> str:
    return fingerprint([now.get(name) for name in _ENDED_BY], settings)
