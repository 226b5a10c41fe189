"""The code location of `depthstore ui`, for the lake that `DEPTHSTORE_LAKE` names."""

import os

import dagster as dg

from depthstore.assets.mount import Mount
from depthstore.lake import Lake
from depthstore.operations.discovery import graph_of
from depthstore.orchestration.definitions import definitions_of
from depthstore.orchestration.liveness import dead_runs, heartbeat

_lake = Lake(os.environ.get("DEPTHSTORE_LAKE", "lake"))
defs = dg.Definitions.merge(
    definitions_of(Mount(_lake, graph_of(_lake), []), around_run=heartbeat),
    dg.Definitions(sensors=[dead_runs], executor=dg.in_process_executor),
)
