"""The rules of time, from vendor files through `ingest`, `build` and the public reads. The audit judges none."""

import gzip
import json
from datetime import UTC, datetime, timedelta
from itertools import count

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal, assert_series_equal

from depthstore import FeatureStore
from depthstore.feature_store.registry.declared import built_in_views
from depthstore.ingest.pipeline import ingest
from depthstore.lake import Lake
from depthstore.orchestration.build import build
from depthstore.times import HOUR, MINUTE, SECOND, from_micros, to_micros
from tests import streams
from tests.quality.days import with_settings

# These need a second market or a series, and have tests of their own.
LEFT_OUT = ("basis", "funding", "open_interest", "liquidation_flow")
VIEWS = [view.definition for view in built_in_views().values() if view.definition.name not in LEFT_OUT]
FEATURES = [view.name for view in VIEWS if not view.is_label]
BY_MINUTE = [view.name for view in VIEWS if not (view.is_label or view.sub_minute)]
MIDNIGHT = to_micros(datetime(2025, 2, 1, tzinfo=UTC))
SYMBOL = "ABCUSDT"
STREAMS_ONLY = [view.name for view in VIEWS if view.streams_only]
NEED_HOURS = ("ewm", "zscore")
INCLUDE = "[features]\ninclude = ['level_flow']\n"


def built(folder, paths, views, settings="", **options):
    lake = with_settings(Lake.create(folder / "lake"), f"[build]\nworkers = 1\n{INCLUDE}{settings}")
    assert not ingest(lake, paths, **options).failed
    problems = build(lake, select=views).problems
    assert not problems, problems[0][-900:]
    return FeatureStore(lake.address)


def requests(venue, symbol, times):
    return pl.DataFrame(
        {"venue": venue, "symbol": symbol, "ts": pl.Series(times).cast(pl.Datetime("us", "UTC"))}
    )


