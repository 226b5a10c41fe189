import sys
from typing import Annotated

import typer

from depthstore.cli.options import DEFAULT_LAKE, LakeOption
from depthstore.cli.output import printable, progress
from depthstore.errors import DepthstoreError
from depthstore.times import duration


def gc(
    keep: Annotated[
        str,
        typer.Option(metavar="DURATION", help="How far back --as-of must still reach, such as 12h or 90d."),
    ] = "30d",
    yes: Annotated[bool, typer.Option("--yes", help="Delete what is listed without asking.")] = False,
    lake: LakeOption = DEFAULT_LAKE,
) -> None:
    """List replaced and abandoned files, and delete them once confirmed."""
    from depthstore.feature_store.training.saved import needed_files
    from depthstore.ingest.days.unused import only_copies
    from depthstore.lake import Lake
    from depthstore.lake.gc import Garbage, delete_garbage, find_garbage

    opened, retention = Lake(lake), duration(keep, "--keep")

    def garbage() -> list[Garbage]:
        now = opened.latest()
        return find_garbage(now, retention, {*needed_files(now), *only_copies(now)})

    listed = garbage()
    if not listed:
        print(f"Nothing to delete. Files replaced in the last {keep} are kept.")
        return
    for each in listed:
        print(f"{each.size:>14,}  {each.reason:<15}  {printable(each.path)}")
    print(f"{len(listed):,} to delete, {sum(each.size for each in listed) / 1e6:,.1f} MB.", flush=True)
    if not yes:
        progress(f"Reads as of more than {keep} ago may fail afterwards. Delete them? [y/N]")
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise DepthstoreError("Nothing was deleted. Answer y, or pass --yes.")
        # A training set may have been saved while the question was open.
        listed = sorted(set(listed).intersection(garbage()))
    delete_garbage(opened, listed)
    print(f"Deleted {len(listed):,}.")
