import pytest

from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.ingest.pipeline import ingest
from tests.streams import NOON, diff, gaps, load, query, rest, write

BIDS, ASKS = [(99, 1), (98, 2)], [(101, 3), (102, 4)]


@pytest.fixture
def replayed(lake, tmp_path):
    def run(*messages, columns="update_id, bid_size_1", **options):
        load(lake, write(tmp_path / "recording", messages), **options)
        return query(lake, f"select {columns} from books order by sequence").rows()

    return run


def test_spot_diffs_that_came_before_their_snapshot_wait_for_it(lake, replayed):
    books = replayed(
        diff(1, 10, NOON, [(99, 50)]),
        diff(11, 14, NOON + 100, [(99, 6)]),
        diff(15, 15, NOON + 200, [(99, 7)]),
        rest(12, NOON + 250, BIDS, ASKS),
        diff(16, 20, NOON + 300, [(99, 8)]),
        columns=f"venue, update_id, bid_size_1, epoch_ms(available_at) - {NOON}",
    )
    assert [row[1:] for row in books] == [(12, 1, 256), (14, 6, 256), (15, 7, 256), (20, 8, 306)]
    assert (books[0][0], gaps(lake)) == ("binance-spot", [])


@pytest.mark.parametrize(("first", "books"), [(12, 2), (13, 2), (14, 1)])
def test_the_spot_rule(replayed, first, books):
    assert (
        len(replayed(rest(12, NOON, BIDS, ASKS), diff(5, 12, NOON + 1), diff(first, 20, NOON + 2))) == books
    )


@pytest.mark.parametrize(
    ("diffs", "ids"),
    [
        ([(1, 9, 0), (11, 14, 9), (50, 60, 14)], [12, 14, 60]),
        ([(11, 12, 9), (50, 60, 12)], [12, 12, 60]),
        ([(50, 60, 12)], [12, 60]),
        ([(50, 60, 13)], [12]),
        ([(11, 14, 9), (15, 60, 13)], [12, 14]),
    ],
)
def test_the_futures_rule(lake, replayed, diffs, ids):
    messages = [diff(first, last, NOON + 10 + i, pu=pu) for i, (first, last, pu) in enumerate(diffs)]
    assert [row[0] for row in replayed(rest(12, NOON, BIDS, ASKS, futures=True), *messages)] == ids
    assert len(gaps(lake)) == (ids[-1] != 60)


def test_a_late_snapshot_ends_a_gap(lake, replayed):
    books = replayed(
        rest(10, NOON, BIDS, ASKS),
        diff(11, 11, NOON + 100, [(99, 5)]),
        diff(20, 21, NOON + 200, [(99, 6)]),
        diff(22, 25, NOON + 300, [(99, 7)]),
        rest(23, NOON + 400, BIDS, ASKS),
        diff(26, 26, NOON + 500, [(99, 8)]),
    )
    assert books == [(10, 1), (11, 5), (23, 1), (25, 7), (26, 8)]
    assert gaps(lake) == [(105, 205, 405, "sequence_break")]


def test_a_late_snapshot_on_a_live_book_widens_it_and_delays_nothing(replayed):
    books = replayed(
        rest(10, NOON, BIDS, ASKS),
        diff(11, 11, NOON + 100, [(99, 0), (98, 0), (96, 1)]),
        diff(12, 12, NOON + 200, [(96, 2)]),
        rest(11, NOON + 250, [(97, 9), (96, 1)], ASKS),
        diff(13, 13, NOON + 300, [(97, 8)]),
        columns=f"epoch_ms(available_at) - {NOON}, bid_price_1, bid_size_1, bid_size_2, proven_levels",
    )
    assert books == [
        (6, 99, 1, 2, 2),
        (106, 96, 1, None, 0),
        (206, 96, 2, None, 0),
        (256, 97, 9, 2, 2),
        (306, 97, 8, 2, 2),
    ]


def test_a_recorder_clock_that_runs_behind_does_not_leak(replayed):
    behind = [
        (received - 1_500, message)
        for received, message in (diff(1, 10, NOON), rest(15, NOON + 80, BIDS, ASKS))
    ]
    assert replayed(*behind, columns=f"epoch_ms(available_at) - {NOON}") == [(81,)]


@pytest.mark.parametrize("stream", ["abcusdt@depth5@100ms", None])
def test_partial_depth_is_never_applied_as_deltas(lake, replayed, stream):
    def top(u, best):
        bids, asks = ([(best + sign * k + (sign > 0), 1) for k in range(5)] for sign in (-1, 1))
        return diff(u, u, NOON + u, bids, asks, pu=u - 1, stream=stream)

    books = replayed(
        top(1, 100), top(2, 90), columns="bid_price_1, ask_price_5, bid_levels, source_depth, replayed"
    )
    assert books == [(100, 105, 5, 5, False), (90, 95, 5, 5, False)]
    assert query(lake, "from book_updates").is_empty()


