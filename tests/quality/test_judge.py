import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime

import polars as pl
import pytest

from depthstore.errors import DepthstoreError
from depthstore.ingest.pipeline import forget, ingest
from depthstore.lake import Day, Lake
from depthstore.market.verdicts import Verdicts
from depthstore.orchestration import build_definitions
from depthstore.quality.results import TABLES
from tests.deriving import derive, judge, left_to_do
from tests.quality.days import add, bybit_file, changed, day, minute_books, minute_trades, take, with_settings

NEXT, FEBRUARY = date(2025, 1, 31), date(2025, 2, 1)
BOOKS, TRADES = minute_books(), minute_trades()
LOCKED = {"ask_price_1": pl.col("bid_price_1")}
STILL_BIDS = {name: pl.col(name).first() for name in BOOKS.columns if name.startswith("bid")}
SNAPSHOT_DAYS = {
    "SOUND": BOOKS,
    "ONCE": changed(BOOKS, [7], **LOCKED),
    "SHORT": changed(BOOKS.head(10), [7], **LOCKED),
    "CROSSED": changed(BOOKS, range(100, 244), **LOCKED),
    "DISORDER": changed(BOOKS, [60], bid_price_7=pl.col("bid_price_5")),
    "ZERO": changed(BOOKS, [3], ask_size_10=0.0),
    "FROZEN": changed(BOOKS, range(200, 300), **STILL_BIDS),
    "THIN": changed(
        BOOKS, range(30, 180), **{f"ask_{name}_{k}": None for name in ("price", "size") for k in (9, 10)}
    ),
    "ONESIDED": changed(BOOKS, range(300), **dict.fromkeys(STILL_BIDS)),
    "HOLE": pl.concat([BOOKS[:600], BOOKS[720:]]),
    "EARLY": BOOKS.head(720),
    "DOUBLED": pl.concat([BOOKS, BOOKS]),
    "LATE": BOOKS.with_columns(local_timestamp=pl.col("timestamp") + 8_000_000),
    "FAR": BOOKS,
}
TRADE_DAYS = {
    "SOUND": TRADES,
    "FAR": changed(TRADES, range(72), price=1100.0),
    "FREE": changed(TRADES, [5], price=0.0),
    "TWICE": pl.concat([TRADES, TRADES]),
    "TWICENOID": pl.concat([TRADES, TRADES]).drop("id"),
}
OPENING = (0, "snapshot", 10, {99: 1, 98: 1}, {101: 1, 102: 1})
STREAMS = {
    "BREAK": [OPENING, (1000, "delta", 12, {99: 2}, {}), (91_000, "snapshot", 20, {99: 1}, {101: 1})],
    "UNDELETED": [OPENING, (100, "delta", 11, {101: 2}, {}), (200, "delta", 12, {}, {101: 0})],
    "MISMATCH": [OPENING, (100, "delta", 11, {99: 2}, {}), (100, "snapshot", 11, {99: 3}, {101: 1})],
    "NOBOOK": [(0, "delta", 11, {99: 2}, {})],
    "TAIL": [
        OPENING,
        (86_400_500, "delta", 11, {98: 0}, {102: 0}),
        (86_400_500, "snapshot", 11, {99: 1}, {101: 1}),
    ],
    "BADTAIL": [
        OPENING,
        (86_400_500, "delta", 11, {98: 0}, {102: 0}),
        (86_400_500, "snapshot", 11, {99: 5}, {101: 1}),
    ],
}


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("judged")
    lake = Lake.create(folder / "lake")
    paths = [add(lake, f"books-{symbol}", symbol, frame) for symbol, frame in SNAPSHOT_DAYS.items()]
    paths += [add(lake, f"trades-{symbol}", symbol, frame) for symbol, frame in TRADE_DAYS.items()]
    paths += [add(lake, f"next-{symbol}", symbol, minute_books(NEXT)) for symbol in ("CROSSED", "SOUND")]
    take(
        lake, *paths, *(bybit_file(folder / f"{name}.jsonl", name, *lines) for name, lines in STREAMS.items())
    )
    assert judge(lake) == verdicts(lake).days()
    return lake.latest()


