"""Making damaged files anew from their sources. One that cannot be made is left as it is, and reported."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress

import pyarrow as pa

from depthstore.errors import DepthstoreError
from depthstore.feature_store.registry.declared import declared_views
from depthstore.feature_store.registry.registration import enrol
from depthstore.feature_store.registry.tables import LEAKY_VIEWS, VIEW_DEFINITIONS
from depthstore.ingest import pipeline
from depthstore.ingest.days import derivations
from depthstore.ingest.days.plan import BOOKS, COMPANION_TABLES, plan
from depthstore.ingest.sources.registry import SOURCES, TRADES, Source, registered, restore
from depthstore.ingest.sources.scanner import SourceScanner
from depthstore.lake import Day, Lake, Provenance
from depthstore.lake.damage import Damage, LakeWithout, find_damage, record
from depthstore.market import schemas
from depthstore.market.verdicts import HELD_BACK

_MAIN = {TRADES: TRADES, BOOKS: BOOKS} | {table.name: BOOKS for table in COMPANION_TABLES}
_CALENDAR_SOURCES = "calendar_sources"
_CALENDAR = (_CALENDAR_SOURCES, schemas.CALENDAR.name, schemas.CALENDAR_COVERAGE.name)


def repair(lake: Lake, progress: Callable[[str], None] = lambda line: None) -> list[str]:
    """Rebuild damaged market and calendar files, and take derived ones out so that they count as unbuilt.

    Gives a message for each file that is unrecoverable. Raises if the registry of sources is one of them, as
    nothing can then be built safely.
    """
    lake.refresh()
    damaged = find_damage(lake)
    for each in damaged:
        if each.table == SOURCES.name and not restore(lake, each.key):
            raise DepthstoreError(
                f"{each.describe(lake)}. It is unrecoverable, as its spare is damaged too. Restore it from a "
                "backup, or ingest the source files into a new lake."
            )
        progress(f"damaged: {each.describe(lake)}")
    damaged = [each for each in damaged if each.table != SOURCES.name]
    reasons: dict[Damage, str] = {}
    if read := [each for each in damaged if each.table in _MAIN or each.table in _CALENDAR]:
        # A source may have been moved or corrected since it was read.
        pipeline.register_changes(lake, progress)
        reasons |= _rebuild_days(lake, [each for each in read if each.table in _MAIN])
        reasons |= _rebuild_calendar(lake, [each for each in read if each.table in _CALENDAR])
        lake.refresh()
    if views := [each for each in damaged if _is_of_view(each)]:
        reasons |= _restore_views(lake, views)
    left = [each for each in reasons if _is_committed(lake, each)]
    _take_out(lake, [each for each in damaged if each not in reasons and _is_committed(lake, each)])
    # A verdict may have been reached on the damaged rows.
    lake.commit(HELD_BACK, [], {each.key for each in read if each.table in _MAIN and each not in left})
    record(lake, (each.stored.path for each in left))
    return [f"{each.describe(lake)}, and is unrecoverable: {reasons[each]}" for each in left]


def _is_committed(lake: Lake, damage: Damage) -> bool:
    return lake.files(damage.table).get(damage.key) == damage.stored


def _take_out(lake: Lake, damaged: Sequence[Damage]) -> None:
    for name in {each.table for each in damaged}:
        log = lake.log(name)
        assert log is not None
        lake.commit(log.table, [], [each.key for each in damaged if each.table == name])


def _rebuild_days(lake: Lake, damaged: Sequence[Damage]) -> dict[Damage, str]:
    scanner = SourceScanner(lake, registered(lake))
    plans = plan(scanner.known.values(), lake.settings.depth)
    reasons, days = {}, defaultdict(list)
    for each in damaged:
        key = (_MAIN[each.table], Day(*each.key))
        if key not in plans:
            continue
        if reason := _why_gone(scanner, [part.source.fingerprint for part in plans[key].parts]):
            reasons[each] = reason
        else:
            days[key].append(each)
    # With the whole day hidden, none of its stored rows can stand in for a source.
    hidden = [
        Damage(name, day, stored, "")
        for name, main in _MAIN.items()
        for day, stored in lake.files(name).items()
        if (main, day) in days
    ]
    without = LakeWithout(lake, hidden)
    with suppress(DepthstoreError):
        derivations.update(without, lambda *key: key in days)
        return reasons
    for key, files in days.items():
        try:
            derivations.update(without, lambda *other, key=key: other == key)
        except DepthstoreError as error:
            reasons |= dict.fromkeys(files, str(error))
    return reasons


def _rebuild_calendar(lake: Lake, damaged: Sequence[Damage]) -> dict[Damage, str]:
    scanner = SourceScanner(lake, registered(lake))
    kept = [each for each in damaged if each.table == _CALENDAR_SOURCES]
    reasons = {each: reason for each in kept if (reason := _why_gone(scanner, each.key))}
    if reasons:
        # Merging the rest would drop that file's releases from the calendar.
        return dict.fromkeys(damaged, next(iter(reasons.values())))
    if damaged:
        pipeline.update_calendar(LakeWithout(lake, damaged))
    return {}


def _is_of_view(damage: Damage) -> bool:
    is_records = damage.table in (VIEW_DEFINITIONS.name, LEAKY_VIEWS.name)
    return is_records or re.fullmatch(r"\w+\.\w+_v\d+", damage.table) is not None


def _restore_views(lake: Lake, damaged: Sequence[Damage]) -> dict[Damage, str]:
    """A view's source is its declaration."""
    views, reasons = declared_views(lake), {}
    by_table = {view.definition.table_name: view for view in views.values()}
    for each in damaged:
        table = each.table if "." in each.table else each.key[0]
        if each.table == LEAKY_VIEWS.name:
            # Taking this out would serve the view.
            problem = f"{table} once failed the leakage audit, and is not served. Run `depthstore check`."
            rows = pa.Table.from_pylist([{"problem": problem}], LEAKY_VIEWS.schema)
            provenance = Provenance(table, {"problem": problem})
            lake.commit(LEAKY_VIEWS, [lake.stage(LEAKY_VIEWS, each.key, provenance, rows)])
        elif table not in by_table:
            reasons[each] = (
                "that version of the view is no longer declared. Declare it again, or put the file back."
            )
        elif each.table == VIEW_DEFINITIONS.name:
            enrol(LakeWithout(lake, [each]), by_table[table], views)
    lake.refresh()
    return reasons


def _why_gone(scanner: SourceScanner, fingerprints: Sequence[str]) -> str | None:
    for fingerprint in fingerprints:
        copies: list[Source] = [each for each in scanner.known.values() if each.fingerprint == fingerprint]
        if copies and not any(map(scanner.has_same_bytes, copies)):
            return (
                f"its source {copies[0].path} is gone or has changed. Put either file back, or give up those "
                "rows with `depthstore forget`."
            )
    return None
