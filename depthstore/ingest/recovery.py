"""Mending what a power cut or a lost folder did to the table logs and the registry. Writers run it first."""

from depthstore.ingest.days.feasible import stored_provenance
from depthstore.ingest.days.plan import BOOKS, offered_plans, sources_in
from depthstore.ingest.sources.registry import TRADES, Source, recommit, register, registry
from depthstore.lake import Day, Lake, Provenance
from depthstore.lake.log_damage import drop_damaged_commits
from depthstore.market.series import series_names
from depthstore.progress import Progress


def mend_logs(lake: Lake, progress: Progress) -> Lake:
    """Gives the lake afterwards. What a dropped commit had published is then pending."""
    lake = lake.latest()
    for name, version in lake.versions.items():
        for path in drop_damaged_commits(lake.storage, name, version.number):
            progress(f"mended: {lake.storage.uri(path)} was not written whole, and is set aside.")
    return recommit(lake.latest())


def recover(lake: Lake, progress: Progress) -> Lake:
    """Mend the logs, and register again the sources that only the stored days name. Gives the lake afterwards."""
    lake = mend_logs(lake, progress)
    found: dict[tuple[str, str], Source] = {}
    for made in _unaccounted(lake).values():
        for source in map(Source.from_row, made.notes):
            if source.source_id not in registry(lake).source_ids:
                earlier = found.get((source.path, source.fingerprint), source._replace(pieces=()))
                found[source.path, source.fingerprint] = source._replace(
                    pieces=earlier.pieces + source.pieces
                )
    if found:
        register(lake, list(found.values()))
        progress(f"mended: the table `sources` lacked {len(found):,} files, which the stored days named.")
    return lake.latest()


def unregistered_days(lake: Lake) -> list[str]:
    """A problem for each table that has days whose sources even `recover` cannot name."""
    by_table: dict[str, list[Day]] = {}
    for table, day in _unaccounted(lake):
        by_table.setdefault(table, []).append(day)
    return [
        f"{len(days):,} days of {table}, from {days[0]}, were made from files that the table `sources` lacks. They "
        f"are kept as they are. Restore {lake.storage.uri('sources')} from a backup, or ingest those files again."
        for table, days in by_table.items()
    ]


def _unaccounted(lake: Lake) -> dict[tuple[str, Day], Provenance]:
    """The stored days that have a source which the registry never had."""
    found = {}
    for table in (BOOKS, TRADES, *series_names(lake)):
        for day in lake.files(table):
            day_plan = offered_plans(lake).get((table, day))
            if day_plan is None or not lake.is_current(table, day, day_plan.provenance):
                made = stored_provenance(lake, table, day)
                if made and sources_in(made).keys() - registry(lake).source_ids:
                    found[table, day] = made
    return found