def verdicts(lake):
    return Verdicts.of(lake.latest())


def failed(lake, which):
    rows = lake.latest().scan("quality_results", [which]).filter(~pl.col("passed")).collect()
    return {f"{row['table_name']}.{row['check_name']}": row["observed"] for row in rows.to_dicts()}


def test_only_corrupt_days_are_held_back(judged):
    assert Verdicts.of(judged).held_back() == {
        day("BADTAIL"): ("replay_mismatch",),
        day("CROSSED"): ("crossed_share",),
        day("DISORDER"): ("level_order",),
        day("FREE"): ("positive_trades",),
        day("FROZEN"): ("frozen_side",),
        day("MISMATCH"): ("replay_mismatch",),
        day("ZERO"): ("positive_levels",),
    }


@pytest.mark.parametrize(
    ("symbol", "expected"),
    [
        ("SOUND", {}),
        ("ONCE", {"books.crossed_books": 1}),
        ("CROSSED", {"books.crossed_books": 144, "books.crossed_share": 0.1}),
        ("DISORDER", {"books.level_order": 1 / 1440}),
        ("FROZEN", {"books.frozen_side": 99, "books.still_side": 99 * 60}),
        ("THIN", {"books.levels_10": 1290 / 1440, "books.levels_full": 1290 / 1440}),
        ("HOLE", {"books.coverage": 1320 / 1440, "books.longest_gap": 7200}),
        ("EARLY", {"books.coverage": 0.5}),
        ("DOUBLED", {"books.duplicates": 0.5}),
        ("LATE", {"books.clock_skew": 8.001}),
        ("FAR", {"trades.far_trades": 0.05}),
        ("TWICE", {"trades.duplicates": 0.5}),
        ("TWICENOID", {"trades.identical_trades": 0.5}),
    ],
)
def test_each_fault_fails_its_own_checks(judged, symbol, expected):
    assert failed(judged, day(symbol)) == pytest.approx(expected)


def test_streams_report_their_gaps(judged):
    assert failed(judged, day("BREAK")).items() >= {"books.gaps": 1, "books.longest_gap": 91}.items()
    assert failed(judged, day("UNDELETED"))["books.crossed_books"] == 1


def test_a_day_with_no_rows_fails(judged):
    assert failed(judged, day("NOBOOK"))["books.not_empty"] == 0


def test_a_failure_names_its_first_row(judged):
    row = (
        judged.scan("quality_results", [day("DISORDER")])
        .filter(check_name="level_order")
        .collect()
        .row(0, named=True)
    )
    assert row["first_at"] == datetime(2025, 1, 30, 1, 0, 0, 1000, tzinfo=UTC)
    assert "first at 2025-01-30T01:00:00.001000Z" in row["detail"]


def test_completeness_by_hour(judged):
    hours = judged.scan("level_completeness", [day("THIN")]).collect()
    assert hours["hour"].to_list() == list(range(24))
    assert hours["books"].to_list() == [60] * 24
    assert hours["levels_10"].to_list() == hours["levels_full"].to_list() == [0.5, 0, 0] + [1] * 21
    assert (hours["levels_5"].min(), hours["levels_20"].max()) == (1, 0)


def test_accepting_a_day_judges_that_day_alone(judged, tmp_path):
    copy = Lake(shutil.copytree(judged.address, tmp_path / "lake"))
    before = datetime.now(UTC)
    lake = with_settings(copy, '[quality]\naccept = ["Bybit-linear  zero 2025-01-30"]')
    assert verdicts(lake).unjudged() == judge(lake) == [day("ZERO")]
    assert not verdicts(lake).is_held_back(day("ZERO"))
    assert verdicts(lake).is_held_back(day("CROSSED"))
    assert "books.positive_levels" in failed(lake, day("ZERO"))
    past = Verdicts.of(Lake(lake.address, as_of=before))
    assert past.is_held_back(day("ZERO"))
    assert not past.unjudged()