def test_spot_partial_depth_needs_its_symbol(lake, tmp_path, replayed):
    levels = [(k, 1) for k in range(20, 0, -1)], [(k, 2) for k in range(21, 41)]
    messages = [rest(u, NOON + u, *levels) for u in (1, 2)]
    assert "--symbol" in str(ingest(lake, [write(tmp_path / "recording", messages)]).failed[0])
    assert replayed(*messages, columns="symbol, ask_price_20", symbol="abcusdt") == [("ABCUSDT", 40)] * 2


def test_raw_trades_win_over_aggregates_and_off_book_prints_are_left_out(lake, replayed):
    common = {"E": NOON + 1, "T": NOON, "s": "ABCUSDT", "p": "10.5", "q": "2"}
    replayed(
        common | {"e": "trade", "t": 1, "X": "MARKET", "m": True},
        common | {"e": "trade", "t": 2, "X": "INSURANCE_FUND", "m": True},
        common | {"e": "trade", "t": 3, "X": "MARKET", "m": False},
        common | {"e": "aggTrade", "a": 9, "m": False},
    )
    trades = query(lake, "select venue, trade_id, side, price, aggregated from trades")
    assert trades.rows() == [
        ("binance-usdm", "1", "sell", 10.5, False),
        ("binance-usdm", "3", "buy", 10.5, False),
    ]


def test_a_snapshot_that_could_be_of_two_symbols_is_refused(lake, tmp_path):
    other = diff(1, 1, NOON, stream="xyzusdt@depth")
    other[1]["data"]["s"] = "XYZUSDT"
    path = write(tmp_path / "recording", [diff(1, 1, NOON), other, rest(1, NOON, BIDS, ASKS)])
    assert "several (ABCUSDT, XYZUSDT)" in str(ingest(lake, [path]).failed[0])


def bare(*messages):
    """As a recorder that keeps no receive times writes them."""
    return [message for _, message in messages]


SECONDS = [diff(1 + 10 * k, 10 + 10 * k, NOON + 1000 * k, [(98, k + 1)], stream=None) for k in range(5)]
WHEN = f"update_id, epoch_ms(available_at) - {NOON} - 1"


@pytest.mark.parametrize("place", range(4))
@pytest.mark.parametrize(
    ("last_id", "books"),
    [(30, [(30, 2000), (40, 3000), (50, 4000)]), (35, [(35, 3000), (40, 3000), (50, 4000)])],
)
def test_a_snapshot_with_no_time_waits_for_the_diff_that_reaches_it(replayed, place, last_id, books):
    messages = [*SECONDS[:place], rest(last_id, 0, BIDS, ASKS), *SECONDS[place:]]
    assert replayed(*bare(*messages), columns=WHEN) == books


def test_a_snapshot_with_no_time_costs_a_live_book_nothing(lake, replayed):
    messages = [rest(10, 0, BIDS, ASKS), SECONDS[0], rest(35, 0, BIDS, ASKS), *SECONDS[1:]]
    books = replayed(*bare(*messages), columns=WHEN)
    assert books == [(10, 0), (20, 1000), (30, 2000), (40, 3000), (40, 3000), (50, 4000)] and not gaps(lake)


def test_a_snapshot_whose_time_cannot_be_known_is_left_out_with_a_warning(replayed, caplog):
    assert replayed(*bare(rest(99, 0, BIDS, ASKS), *SECONDS)) == []
    assert "lastUpdateId 99 is left out" in caplog.text


@pytest.mark.parametrize("a_line_a_block", [False, True])
def test_partial_depth_with_no_time_takes_that_of_the_next_line(
    replayed, caplog, monkeypatch, a_line_a_block
):
    def trade(ms):
        return {
            "e": "trade",
            "E": ms,
            "T": ms,
            "s": "ABCUSDT",
            "t": ms,
            "p": "1",
            "q": "2",
            "m": True,
            "M": True,
        }

    def depth(u):
        return {"stream": "abcusdt@depth5", "data": rest(u, 0, BIDS, ASKS)[1]}

    def blocks(file):
        return (memoryview(bytearray(line)) for line in file.path.read_bytes().splitlines(keepends=True))

    if a_line_a_block:
        monkeypatch.setattr(SourceFile, "whole_lines", blocks)
    messages = [trade(NOON), depth(1), trade(NOON + 900), depth(2), trade(NOON + 5000), depth(3)]
    assert replayed(*messages, columns=WHEN) == [(1, 900), (2, 5000)]
    assert "lastUpdateId 3 on is left out" in caplog.text
