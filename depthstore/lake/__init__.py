"""Tables, commits, provenance and derivations: the only code that touches storage."""

from depthstore.lake.delta_log import Stored
from depthstore.lake.derivation import Derivation, Upstream
from depthstore.lake.lake import Lake
from depthstore.lake.provenance import Provenance, fingerprint
from depthstore.lake.tables import TIME, Day, Key, Table
from depthstore.lake.writer import Staged

__all__ = [
    "TIME",
    "Day",
    "Derivation",
    "Key",
    "Lake",
    "Provenance",
    "Staged",
    "Stored",
    "Table",
    "Upstream",
    "fingerprint",
]