def test_verdicts_follow_thresholds_corrections_and_removals(lake):
    path = add(lake, "books", "A", SNAPSHOT_DAYS["CROSSED"])
    take(lake, path)
    lake = with_settings(lake, "[quality]\nmax_crossed_share = 0.2")
    judge(lake)
    assert not verdicts(lake).held_back()
    lake = with_settings(lake, "")
    judge(lake)
    assert list(verdicts(lake).held_back()) == [day("A")]
    take(lake, add(lake, "books", "A", BOOKS))
    assert verdicts(lake).unjudged() == judge(lake) == [day("A")]
    assert not verdicts(lake).held_back()
    assert judge(lake) == []
    forget(lake, [path])
    judge(lake)
    assert not any(lake.latest().files(table.name) for table in TABLES)


@pytest.mark.parametrize("text", ['accept = ["BTCUSDT 2025-01-30"]', "min_coverage = 95", "coverage = 0.9"])
def test_a_bad_setting_is_named(lake, text):
    with pytest.raises(DepthstoreError, match=f"quality.{text.split()[0]}"):
        judge(with_settings(lake, f"[quality]\n{text}"))


def test_overlapping_writers_lose_nothing(lake):
    days = [day("A", on) for on in (date(2025, 1, 30), NEXT, FEBRUARY)]
    take(lake, *(add(lake, str(each.date), "A", minute_books(each.date, rows=5)) for each in days))
    with ThreadPoolExecutor() as pool:
        list(
            pool.map(
                lambda some: derive(Lake(lake.address), "quality", among=some.__contains__),
                [days[:2], days[1:]],
            )
        )
    assert not left_to_do(lake, "quality")
    assert lake.latest().scan("quality_results").filter(check_name="not_empty").collect().height == 3


def test_suites_are_asset_checks_that_name_offending_days(judged):
    import dagster as dg

    job = build_definitions(judged.address).resolve_job_def("build")
    job = job.get_subset(asset_selection={dg.AssetKey(each.name) for each in TABLES})
    instance = dg.DagsterInstance.ephemeral()
    instance.add_dynamic_partitions(job.partitions_def.name, ["2025-01"])
    result = job.execute_in_process(partition_key="2025-01", instance=instance)
    checks = {each.check_name: each for each in result.get_asset_check_evaluations()}
    assert result.success
    assert {each.partition for each in checks.values()} == {"2025-01"}
    assert checks["level_completeness"].severity == dg.AssetCheckSeverity.WARN
    structure = checks["trade_structure"]
    assert (structure.passed, structure.severity) == (False, dg.AssetCheckSeverity.ERROR)
    first = structure.metadata["problem 1"].text
    assert first.startswith("bybit-linear FREE 2025-01-30 is held back by positive_trades")
    assert "trades-FREE.parquet" in first


def test_of_the_real_files_only_diffs_saved_as_snapshots_are_held_back(lake, real):
    for pattern, options in {
        "binance/usdm_btc*": {"venue": "binance-usdm"},
        "binance/spot*": {"venue": "binance-spot"},
        "bybit-linear/*": {"venue": "bybit-linear"},
        "bybit-spot/*": {"venue": "bybit-spot"},
        "tardis/*": {},
        "*/*.parquet": {"venue": "binance-usdm", "symbol": "BTCUSDT"},
        "snapshots/diffs*": {"venue": "binance-usdm", "symbol": "BTCUSDT"},
        "snapshots/long_form*": {"venue": "binance-spot", "symbol": "BTCUSDT"},
        "trades/BTCUSDT*": {"venue": "binance-spot"},
        "trades/bybit*": {"venue": "bybit-inverse"},
    }.items():
        assert not ingest(lake, sorted(real.glob(pattern)), **options).failed
    judge(lake)
    # The long-form file is of the same logger: each of its books has zero sizes, and 26 of 120 are crossed.
    assert verdicts(lake).held_back() == {
        Day("binance-spot", "BTCUSDT", date(2025, 8, 11)): ("positive_levels", "crossed_share"),
        Day("binance-usdm", "BTCUSDT", date(2025, 8, 12)): ("level_order", "positive_levels"),
    }
