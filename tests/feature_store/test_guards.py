"""Ordinary mistakes in a user's view are refused with their cause, and lost data is null in it too."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from depthstore import FeatureStore
from depthstore.cli import make_app
from depthstore.orchestration.build import build
from depthstore.times import MINUTE, SECOND, midnight
from tests import streams
from tests.feature_store.lakes import DATES, declare, minute_file, one_line_view, take
from tests.features.test_time_rules import snapshots


def problems(lake, source, settings=""):
    return "\n".join(
        build(declare(lake, source, f"{settings}\n[build]\nworkers = 1"), select=["mine"]).problems
    )


def label(rolling, horizon="5m"):
    return f"""
        @label_view(version=1, inputs=["books"], horizon="{horizon}", lookback="15m", cadence="1m")
        def mine(books):
            return books.rolling("ts", {rolling}).agg(x=MID.max() - MID.min())
    """


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (label('period="5m"'), 'it looks back, not ahead.*offset="0s"'),
        (label('period="10m", offset="0s"'), "it reads past its horizon.*Declare the horizon"),
        (one_line_view("MID.ewm_mean(half_life=5)", lookback="10m"), 'too short: lookback="(1|2)h" would do'),
        (
            one_line_view("MID + pl.read_csv(__file__ + '.csv').item()"),
            r"reads data by itself \(.*views.py, line",
        ),
        (one_line_view("MID + len(open(__file__).read())"), "reads data by itself"),
        (
            one_line_view(
                "MID + __import__('depthstore').FeatureStore(__file__[:-9]).sql('select 1').item()"
            ),
            "reads data by itself.*declared inputs",
        ),
        (
            "KEPT = pl.DataFrame({'at': [1]}).cast(pl.Datetime)\n" + one_line_view("MID + KEPT.height"),
            "reads the table `KEPT` of its module",
        ),
    ],
)
def test_a_mistake_is_refused_with_its_cause_and_fix(built, source, message):
    Path(built.address, "views.py.csv").write_text("x\n1\n")
    assert (
        pl.Series([problems(built, source)])
        .str.contains(f"mine@1 failed the leakage audit.*{message}")
        .item()
    )


@pytest.fixture
def seconds(lake, tmp_path):
    """A day of books a second apart, which is audited in stretches."""
    times = midnight(DATES[0]) + 300_000 + SECOND * np.arange(86_400)
    return take(lake, snapshots(tmp_path / "seconds.parquet", times, 1000 + np.sin(times / 1e7)))


@pytest.mark.parametrize("offset", [0, 4_321], ids=["at funding times", "at odd times"])
def test_a_backward_fill_that_fires_rarely_is_caught(seconds, offset):
    rare = f"(pl.col('ts').dt.epoch('s') - {offset}) % 28_800 < 10"
    # On real days only, so that the probe cannot catch it first.
    filled = f"pl.when(({rare}) & (pl.col('source_id') != 'probe')).then(None).otherwise('bid_size_1').backward_fill()"
    assert "it sees the future" in problems(seconds, one_line_view(filled, lookback="0s"))


def test_an_edit_for_one_symbol_is_refused_and_shows_in_status(own):
    own = take(own, minute_file(own, DATES[0], symbol="AAAUSDT"))
    source = "@feature_view(version=1, inputs=['books'])\ndef mine(books, span):\n"
    source += "    return books.select('ts', 'available_at', x=MID{})"
    assert not problems(own, source.format(""))
    edited = source.format(" / (10 if span.symbol == 'AAAUSDT' else 1)")
    declare(own, edited)
    assert "without a new version" in CliRunner().invoke(make_app(), ["status", "--lake", own.address]).output
    assert "without a new version: on bybit-linear AAAUSDT" in problems(own, edited)


@pytest.fixture
def holed(lake, tmp_path):
    """Minute books from midnight to 10:00, with none from 05:00 to 05:30."""
    times = midnight(DATES[0]) + MINUTE * np.delete(np.arange(600), np.s_[300:330])
    return take(lake, snapshots(tmp_path / "holed.parquet", times, 1000 + np.sin(times / 1e8)))


def null_minutes(lake, table):
    rows = FeatureStore(lake.address).sql(
        f"select hour(ts) * 60 + minute(ts) from {table} where x is null order by 1"
    )
    return rows.to_series().to_list()


@pytest.mark.parametrize(
    ("options", "nulls"),
    [
        ("", [*range(330, 340)]),
        ("handles_gaps=True, ", []),
        ("warm_up='20m', ", [*range(21), *range(330, 350)]),
    ],
)
def test_a_users_window_is_null_where_it_lost_data_or_is_not_warmed_up(holed, options, nulls):
    source = one_line_view("MID.rolling_mean_by('available_at', '10m')", lookback="10m")
    assert not problems(holed, source.replace("lookback", f"{options}lookback"))
    assert null_minutes(holed, "features.mine") == nulls


def test_a_users_label_is_null_across_a_gap_and_past_the_end(holed):
    assert not problems(holed, label('period="5m", offset="0s"'))
    assert null_minutes(holed, "labels.mine") == [0, 1, 297, 298, 299, 330, 597, 598, 599]


def test_a_row_for_each_book_keeps_the_books_sequence(lake, tmp_path):
    messages = streams.random_bybit(0, 60)
    # Messages 10 to 19 leave no book, so that the books' sequence skips.
    del messages[9]
    messages[19]["type"] = "snapshot"
    lake = take(lake, streams.write(tmp_path / "stream.jsonl", messages))
    source = "@feature_view(version=1, inputs={'books': ['bid_levels']})\ndef mine(books):\n"
    source += "    return books.filter(pl.col('bid_levels') != 3)"
    assert not problems(lake, source)
    joined = "from features.mine m left join books b using (sequence) select m.available_at = b.available_at, sequence"
    same, sequence = FeatureStore(lake.address).sql(joined)
    assert same.all() and not same.has_nulls() and sequence.max() > len(sequence)


def test_a_side_that_has_run_out_of_known_levels_is_not_taken_as_thin(lake, tmp_path):
    bids, asks = [(100 - k, 1) for k in range(25)], [(101 + k, 1) for k in range(25)]
    eaten = [(price, 0) for price, _ in bids[:22]]
    messages = [streams.rest(5, streams.NOON, bids, asks), streams.diff(6, 6, streams.NOON + 100, eaten)]
    lake = take(lake, streams.write(tmp_path / "eaten.jsonl", messages), venue="binance-spot")
    assert not build(lake, select=["book_state"]).problems
    rows = FeatureStore(lake.address).sql("select mid, depth_20 from features.book_state order by sequence")
    assert rows.rows() == [(100.5, 40), (89.5, None)]


@pytest.mark.parametrize("accept", [False, True])
def test_unproven_levels_give_null_unless_the_user_accepts_them(lake, tmp_path, accept):
    bids, asks = [(100 - k, 1) for k in range(3)], [(101 + k, 1) for k in range(3)]
    deeper = [(90 - k, 1) for k in range(20)], [(110 + k, 1) for k in range(20)]
    messages = [streams.rest(5, streams.NOON, bids, asks), streams.diff(6, 6, streams.NOON + 100, *deeper)]
    lake = take(lake, streams.write(tmp_path / "partial.jsonl", messages), venue="binance-spot")
    source = one_line_view("pl.sum_horizontal('^bid_size_[1-5]$')", lookback="0s")
    declare(lake, source, f"accept_unproven_levels = {str(accept).lower()}")
    assert not build(lake, select=["mine", "book_state", "book_shape"]).problems
    last = "select mid, x, depth_20, imbalance_5, bid_depth_1, bid_depth_5, bid_slope is not null from features.mine"
    last += " join features.book_state using (sequence) join features.book_shape using (sequence)"
    last += " order by sequence desc"
    expected = (100.5, 5, 40, 0, 1, 5, True) if accept else (100.5, None, None, None, 1, None, False)
    assert FeatureStore(lake.address).sql(last).row(0) == expected
