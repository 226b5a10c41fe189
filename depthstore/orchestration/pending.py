"""The runs that would bring one stage up to date, for `build` and for the sensor."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from depthstore.assets.step import MONTHS, Stage, Step
from depthstore.errors import DepthstoreError
from depthstore.lake import Lake
from depthstore.times import Month


class Run(NamedTuple):
    month: str | None
    assets: tuple[str, ...]


Wanted = Callable[[Step, Month | None], bool]
"""Chooses among what is pending. The month is None for an asset with no partitions."""


def pending_runs(lake: Lake, steps: Iterable[Step], wanted: Wanted, problems: list[str]) -> list[Run]:
    """One run a month. What cannot be planned is added to `problems`, and stops nothing else."""
    assets: dict[Month | None, list[str]] = defaultdict(list)
    for step in steps:
        try:
            pending: set[Month | None] = set(step.pending(lake))
        except DepthstoreError as error:
            problems.append(str(error))
            continue
        if pending and step.asset.partitions_def is None:
            pending = {None}
        for month in pending:
            if not wanted(step, month):
                continue
            if month is None or MONTHS.has_partition_key(str(month)):
                assets[month] += [key.to_user_string() for key in step.asset.keys]
            elif step.stage <= Stage.FEATURES:
                first, last = MONTHS.get_first_partition_key(), MONTHS.get_last_partition_key()
                problems.append(f"{month} has market data, but assets have the months {first} to {last}.")
    return [Run(month and str(month), tuple(sorted(assets[month]))) for month in sorted(assets, key=str)]
