from datetime import date
from enum import StrEnum
from typing import Annotated

import typer

from depthstore.cli.bar import progress_bar
from depthstore.cli.options import DEFAULT_LAKE, LakeOption
from depthstore.cli.output import fail_for, progress
from depthstore.errors import DepthstoreError
from depthstore.times import Month


class FileKind(StrEnum):
    BOOKS = "books"
    TRADES = "trades"


def fetch(
    venue: Annotated[
        str, typer.Argument(help="Such as bybit-linear, bybit-spot, binance-usdm, binance-spot or okx-swap.")
    ],
    symbol: Annotated[str, typer.Argument(help="The exchange's own, such as BTCUSDT.")],
    first: Annotated[str, typer.Option("--from", metavar="DATE", help="The first UTC day, or month.")],
    last: Annotated[str, typer.Option("--to", metavar="DATE", help="The last UTC day, or month.")],
    only: Annotated[FileKind | None, typer.Option(help="Leave out the other kind of file.")] = None,
    raw: Annotated[
        bool, typer.Option("--raw", help="Binance's single trades, in place of aggTrades.")
    ] = False,
    lake: LakeOption = DEFAULT_LAKE,
) -> None:
    """Download a market's free public archives, and ingest them."""
    from depthstore.ingest import pipeline
    from depthstore.ingest.fetch import days_between, download_archives
    from depthstore.ingest.fetch.archives import ArchivedMarket
    from depthstore.lake import Lake
    from depthstore.lake.catalog import write_catalog

    market, days = (
        ArchivedMarket.named(venue, symbol),
        days_between(_span(first, "--from")[0], _span(last, "--to")[1]),
    )
    opened = Lake.create(lake)
    with progress_bar() as bar:
        fetched = download_archives(opened, market, days, only and only.value, raw, bar)
    print(
        f"{days[0]} to {days[-1]}: {len(fetched.downloaded)} files downloaded, {len(fetched.present)} already "
        f"here, {len(fetched.missing)} missing."
    )
    for name in fetched.missing:
        print(f"missing: {name}")
    problems: list[Exception | str] = [*fetched.failed]
    if paths := sorted(fetched.downloaded + fetched.present):
        with progress_bar() as bar:
            outcome = pipeline.ingest(opened, paths, bar, venue=market.venue)
        write_catalog(opened)
        print(f"Ingested {len(outcome.read)} files; {outcome.unchanged} were already in the lake.")
        for notice in pipeline.notices(opened, outcome.read):
            progress(f"warning: {notice}")
        problems += outcome.failed
    elif not problems:
        problems.append(
            f"No file was found for {market.venue} {market.symbol}. Check the symbol and the dates."
        )
    fail_for(problems)


def _span(text: str, option: str) -> tuple[date, date]:
    """The first and last day of a day or month."""
    try:
        if text.count("-") == 1:
            month = Month.parse(text)
            return month.first, month.last
        return date.fromisoformat(text), date.fromisoformat(text)
    except ValueError:
        raise DepthstoreError(
            f"{option} must be a day or month, such as 2025-01-30 or 2025-01; got {text!r}."
        ) from None
