"""Repairing a lake without building anything else."""

from depthstore.operations.discovery import graph_of
from depthstore.operations.repair import repair


def unrepaired(lake):
    """Repair the lake. Gives the reason for each file that could not be made again."""
    return list(repair(graph_of(lake.latest()), lake).values())
