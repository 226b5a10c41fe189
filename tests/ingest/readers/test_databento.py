import gzip
import io
import random

import databento_dbn as dbn
import polars as pl
import pyarrow as pa
import pytest

from depthstore.errors import InputError
from depthstore.market.schemas import level_columns
from depthstore.simulate import TickMarket
from depthstore.simulate.databento import write_databento, write_databento_dbn
from tests.ingest.readers.samples import T, rows, written
from tests.streams import load, query

MARKET = TickMarket(length="20s", depth=30, changes=8, lot="1", tick="0.01", price=230)
NAMED = {"symbol": "ESH5"}


def record(micros, action="A", side="B", flags=128, bids=(99.25,), asks=(99.5,), publisher=1, instrument=7):
    """Encoded by the vendor's library."""

    def level(prices, k):
        return (round(prices[k] * 1e9), k + 1) if k < len(prices) else (dbn.UNDEF_PRICE, 0)

    pairs = [(level(bids, k), level(asks, k)) for k in range(10)]
    levels = [dbn.BidAskPair(bid[0], ask[0], bid[1], ask[1]) for bid, ask in pairs]
    event = (
        publisher,
        instrument,
        (T + micros) * 1000,
        99_500_000_000,
        3,
        dbn.Action(action),
        dbn.Side(side),
        0,
    )
    return bytes(dbn.MBP10Msg(*event, (T + micros + 200) * 1000, flags, 0, micros, levels))


def encoded(*records, schema=dbn.Schema.MBP_10):
    metadata = dbn.Metadata("GLBX.MDP3", T * 1000, dbn.SType.INSTRUMENT_ID, dbn.SType.INSTRUMENT_ID, schema)
    return bytes(metadata) + b"".join(records)


def as_csv(content, pretty):
    text = io.BytesIO()
    with dbn.Transcoder(text, dbn.Encoding.CSV, dbn.Compression.NONE, pretty, pretty, False) as transcoder:
        transcoder.write(content)
    return text.getvalue()


@pytest.mark.parametrize("write", [write_databento, write_databento_dbn])
def test_books_and_trades_equal_the_simulated_market(lake, tmp_path, write):
    load(lake, *write(MARKET, tmp_path / "in"))
    books = query(lake, "from books order by sequence")
    assert books.select("venue", "source_depth").unique().rows() == [("xnas", 10)]
    assert books[level_columns(10)].equals(MARKET.true_books()[level_columns(10)])
    trades = query(lake, "select side, price, size from trades order by sequence")
    assert trades.height > 10
    assert trades.rows() == MARKET.true_trades()[trades.columns].rows()


@pytest.mark.parametrize("save", [bytes, lambda data: as_csv(data, True), lambda data: as_csv(data, False)])
@pytest.mark.parametrize("block_bytes", [50, 10_000])
def test_events_gaps_and_missing_levels(tmp_path, save, block_bytes):
    content = encoded(
        record(0, bids=(0.07, 0, -0.35)),
        record(10, "T", "B", flags=0, bids=(100,)),
        record(10, "C", "A", asks=()),
        record(20, "T", "N", flags=0),
        record(30, "T", "A", flags=128 + 4),
    )
    trades, books = rows(written(tmp_path, save(content)), block_bytes, **NAMED).values()
    if "side" not in trades[0]:
        trades, books = books, trades
    assert [(row["ts"] - T, row["side"], row["price"], row["size"]) for row in trades] == [
        (10, "buy", 99.5, 3),
        (20, None, 99.5, 3),
        (30, "sell", 99.5, 3),
    ]
    names = ("bid_price_1", "bid_price_2", "bid_price_3", "bid_size_3", "ask_price_1", "ask_size_1")
    assert [(row["available_at"] - T, *map(row.get, names)) for row in books] == [
        (200, 0.07, 0, -0.35, 3, 99.5, 1),
        (210, 99.25, None, None, None, None, None),
        (220, 99.25, None, None, None, 99.5, 1),
        (230, None, None, None, None, None, None),
    ]


@pytest.mark.parametrize(
    ("content", "options", "problem"),
    [
        (encoded(schema=dbn.Schema.MBO), NAMED, "schema mbo, and only mbp-10"),
        (encoded(record(0), record(1))[:-9], NAMED, "ends within record 2"),
        (encoded()[:40], NAMED, "within its metadata"),
        (encoded(record(0)), {}, "Pass --symbol"),
        (encoded(record(0, publisher=999)), NAMED, "Pass --venue"),
        (encoded(record(0), record(1, instrument=8)), NAMED, "two instruments or publishers"),
        (b"ts_recv,ts_event,rtype,publisher_id,price,size\n1,1,0,1,5,1\n", NAMED, "only MBP-10"),
    ],
    ids=range(7),
)
def test_refusals(tmp_path, content, options, problem):
    with pytest.raises(InputError, match=problem):
        rows(written(tmp_path, content), **options)


def test_dbn_is_the_same_in_any_packing_and_never_crashes_when_garbled(tmp_path):
    content = write_databento_dbn(TickMarket(length="1s", depth=30), tmp_path)[0].read_bytes()
    clean = rows(written(tmp_path, content))
    for packed in (content, gzip.compress(content), pa.compress(content, "zstd", True)):
        assert rows(written(tmp_path, packed), 97) == clean
    rng, refused = random.Random(0), 0
    for _ in range(60):
        garbled = bytearray(content)
        garbled[rng.randrange(450)] = rng.randrange(256)
        try:
            rows(written(tmp_path, bytes(garbled)))
        except InputError:
            refused += 1
    assert refused


TOUCH = "select venue, symbol, bid_price_1, bid_size_1, ask_price_1, ask_size_1 from books order by sequence"


def test_a_real_csv(real, lake):
    path = real / "databento/xnas_aapl_mbp-10.csv.gz"
    load(lake, path)
    assert query(lake, TOUCH).row(-1) == ("xnas", "AAPL", 233.51, 1, 233.56, 14)
    records = pl.read_csv(path, schema_overrides={"bid_px_02": pl.String})
    # Line 22 has a space within a price.
    assert query(lake, "select update_id from books where bid_levels = 0").rows() == [
        (records["sequence"][20],)
    ]
    assert (records.height, query(lake, "from trades").height) == (5_000, 286)
    ends = records.filter(pl.col("flags") >= 128)["sequence"]
    assert set(ends) <= set(query(lake, "from books")["update_id"])


@pytest.mark.parametrize(
    ("venue", "last"), [("glbx", ("ESH1", 3702.25, 21, 3702.75, 14)), ("ifeu", ("BRN FMJ0024", *[None] * 4))]
)
def test_real_dbn_files(real, lake, venue, last):
    load(lake, real / f"databento/{venue}_mbp-10.dbn.zst")
    assert query(lake, TOUCH).row(-1) == (venue, *last)
