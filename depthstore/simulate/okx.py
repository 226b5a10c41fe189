"""The tick market as OKX's daily archives of books and trades, for a perpetual swap."""

import tarfile
from pathlib import Path

import polars as pl

from depthstore.simulate.files import Pieces, created, write_days
from depthstore.simulate.ticks import TickMarket, TickRun
from depthstore.times import DAY, HOUR, MILLISECOND, day_of, instant, to_micros


def okx_symbol(market: TickMarket) -> str:
    return f"{market.symbol}-USDT-SWAP"


def write_okx(market: TickMarket, folder: Path, speed: int = 1) -> list[Path]:
    """One archive a day. At a `speed` of 10, ten days of the market pass in one, with OKX's own 10 ms steps."""
    name = f"{okx_symbol(market)}-L2orderbook-{market.depth}lv"
    archives = []
    for plain in write_days(_books(market, speed), lambda day: folder / f"{name}-{day}.data", header=False):
        archives.append(plain.with_suffix(".tar.gz"))
        member = tarfile.TarInfo(plain.name)
        member.size = plain.stat().st_size
        with (
            created(archives[-1]) as file,
            tarfile.open(fileobj=file, mode="w") as tar,
            plain.open("rb") as text,
        ):
            tar.addfile(member, text)
        plain.unlink()
    return archives


def write_okx_trades(market: TickMarket, folder: Path) -> list[Path]:
    """One file for each day of UTC+8."""
    trades = market.true_trades().select(
        instrument_name=pl.lit(okx_symbol(market)),
        trade_id="trade_id",
        side="side",
        price="price",
        size="size",
        created_time=pl.col("ts") // MILLISECOND,
    )
    days = trades.group_by(
        ((pl.col("created_time") * MILLISECOND + 8 * HOUR) // DAY).alias("day"), maintain_order=True
    )
    pieces = ((day_of(day * DAY), rows) for (day,), rows in days)
    return write_days(pieces, lambda day: folder / f"{okx_symbol(market)}-trades-{day}.zip", header=True)


def _books(market: TickMarket, speed: int) -> Pieces:
    start, day = to_micros(instant(market.start)), None

    def lines(run: TickRun, action: str) -> pl.DataFrame:
        asks, bids = (pl.col(side).str.replace_all('"]', '","1"]', literal=True) for side in "ab")
        time = start + (pl.col("ts") - start) // speed
        opening = pl.lit(f'{{"instId":"{okx_symbol(market)}","action":"{action}","ts":"')
        parts = (
            opening,
            time // MILLISECOND,
            pl.lit('","asks":['),
            asks,
            pl.lit('],"bids":['),
            bids,
            pl.lit("]}"),
        )
        return market.with_json_levels(run, bare_zero=True).select(line=pl.concat_str(parts))

    for run in market.runs():
        today = day_of(start + (run.messages["ts"][0] - start) // speed)
        if today == day:
            yield today, lines(run, "update")
        if run.opens_day:
            day = today
            yield day, lines(run.as_snapshot(), "snapshot")
