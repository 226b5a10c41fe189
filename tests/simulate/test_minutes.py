import csv
import gzip
import io
import zipfile
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from depthstore import simulate
from depthstore.cli import make_app
from depthstore.cli.commands.simulate import VendorFormat
from depthstore.simulate import MinuteMarket

BTC, ETH = "SYNTHETICBTC", "SYNTHETICETH"


def blocks(symbol=BTC, **effects):
    """Five-minute means of what the liquidity study looks at."""
    days = list(MinuteMarket(days=20, **effects).true_days(symbol))
    bids, asks = (pl.sum_horizontal(pl.col(f"^{side}_size_.*$")) for side in ("bid", "ask"))
    block = (pl.col("ts") // 300_000_000).alias("block")
    books = pl.concat(day.books for day in days).select(
        block,
        spread=pl.col("ask_price_1") / pl.col("bid_price_1") - 1,
        depth=bids + asks,
        imbalance=(bids - asks) / (bids + asks),
    )
    signed = pl.when("buys").then("size").otherwise(-pl.col("size"))
    flow = pl.concat(day.trades for day in days).group_by(block).agg(flow=signed.sum())
    return books.group_by("block").mean().join(flow, on="block").sort("block")


def leads(earlier, later):
    return np.corrcoef(earlier[:-1], later[1:])[0, 1]


def test_with_nothing_planted_nothing_is_predictable():
    frame = blocks()
    for earlier in ("spread", "depth", "imbalance", "flow"):
        for later in ("spread", "depth", "imbalance"):
            assert abs(leads(frame[earlier], frame[later])) < 0.045


def test_persistence_carries_each_descriptor_forward():
    frame = blocks(persistence=0.9)
    assert all(leads(frame[name], frame[name]) > 0.5 for name in ("spread", "depth", "imbalance"))


def test_the_nonlinear_effect_has_no_linear_trace():
    frame = blocks(nonlinear_effect=0.6)
    size = frame["imbalance"].abs()
    assert abs(leads(frame["imbalance"], frame["spread"])) < 0.045
    assert leads(size.is_between(size.quantile(0.25), size.quantile(0.75)), frame["spread"]) > 0.5


def test_flow_moves_only_the_chosen_symbol():
    planted, other = (blocks(symbol, flow_effects={ETH: 0.6}) for symbol in (ETH, BTC))
    assert leads(planted["flow"], planted["spread"]) < -0.5
    assert abs(leads(other["flow"], other["spread"])) < 0.045


def test_a_later_seed_changes_no_earlier_month():
    market = MinuteMarket(start=date(2024, 1, 30), days=4, persistence=0.9, price_drift=0.1)
    pairs = zip(
        market.true_days(BTC), replace(market, month_seeds={"2024-02": 5}).true_days(BTC), strict=True
    )
    same = [(a.books.equals(b.books), a.trades.equals(b.trades)) for a, b in pairs]
    assert same == [(True, True)] * 2 + [(False, False)] * 2


def test_files_hold_the_true_books_and_trades(tmp_path):
    market = MinuteMarket(symbols=(BTC,), days=1)
    (day,) = market.true_days(BTC)
    (path,) = simulate.write_crypto_lake_books(market, tmp_path)
    assert path.parent == tmp_path / f"book_1m/exchange=BINANCE_FUTURES/symbol={BTC}-PERP/dt=2024-01-01"
    books = pq.ParquetFile(path).read().to_pydict()
    assert books["ask_19_size"] == day.books["ask_size_20"].to_list()
    ladder = [books[f"bid_{k}_price"] for k in range(19, -1, -1)] + [
        books[f"ask_{k}_price"] for k in range(20)
    ]
    assert (np.diff(ladder, axis=0) > 0).all()

    (path,) = simulate.write_minute_tardis(market, tmp_path)
    rows = list(csv.DictReader(io.StringIO(gzip.decompress(path.read_bytes()).decode())))
    assert [float(row["bids[19].price"]) for row in rows] == day.books["bid_price_20"].to_list()
    assert {row["bids[20].price"] for row in rows} == {""}

    (path,) = simulate.write_crypto_lake_trades(market, tmp_path)
    assert pq.ParquetFile(path).read()["quantity"].to_pylist() == day.trades["size"].to_list()
    (path,) = simulate.write_minute_agg_trades(market, tmp_path)
    rows = csv.DictReader(io.StringIO(zipfile.Path(path, f"{path.stem}.csv").read_text()))
    assert [(row["is_buyer_maker"] == "false", float(row["price"])) for row in rows] == day.trades[
        "buys", "price"
    ].rows()


def test_the_calendar_has_the_chosen_number_of_releases_and_only_grows(tmp_path):
    market = MinuteMarket(months=2, releases_a_month=238)
    (path,) = simulate.write_calendar(market, tmp_path)
    rows = list(csv.DictReader(io.StringIO(path.read_text())))
    assert [row["time"][:7] for row in rows] == ["2024-01"] * 238 + ["2024-02"] * 238
    assert all(row["name"].startswith("Synthetic ") for row in rows)
    assert len({row["country"] for row in rows}) == 6
    assert simulate.true_releases(replace(market, months=3))[:476].equals(simulate.true_releases(market))


@pytest.mark.parametrize("kind", VendorFormat)
def test_the_command_writes_and_lists_each_format(kind, tmp_path):
    length = "1d" if kind.startswith(("minute", "calendar")) else "5s"
    result = CliRunner().invoke(make_app(), ["simulate", str(tmp_path), "--format", kind, "--length", length])
    assert result.exit_code == 0, result.exception
    (written,) = (path for path in tmp_path.rglob("*") if path.is_file())
    assert result.stdout.split() == [str(written)]
    assert "synthetic" in str(written.relative_to(tmp_path)).lower()


def polled(**options):
    days = list(MinuteMarket(days=3, trades_a_minute=60, **options).true_days(BTC))
    mid = ((pl.col("bid_price_1") + pl.col("ask_price_1")) / 2).log()
    books = pl.concat(day.books for day in days).select("ts", mid=mid)
    return books, pl.concat(day.trades for day in days).select("ts", price=pl.col("price").log())


def test_books_are_taken_at_the_phase_and_within_the_jitter():
    delays = polled(phase="200ms", jitter="2s")[0]["ts"] % 60_000_000
    assert 200_000 <= delays.min() < 250_000 and 2_150_000 < delays.max() <= 2_200_000


@pytest.mark.parametrize("phase", ["200ms", "30s", "59s"])
def test_a_book_shows_the_price_that_trades_have_reached_and_no_more(phase):
    books, trades = polled(phase=phase, jitter="500ms", price_drift=0.1)
    rows = books.join_asof(trades, on="ts").drop_nulls()
    moves, traded = rows["mid"].diff()[1:], rows["price"].diff()[1:]
    assert np.corrcoef(moves, traded)[0, 1] > 0.97
    assert abs(leads(traded, moves)) < 0.05 and abs(leads(moves, moves)) < 0.05


def test_the_command_takes_a_phase_and_refuses_one_beyond_the_minute(tmp_path):
    command = ["simulate", str(tmp_path), "--format", "minute-books", "--length", "1d", "--phase", "59s"]
    path = CliRunner().invoke(make_app(), command).stdout.strip()
    assert set(pq.ParquetFile(path).read()["origin_time"].to_numpy().astype("int64") % 60_000_000_000) == {
        59e9
    }
    assert "less than 1m" in str(CliRunner().invoke(make_app(), [*command, "--jitter", "1s"]).exception)
