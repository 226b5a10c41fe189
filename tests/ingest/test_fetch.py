"""Every test talks to a server on loopback, with all base addresses set to it."""

import gzip
import hashlib
import io
import threading
import zipfile
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from typer.testing import CliRunner

from depthstore import simulate
from depthstore.cli import make_app
from depthstore.lake import Lake
from tests.quality.days import bybit_file

SPOT = "/binance/data/spot/daily/aggTrades/ABCUSDT/ABCUSDT-aggTrades-2025-01-30.zip"
LINEAR = "/trades/trading/ABCUSDT/ABCUSDT2025-01-30.csv.gz"
NOON = 1738238400000
BYBIT_TRADES = gzip.compress(
    b"timestamp,symbol,side,size,price,tickDirection,trdMatchID\n1738238400.1,ABCUSDT,Buy,1,100,PlusTick,a\n"
)


def zipped(text):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("member", text)
    return content.getvalue()


def aggregates(count):
    return zipped("".join(f"{n},100.5,2,{n},{n},{NOON + n},True,True\n" for n in range(count)))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        host, span = self.server, self.headers["Range"]
        host.requests.append((self.path, span))
        fault = host.faults[self.path].pop(0) if host.faults[self.path] else None
        if isinstance(fault, int) or self.path not in host.files:
            return self.send_error(fault or 404)
        body = fault if isinstance(fault, bytes) else host.files[self.path]
        tag = f'"{hashlib.sha256(body).hexdigest()}"'
        start = int(span[6:-1]) if span and host.ranges and self.headers["If-Range"] in (None, tag) else 0
        if start >= len(body):
            return self.send_error(416)
        self.send_response(206 if start else 200)
        self.send_header("ETag", tag)
        self.send_header("Content-Length", len(body) - start)
        if self.path.endswith(".gz"):
            self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        self.wfile.write(body[start : start + 100] if fault == "cut" else body[start:])

    def log_message(self, *arguments):
        pass


