"""The code location that Dagster loads, for the lake that `DEPTHSTORE_LAKE` names."""

import os

from depthstore.lake import Lake
from depthstore.orchestration.graph import definitions, load_steps

_lake = Lake(os.environ.get("DEPTHSTORE_LAKE", "lake"))
defs = definitions(_lake, load_steps(_lake))
