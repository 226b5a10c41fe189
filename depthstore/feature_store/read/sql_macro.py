"""The point-in-time join in plain SQL, as a table macro for each view, so that any DuckDB client has it.

It states the rules of `market/lookup.py` and `market/series_ages.py` a second time, as no Python runs there. A test
holds the two equal.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING

from depthstore.errors import DepthstoreError
from depthstore.feature_store.build.plan import ViewPlan
from depthstore.feature_store.build.reach import instrument_of
from depthstore.features.inputs import Instrument
from depthstore.features.view import STAMPS, Definition
from depthstore.lake import Day, Lake, Table
from depthstore.lake.sql import identifier, literal, qualified
from depthstore.market import series_ages, timeline, trade_gaps
from depthstore.market.feeds import Feeds
from depthstore.market.series import (
    EVENTS,
    FUNDING,
    LIQUIDATIONS,
    OPEN_INTEREST,
    QUOTES,
    is_series,
)
from depthstore.times import DAY, HOUR, MINUTE, SECOND

if TYPE_CHECKING:
    from depthstore.feature_store.read.features import FeatureReader

PARAMETERS = "requests, max_age := null"
MACRO_TABLES = ("books", "trades", "gaps", "trade_gaps")
"""What the macro reads beside its view and the series."""
ZONED_TS = """case when typeof(ts) in ('TIMESTAMP WITH TIME ZONE', 'VARCHAR') then ts::timestamptz
    when typeof(ts) = 'TIMESTAMPTZ_NS' then ts::varchar::timestamptz
    else error(
        'A point-in-time join needs a time with a zone, and got ' || typeof(ts) || '. For a naive UTC time write ts::'
        || case typeof(ts) when 'TIMESTAMP_NS' then 'timestamptz_ns.' else 'timestamptz.' end
    ) end"""
"""Nanoseconds go through text, which rounds them down. A direct cast could round up, to a later time."""

# Times are microseconds, so that the client's zone has no say. Names with # cannot clash with the caller's.
# `if` is left out, as DuckDB 1 cannot run it when a later version has stored it.
_JOIN = """
with "#requests" as materialized (select *, row_number() over () as "#row" from query_table(requests)),
"#asked" as materialized (
    select *, date '1970-01-01' + (t // {DAY})::int as date from (
        select "#row", venue::varchar as venue, symbol::varchar as symbol, epoch_us({ZONED_TS}) as t,
            coalesce(epoch_us(max_age::interval), {max_age}) as good_for, max_age is null and {is_paced} as is_paced
        from "#requests"
    )
),
"#days" as materialized (
    select distinct venue, symbol, date - back::int as date, back < 0 as is_later from (
        select *, unnest(range(-1, good_for // {DAY} + 2)) as back
        from (select distinct venue, symbol, date, good_for from "#asked")
    )
),
"#found" as materialized (
    select a.*, r."#at" as row_at, r."#date" as row_date, a.t - r."#at" as age, r."#values"
    from "#asked" a asof left join (
        select venue, symbol, date as "#date", epoch_us(available_at) as "#at", struct_pack({packed}) as "#values",
            epoch_us(available_at)::hugeint * {TIES} + sequence as "#place"
        from {rows} semi join (from "#days" where not is_later) using (venue, symbol, date)
        {BLANK_ROW}
    ) r on a.venue = r.venue and a.symbol = r.symbol and a.t::hugeint * {TIES} + {TIES} // 2 > r."#place"
),
"#late" as materialized (select distinct venue, symbol, row_date from "#found" where is_paced and age > good_for),
"#feed" as (
    select *, epoch_us(available_at) as since from (
        select venue, symbol, date, {feed_columns} from {feed} semi join (
            select venue, symbol, row_date - unnest(range({days_before} + 1))::int as date from "#late"
        ) using (venue, symbol, date)
    ) join "#late" using (venue, symbol) where date between row_date - {days_before} and row_date
),
"#pace" as (select venue, symbol, row_date, since, good_for from ({pace}) {BLANK_ROW}),
"#losses" as (
    select venue, symbol, since, max(until) over (partition by venue, symbol order by since) as until
    from ({faults}) semi join "#days" using (venue, symbol, date)
    {BLANK_ROW}
),
"#judged" as (
    select f.*, f.age <= greatest(f.good_for, coalesce(p.good_for, 0)) and coalesce(l.until <= f.row_at, true)
        and not exists (
            from {held_back} where venue = f.venue and symbol = f.symbol and f.date between first_day and last_day
        ) as is_good
    from "#found" f
    asof left join "#pace" p
        on f.venue = p.venue and f.symbol = p.symbol and f.row_date = p.row_date and f.row_at >= p.since
    asof left join "#losses" l on f.venue = l.venue and f.symbol = l.symbol and f.t > l.since
    where case
        when f.venue is null or f.symbol is null or f.t is null then true
        when not exists (from {known} where venue = f.venue and symbol = f.symbol)
            then error(printf('The lake has never seen the venue %s with the symbol %s.', f.venue, f.symbol))
        when exists (
            from {refused} where venue = f.venue and symbol = f.symbol and first_day <= f.date
            and last_day >= greatest(f.row_date, date '1970-01-01' + (
                (f.t - greatest(f.good_for, f.is_paced::bigint * {DAY})) // {DAY}
            )::int)
        ) then error(printf({problem}, f.venue, f.symbol, f.date::varchar))
        else true end
)
select r.* exclude ("#row"), {values}, case when j.is_good then to_microseconds(j.age) end as {age}
from "#requests" r join "#judged" j using ("#row") order by "#row"
"""
_PACE = """
    select *, least({DAY}, 2 * least(
        coalesce(quantile_disc(step, 0.5) over trailing_steps, 0),
        case when count(step) over trailing_steps < {FEWEST_STEPS} then {MINUTE} else {DAY} end
    )) as good_for
    from (
        select *, since - lag(since) over (partition by venue, symbol, row_date order by since) as step
        from (select distinct venue, symbol, row_date, since from "#feed")
    )
    window trailing_steps as (partition by venue, symbol, row_date order by since rows {PACE_STEPS} - 1 preceding)
"""
_SERIES_PACE = """
    select *, least({DAY}, greatest({least}, 2 * coalesce(quantile_disc(next_step, 0.5) over (
        partition by venue, symbol, row_date order by since
        rows between least(recent_rows - 1, {PACE_STEPS}) preceding and current row exclude current row
    ), 0))) as good_for
    from (
        select *, lead(since) over own - since as next_step, count(*) over (own range {within} preceding) as recent_rows
        from (select distinct venue, symbol, row_date, since from "#feed" where {is_counted})
        window own as (partition by venue, symbol, row_date order by since)
    )
"""
_FUNDING_PACE = """
    from (
        select *, epoch_us(ts) - since + {MINUTE} + least({LONGEST_INTERVAL}, trunc({HOUR} * case
            when interval_hours > 0 then interval_hours when hours > 0 then hours else 24
        end))::bigint as good_for
        from (
            select *, round_even((epoch_us(ts) - lag(epoch_us(ts)) over (
                partition by venue, symbol, row_date order by since, sequence
            )) / {HOUR}, 0) as hours
            from "#feed" where settled_rate is not null
        )
        union all by name from ({predictions})
    )
    qualify row_number() over (partition by venue, symbol, row_date, since order by sequence desc nulls last) = 1
"""
_BLANK_ROW = "union all by name select null::varchar as venue"
"""DuckDB 1.4 gives no rows for a left ASOF join whose right side it knows to be empty."""
_CONSTANTS = {
    "DAY": DAY,
    "HOUR": HOUR,
    "MINUTE": MINUTE,
    "TIES": 2**64,
    "PACE_STEPS": timeline.PACE_STEPS,
    "FEWEST_STEPS": timeline.FEWEST_STEPS,
    "LONGEST_INTERVAL": series_ages.LONGEST_INTERVAL,
    "ZONED_TS": ZONED_TS,
    "BLANK_ROW": _BLANK_ROW,
}
_FAULTS = {
    "books": "select venue, symbol, date, epoch_us(start_at) as since, epoch_us(end_at) as until from main.gaps",
    "trades": "select venue, symbol, date, epoch_us(start_at) as since, epoch_us(end_at) - 1 as until "
    f"from main.trade_gaps where cause in ({', '.join(map(literal, trade_gaps.FAULTS))})",
}


def join_macro(reader: FeatureReader, view: Definition, table: Table, rows: str) -> str:
    """The query behind `features.<view>(requests)`. `rows` has the days that are served, and no trap for others."""
    plan = reader.plan
    paced_by = plan.paced_by(view) if view.max_age is None else None
    feed, known = paced_by or "books", [Instrument(*each) for each in reader.seen]
    names = [name for name in table.schema.names if name not in STAMPS]
    return _JOIN.format(
        **_CONSTANTS,
        max_age=timeline.default_max_age(view.cadence or 0) if view.max_age is None else view.max_age,
        is_paced=bool(paced_by),
        rows=rows,
        feed=qualified(feed if is_series(feed) else f"main.{feed}"),
        feed_columns=", ".join(
            ("sequence", *series_ages.FUNDING_COLUMNS) if feed == FUNDING.name else ["available_at"]
        ),
        days_before=series_ages.days_before(feed) if _is_state(feed) else 1,
        pace=_pace(feed),
        faults=" union all ".join(_faults(plan, view, known)),
        known=_runs(Day(*each, date.min) for each in known),
        held_back=_runs(reader.withheld(view)),
        refused=_runs(_refused(plan, view)),
        problem=literal(f"{view} for %s %s %s is stale or not built. Run `depthstore build`."),
        packed=", ".join(f"{identifier(name)} := {identifier(name)}" for name in names),
        values=", ".join(_value(name, view.per_second) for name in names),
        age=identifier(f"{view.name}__age"),
    )


def _is_state(feed: str) -> bool:
    return is_series(feed) and feed not in EVENTS


def _pace(feed: str) -> str:
    """How long each row of "#feed" stays good: `Feeds.max_ages`."""
    if not _is_state(feed):
        return _PACE.format(**_CONSTANTS)
    paced = partial(
        _SERIES_PACE.format,
        **_CONSTANTS,
        within=2 * HOUR if feed in (FUNDING.name, QUOTES.name) else 26 * HOUR,
        least=MINUTE if feed in (FUNDING.name, OPEN_INTEREST.name) else timeline.SHORTEST_MAX_AGE,
    )
    if feed != FUNDING.name:
        return paced(is_counted=True)
    predictions = paced(is_counted="predicted_rate is not null or settled_rate is null")
    return _FUNDING_PACE.format(**_CONSTANTS, predictions=predictions)


def _value(name: str, rates: Mapping[str, float]) -> str:
    advance = f" + j.age / {SECOND} * {rates[name]!r}::double" if name in rates else ""
    return f'case when j.is_good then "#values".{identifier(name)}{advance} end as {identifier(name)}'


def _faults(plan: ViewPlan, view: Definition, instruments: list[Instrument]) -> Iterator[str]:
    """The losses in each feed that it reads, under the name of the instrument whose rows they withhold."""
    feeds = [(own, feed) for own in instruments for feed in sorted(plan.feeds_of(view, own))]
    tables = dict(_FAULTS)
    if any(feed.table == LIQUIDATIONS.name for _, feed in feeds):
        tables[LIQUIDATIONS.name] = _lost_liquidations(plan)
    for table, losses in tables.items():
        yield losses if table in plan.roots(view) else f"from ({losses}) where false"
        if pairs := [
            (*own, *feed.instrument) for own, feed in feeds if feed.table == table and feed.instrument != own
        ]:
            values = ", ".join(f"({', '.join(map(literal, each))})" for each in pairs)
            yield (
                f"select own_venue, own_symbol, date, since, until from ({losses}) "
                f"join (values {values}) as feed(own_venue, own_symbol, venue, symbol) using (venue, symbol)"
            )


def _lost_liquidations(plan: ViewPlan) -> str:
    """No table has these, so they are written out. Only a gap in the books of the same recording proves one."""
    with_gaps = filter(plan.feeds.gap_file, plan.lake.files(LIQUIDATIONS.name))
    rows = [
        f"({literal(day.venue)}, {literal(day.symbol)}, date '{day.date}', {since}, {until})"
        for day in sorted({day.shifted(by) for day in with_gaps for by in (-1, 0, 1)})
        for since, until in plan.feeds.faults(LIQUIDATIONS.name, day)
    ]
    nothing = "(null::varchar, null::varchar, null::date, null::bigint, null::bigint)"
    return f"from (values {', '.join(rows) or nothing}) as loss(venue, symbol, date, since, until)"


def _refused(plan: ViewPlan, view: Definition) -> Iterator[Day]:
    """The days for which `get_features` raises, and those whose lost trades are not on record yet."""
    unrecorded = plan.lake.cached(_unrecorded_days, "trades", "gaps", trade_gaps.TRADE_GAPS.name)
    for day in plan.candidates(view):
        with suppress(DepthstoreError):
            feeds = plan.feeds_of(view, instrument_of(day)) if plan.served(view, day) else ()
            if not unrecorded or unrecorded.isdisjoint(
                feed.on(day) for feed in feeds if feed.table == "trades"
            ):
                continue
        yield day


def _unrecorded_days(lake: Lake) -> set[Day]:
    feeds, name = Feeds.of(lake), trade_gaps.TRADE_GAPS.name
    recorded = {day: stored.fingerprint for day, stored in lake.files(name).items()}
    return {
        day for day in lake.files("trades") if recorded.get(day) != feeds.fingerprint("trades", day, False)
    }


def _runs(days: Iterable[Day]) -> str:
    """A table of each instrument's unbroken runs of these days."""
    numbered = enumerate(sorted(days))
    runs = [
        [day for _, day in run]
        for _, run in groupby(numbered, lambda each: (each[1][:2], each[1].date.toordinal() - each[0]))
    ]
    rows = [
        f"({literal(run[0].venue)}, {literal(run[0].symbol)}, date '{run[0].date}', date '{run[-1].date}')"
        for run in runs
    ]
    nothing = "(null::varchar, null::varchar, null::date, null::date)"
    return f"(values {', '.join(rows) or nothing}) as run(venue, symbol, first_day, last_day)"