class Host(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.faults, self.requests, self.ranges = {}, defaultdict(list), [], True

    def publish(self, path, body):
        self.files[path] = body
        self.files[f"{path}.CHECKSUM"] = f"{hashlib.sha256(body).hexdigest()}  {Path(path).name}\n".encode()

    def ranges_asked(self, path):
        return [span for asked, span in self.requests if asked == path]


@pytest.fixture
def host():
    with Host() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def fetch(host, lake, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    base = f"http://127.0.0.1:{host.server_port}"
    Path(lake.address, "depthstore.toml").write_text(
        f'[fetch]\nbybit_books_url = "{base}/books"\nbybit_trades_url = "{base}/trades/"\n'
        f'binance_url = "{base}/binance"\nokx_url = "{base}/okx"\nretries = 2\nretry_seconds = 0\n'
    )

    def run(venue, *more, symbol="abcusdt", first="2025-01-30", last="2025-01-30"):
        arguments = ["fetch", venue, symbol, "--from", first, "--to", last, "--lake", lake.address, *more]
        return CliRunner().invoke(make_app(), arguments)

    return run


def rows(lake, table="trades"):
    return sum(stored.rows for stored in Lake(lake.address).files(table).values())


@pytest.mark.parametrize("tier", ["", "pro/"])
def test_okx_needs_two_files_of_trades_for_a_utc_day(host, fetch, lake, tmp_path, tier):
    market = simulate.TickMarket(start="2025-01-30T15:59:50Z", length="20s", depth=30)
    (books,) = simulate.write_okx(market, tmp_path)
    name = "SYNTHETICBTC-USDT-SWAP-L2orderbook-400lv-2025-01-30.tar.gz"
    host.files[f"/okx/cdn/okx/match/orderbook/{tier}L2/400lv/daily/20250130/{name}"] = books.read_bytes()
    for day, path in zip((30, 31), simulate.write_okx_trades(market, tmp_path), strict=True):
        host.files[f"/okx/cdn/okex/traderecords/trades/daily/202501{day}/{path.name}"] = path.read_bytes()
    assert "3 files downloaded" in fetch("okx-swap", symbol="SYNTHETICBTC-USDT-SWAP").stdout
    assert (rows(lake, "books"), rows(lake)) == (200, market.true_trades().height)
    assert "reads as one of okx-spot" in str(fetch("okx-swap", symbol="ABC-USDT").exception)


def test_bybit_books_and_trades_are_ingested_and_a_missing_day_is_reported(host, fetch, lake, tmp_path):
    book = bybit_file(tmp_path / "book", "ABCUSDT", (0, "snapshot", 10, {99: 1}, {101: 1})).read_text()
    host.files["/books/orderbook/linear/ABCUSDT/2025-01-30_ABCUSDT_ob500.data.zip"] = zipped(book)
    host.files[LINEAR] = BYBIT_TRADES
    result = fetch("bybit-linear", last="2025-01-31")
    assert result.exit_code == 0
    assert "missing: books 2025-01-31 (HTTP 404)\nmissing: trades 2025-01-31" in result.stdout
    assert (rows(lake, "books"), rows(lake)) == (1, 1)
    host.requests.clear()
    assert "0 files downloaded, 2 already here" in fetch("bybit-linear").stdout
    assert host.requests == []


@pytest.mark.parametrize(
    ("arguments", "path"),
    [
        (["bybit-spot", "--only", "trades"], "/trades/spot/ABCUSDT/ABCUSDT_2025-01-30.csv.gz"),
        (
            ["bybit-spot", "--only", "books"],
            "/books/orderbook/spot/ABCUSDT/2025-01-30_ABCUSDT_ob500.data.zip",
        ),
        (
            ["binance-usdm", "--raw"],
            "/binance/data/futures/um/daily/trades/ABCUSDT/ABCUSDT-trades-2025-01-30.zip",
        ),
    ],
)
def test_addresses_and_finding_nothing(host, fetch, arguments, path):
    assert "No file was found" in str(fetch(*arguments).exception)
    assert host.requests[-1][0] == path


def test_a_broken_connection_resumes_while_it_gets_further(host, fetch, lake):
    host.publish(SPOT, aggregates(500))
    host.faults[SPOT] = [503, "cut", "cut", "cut", 429]
    assert fetch("binance-spot").exit_code == 0
    assert host.ranges_asked(SPOT) == [None, None, "bytes=100-", "bytes=200-", "bytes=300-", "bytes=300-"]
    assert rows(lake) == 500


@pytest.mark.parametrize("meanwhile", ["nothing", "replaced", "no ranges"])
def test_a_later_run_takes_up_a_partial_file(host, fetch, lake, meanwhile):
    host.publish(SPOT, aggregates(500))
    host.faults[SPOT] = ["cut", 500, 500, 500]
    assert "HTTP 500" in str(fetch("binance-spot").exception)
    assert rows(lake) == 0
    host.requests.clear()
    host.ranges = meanwhile != "no ranges"
    if meanwhile == "replaced":
        host.publish(SPOT, aggregates(600))
    assert fetch("binance-spot").exit_code == 0
    assert host.ranges_asked(SPOT) == ["bytes=100-"]
    assert rows(lake) == (600 if meanwhile == "replaced" else 500)
    assert not list(Path(lake.address).rglob("*.part"))


def test_a_file_that_fails_its_checksum_is_not_ingested(host, fetch, lake):
    host.publish(SPOT, aggregates(5))
    host.files[SPOT] = aggregates(4)
    assert "does not match its published SHA-256" in str(fetch("binance-spot").exception)
    assert rows(lake) == 0


def test_a_stale_checksum_costs_one_download_and_holds_up_no_other_day(host, fetch, lake):
    paths = [SPOT.replace("-30", f"-{day}") for day in range(27, 31)]
    for path in paths:
        host.publish(path, aggregates(5))
    host.files |= dict.fromkeys(paths[:3], aggregates(4))
    for _ in range(2):
        assert "3 could not be done" in str(fetch("binance-spot", first="2025-01-27").exception)
    assert host.ranges_asked(paths[0]) == [None, f"bytes={len(host.files[paths[0]])}-"] and rows(lake) == 5
    host.publish(paths[0], host.files[paths[0]])
    for part in Path(lake.address).rglob("*-2[89].zip.part"):
        part.with_suffix("").write_bytes(part.read_bytes())
    assert fetch("binance-spot", first="2025-01-27").exit_code == 0


@pytest.mark.parametrize("shut_out", [False, True])
def test_403_is_a_missing_day_only_while_the_host_serves_others(host, fetch, lake, shut_out):
    host.files[LINEAR] = BYBIT_TRADES
    host.faults[LINEAR] = [None, 403] if shut_out else []
    host.faults[LINEAR.replace("-30", "-31")] = [403]
    result = fetch("bybit-linear", "--only", "trades", last="2025-01-31")
    assert ("may be refusing" in str(result.exception), result.exit_code) == (shut_out, shut_out)
    assert ("missing: trades 2025-01-31 (HTTP 403)" in result.stdout, rows(lake)) == (not shut_out, 1)


def test_a_republished_file_replaces_the_old(host, fetch, lake):
    for count in (5, 7):
        host.publish(SPOT, aggregates(count))
        assert fetch("binance-spot").exit_code == 0
        assert rows(lake) == count


def test_with_no_checksum_an_error_page_or_a_short_archive_is_fetched_again(host, fetch, lake):
    host.files[LINEAR] = BYBIT_TRADES
    host.faults[LINEAR] = [b"<html>busy</html>", BYBIT_TRADES[:-5]]
    assert fetch("bybit-linear", "--only", "trades").exit_code == 0
    assert (len(host.ranges_asked(LINEAR)), rows(lake)) == (3, 1)


def test_a_failing_host_is_given_up_and_what_came_is_ingested(host, fetch, lake):
    host.files[LINEAR] = BYBIT_TRADES
    for number in range(1, 32):
        host.faults[f"/books/orderbook/linear/ABCUSDT/2025-01-{number:02}_ABCUSDT_ob200.data.zip"] = [503] * 3
    result = fetch("bybit-linear", first="2025-01", last="2025-01")
    assert "The books after 2025-01-03 were not tried" in str(result.exception)
    assert rows(lake) == 1


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["bybit"], {}, "Choose from: bybit-linear"),
        (["bybit-spot"], {"symbol": "../BTC"}, "is not a symbol"),
        (["bybit-spot"], {"first": "30/01/2025"}, "--from must be a day or month"),
        (["bybit-spot"], {"first": "2025-02-01"}, "Swap them"),
        (["bybit-spot"], {"first": "2999-01", "last": "2999-01"}, "to yesterday"),
        (["binance-spot", "--only", "books"], {}, "no free archive of books"),
    ],
)
def test_bad_arguments_send_no_request(host, fetch, arguments, options, message):
    assert message in str(fetch(*arguments, **options).exception)
    assert host.requests == []