def snapshots(path, times, mids, symbol=SYMBOL):
    """Sizes depend on the time alone."""
    columns = {"timestamp": times, "symbol": symbol}
    for k in range(1, 21):
        for side, sign in (("bid", -1), ("ask", 1)):
            columns[f"{side}_price_{k}"] = np.round(mids + sign * k / 100, 2)
            columns[f"{side}_size_{k}"] = 1.0 + (times // 1000 * (k + sign + 7)) % 997
    pl.DataFrame(columns).write_parquet(path)
    return path


def trades(path, times, prices, buys, ids, symbol=SYMBOL):
    columns = {"timestamp": times, "symbol": symbol, "side": np.where(buys, "buy", "sell"), "price": prices}
    columns |= {"size": 1.0 + times // 1000 % 89} | ({"id": np.arange(len(times)) + 500} if ids else {})
    pl.DataFrame(columns).write_parquet(path)
    return path


def arrivals(rng, start, end, step):
    """Off the grid, in bursts, and with silences."""
    steps = rng.exponential(step, (end - start) // step) * rng.choice(
        [0.1, 1, 1, 1, 8], (end - start) // step, p=[0.2, 0.3, 0.3, 0.198, 0.002]
    )
    times = start + np.cumsum(steps // 1000 * 1000 + 1000).astype(np.int64)
    return times[times < end]


@pytest.mark.parametrize(
    ("feed", "now"),
    [
        ("stream", MIDNIGHT - 20 * SECOND),
        ("snapshots", MIDNIGHT - 20 * SECOND),
        ("minutes", MIDNIGHT + 5 * HOUR),
    ],
)
def test_files_with_the_same_past_give_the_same_rows(feed, now, tmp_path):
    step, length = (MINUTE, 8 * HOUR) if feed == "minutes" else (400_000, 70 * MINUTE)
    past = np.random.default_rng(1)
    # The past ends in a silence, during which only the future can differ.
    quiet_from = now - 8 * step * (1 if feed == "minutes" else 5)
    before = [arrivals(past, now - length, quiet_from, each) for each in (step, step // 2)]
    # How long the market stays silent, and how much slower it then is. One future has nothing at all.
    futures = {"SOON": (1, 0.2), "LATE": (30 * MINUTE, 1), "SLOW": (3 * MINUTE, 30)} | (
        {} if feed == "stream" else {"NONE": (2 * HOUR, 1)}
    )
    paths = []
    for number, (name, (wait, slower)) in enumerate(futures.items()):
        rng, symbol = np.random.default_rng(number), f"{name}USDT"
        after = [
            arrivals(rng, now + wait, now + HOUR, int(each * slower)) if wait < HOUR else []
            for each in (step, step // 2)
        ]
        book_times, trade_times = (
            np.append(*each).astype(np.int64) for each in zip(before, after, strict=True)
        )
        mids, prices = (
            1000 + np.round(np.sin(times / 7e8) * 9 + times // 1000 % 7 / 50, 2)
            for times in (book_times, trade_times)
        )
        paths.append(
            trades(
                tmp_path / f"{name}-trades.parquet",
                trade_times,
                prices,
                trade_times % 3000 == 0,
                feed == "stream",
                symbol,
            )
        )
        paths.append(
            stream(tmp_path / f"{name}.jsonl", book_times, mids, symbol)
            if feed == "stream"
            else snapshots(tmp_path / f"{name}.parquet", book_times, mids, symbol)
        )
    (calendar := tmp_path / "calendar.csv").write_text(
        "time,country,name\n2025-01-31T23:30:00Z,US,GDP\n2025-02-01T02:30:00Z,US,PMI\n"
    )
    views = [
        name
        for name in (BY_MINUTE if feed == "minutes" else FEATURES)
        if (feed == "stream" or name not in STREAMS_ONLY) and name not in NEED_HOURS
    ]
    store = built(tmp_path, [*paths, calendar], views, "[calendar]\nscheduled = ['*']", venue="binance-spot")
    times = np.concatenate([past.integers(now - length, now, 2_000), np.arange(quiet_from, now, step // 2)])
    first, *others = (f"{name}USDT" for name in futures)
    for view in views:

        def rows(symbol, view=view):
            stored = f"select * exclude (symbol) from features.{view} where symbol = ? and available_at <= ?"
            stored += " order by available_at, sequence"
            read = store.get_features(requests("binance-spot", symbol, times), [view], with_age=True)
            return store.sql(stored, [symbol, from_micros(now)]), read.drop("symbol")

        expected = rows(first)
        assert expected[1][:, 2].count() > 10, view
        for symbol in others:
            for found, same in zip(rows(symbol), expected, strict=True):
                assert_frame_equal(found, same, rel_tol=1e-12, abs_tol=1e-15)


def stream(path, times, mids, symbol):
    """A Binance spot recording, which moves its 20 levels a side with each message."""
    messages, old = [], ({}, {})
    for number, (ms, mid) in enumerate(zip((times // 1000).tolist(), mids.tolist(), strict=True), 10):
        new = [{round(mid + sign * k / 100, 2): 1 + ms * k % 97 for k in range(1, 21)} for sign in (-1, 1)]
        bids, asks = ([*(dict.fromkeys(was, 0) | now).items()] for was, now in zip(old, new, strict=True))
        if not messages:
            messages.append(streams.rest(number - 1, ms - 1, [(1, 1)], [(9999, 1)]))
        messages.append(
            streams.diff(number, number, ms - 5, bids, asks, stream=f"{symbol.lower()}@depth@100ms")
        )
        messages[-1][1]["data"]["s"], old = symbol, new
    return streams.write(path, messages)


@pytest.mark.parametrize(("period", "phase"), [(60, 0), (60, 0.2), (60, 59.9), (7, 3.3), (1, 0.45)])
def test_on_a_random_walk_no_feature_foretells_a_return(period, phase, tmp_path):
    rng, tick = np.random.default_rng(period + int(phase * 10)), period * SECOND // 10
    times = MIDNIGHT + tick * np.arange(40_000)
    walk = 10_000 + np.cumsum(rng.normal(0, 1, len(times)))
    polled = (times[::10] + phase * SECOND + rng.integers(0, 50_000, len(times) // 10)).astype(np.int64)[:-1]
    paths = [
        snapshots(tmp_path / "books.parquet", polled, walk[np.searchsorted(times, polled, "right") - 1]),
        trades(tmp_path / "trades.parquet", times, walk.round(2), np.diff(walk, prepend=0) > 0, ids=False),
    ]
    features = [
        name
        for name in (BY_MINUTE if period == 60 else FEATURES)
        if name not in ("release_clock", *STREAMS_ONLY)
    ]
    labels = {"forward_1m": 60, "forward_5m": 300} | (
        {} if period == 60 else {"forward_1s": 1, "forward_10s": 10}
    )
    store = built(tmp_path, paths, [*features, *labels], venue="bybit-linear")
    for label, seconds in labels.items():
        # Rows so far apart that their labels do not overlap.
        every = timedelta(
            seconds=seconds + 2 * period if seconds < 60 else -(-(seconds + 2 * period) // 60) * 60
        )
        data = store.training_set(features, [f"{label}:return_{label.partition('_')[2]}"], every=every)
        assert (data.frame["label_start_at"] >= data.frame["ts"]).all() and len(data) > 8
        for name in data.feature_names:
            pairs = data.frame.select(x=pl.col(name).cast(pl.Float64), y=data.label_names[0]).drop_nulls()
            if pairs.height > 20 and pairs["x"].std() > 0:
                assert abs(pairs.select(pl.corr("x", "y")).item()) < 4.5 / pairs.height**0.5, (name, label)


def test_books_stamped_with_the_start_of_their_bucket_are_held_back_until_the_mapping_says_so(tmp_path):
    times = MIDNIGHT + 6 * SECOND * np.arange(6_000)
    walk = 10_000 + np.cumsum(np.random.default_rng(0).normal(0, 1, len(times)))
    paths = [
        snapshots(tmp_path / "books.parquet", times[::10], walk[9::10]),
        trades(
            tmp_path / "trades.parquet",
            times + SECOND,
            walk.round(2),
            np.diff(walk, prepend=0) > 0,
            ids=False,
        ),
    ]
    mapping = "[[ingest.mappings]]\nfiles = 'books.parquet'\nbucket = '1m'"
    for name, settings, held in (("bare", "", ["early_stamps"]), ("mapped", mapping, [])):
        store = built(tmp_path / name, paths, ["book_state"], settings, venue="bybit-linear")
        assert store.sql("select check_name from held_back").to_series().to_list() == held
        assert store.sql("from features.book_state").is_empty() == bool(held)


def frames(paths):
    for path in paths:
        with gzip.open(path, "rt") as lines:
            yield from ((line, json.loads(line.partition(" ")[2])) for line in lines)


RECORDINGS = [
    ("usdm_btcusdt", "binance-usdm", "BTCUSDT"),
    ("usdm_ethusdt", "binance-usdm", "ETHUSDT"),
    ("spot_btcusdt", "binance-spot", "BTCUSDT"),
]
OF_RECORDINGS = [name for name in FEATURES if name != "release_clock"]


@pytest.fixture(scope="module", params=RECORDINGS, ids=lambda each: each[0])
def recording(request, real, tmp_path_factory):
    name, venue, symbol = request.param
    paths = sorted(real.glob(f"binance/{name}_*.gz"))
    return (
        paths,
        venue,
        symbol,
        built(tmp_path_factory.mktemp(name), paths, [*OF_RECORDINGS, "forward_1s"], venue=venue),
    )


@pytest.mark.parametrize("lost", ["everything across midnight", "everything", "trades"])
def test_with_a_span_cut_out_a_feature_is_the_same_or_null(recording, lost, tmp_path):
    paths, venue, symbol, whole = recording
    first, last = whole.sql(
        "select epoch_us(min(available_at)), epoch_us(max(available_at)) from trades"
    ).row(0)
    start = last // (24 * HOUR) * 24 * HOUR + (-10 * SECOND if "midnight" in lost else 130 * SECOND)
    for path in paths:
        with (tmp_path / path.stem).open("w") as cut:
            for line, frame in frames([path]):
                inside = start <= int(line.partition(" ")[0]) // 1000 < start + 30 * SECOND
                if not inside or (lost == "trades" and frame["data"].get("e") != "trade"):
                    cut.write(line)
    store = built(tmp_path, [tmp_path / path.stem for path in paths], OF_RECORDINGS, venue=venue)
    asked = requests(venue, symbol, np.arange(first, last, 130_000))
    # These two start anew after a gap.
    views = [name for name in OF_RECORDINGS if name not in ("vpin", "smoothed_mid")]
    expected, found = (each.get_features(asked, views).drop(asked.columns) for each in (whole, store))
    for column in found.drop(pl.selectors.ends_with("covered")):
        known = column.is_not_null()
        assert_series_equal(
            column.filter(known), expected[column.name].filter(known), rel_tol=1e-9, abs_tol=1e-15
        )
    nulls = (
        found["trade_flow_1s__signed_volume"].null_count()
        - expected["trade_flow_1s__signed_volume"].null_count()
    )
    assert 30 <= nulls * 0.13 < 40
    assert store.sql("select count(*) from trade_gaps where cause = 'skipped_ids'").item() >= 1


def test_the_markout_of_following_each_trade_is_no_better_than_book_ticker_gives(recording):
    paths, venue, symbol, store = recording
    # The spot ticker has no time of its own, so it takes the exchange's time of the trade before it.
    quotes, clock = [], 0
    for _, frame in frames(paths):
        data = frame.get("data", {})
        clock = max(clock, data.get("T", data.get("E", 0)) * 1000)
        if "bookTicker" in frame.get("stream", ""):
            quotes.append((clock, (float(data["b"]) + float(data["a"])) / 2))
    at, mid = map(np.array, zip(*quotes, strict=True))
    followed = store.sql(
        "select venue, symbol, available_at as ts, if(side = 'buy', 1, -1) as sign from trades"
    )
    rows = store.training_set(["book_state:mid"], ["forward_1s:return_1s"], requests=followed).frame
    times = rows["ts"].dt.epoch("us").to_numpy()
    now, later = (mid[np.searchsorted(at, times + ahead, "right") - 1] for ahead in (0, SECOND))
    ours, truth = ((rows["sign"] * returns).mean() * 1e4 for returns in (rows["return_1s"], later / now - 1))
    print(f"{venue} {symbol}: {ours:.4f} bp, and bookTicker {truth:.4f} bp")
    assert rows.height > 0.9 * followed.height and ours < truth + 0.02


def test_a_quiet_book_is_its_own_base(tmp_path):
    ms = [*range(0, 3_000, 100), *range(9_000, 12_000, 100)]
    ids = count(1)
    messages = [
        streams.bybit(
            "delta" if each else "snapshot",
            next(ids) + 5,
            streams.NOON + each,
            [(99 + each / 1e5, 1)],
            [(101, 1)],
            streams.NOON + each,
        )
        for each in ms
    ]
    store = built(
        tmp_path,
        [streams.write(tmp_path / "quiet.jsonl", messages)],
        ["book_state", "forward_1s"],
        venue="bybit-linear",
    )
    asked = requests("bybit-linear", SYMBOL, [(streams.NOON + each) * 1000 for each in (1_050, 4_000, 8_950)])
    rows = store.training_set(["book_state:mid"], ["forward_1s:return_1s"], requests=asked).frame
    assert (rows["label_start_at"].dt.epoch("ms") - streams.NOON).to_list() == [1_100, 4_000, 9_000]
    assert rows["return_1s"].to_list() == pytest.approx([0.005 / 100.0055, 0, 0.005 / 100.045])
