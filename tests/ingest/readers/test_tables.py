import polars as pl
import pytest

from depthstore.errors import DepthstoreError, InputError
from depthstore.ingest.days import order
from depthstore.ingest.parsing.mapped import long_books
from depthstore.ingest.pipeline import ingest
from tests.ingest.readers.samples import MS, NAMED, T, lines, only, rows, written

BOOK = {"bid_price": [9, 8], "bid_size": [1, 2], "ask_price": [11, 12], "ask_size": [3, 4]}
WIDE = "ts,bid_price_1,bid_size_1,ask_price_1,ask_size_1"
TWO_LEVELS = f"{WIDE},bid_price_2,bid_size_2,ask_price_2,ask_size_2"
LONG = "ts,side,level,price,size"


def sides(book):
    return {
        field: book[field]
        if field in book
        else [v for k, v in book.items() if k.startswith(field) and v is not None]
        for field in BOOK
    }


def books(folder, *text, block_bytes=10_000, **options):
    return only(written(folder, lines(*text)), block_bytes, **NAMED | options)


@pytest.mark.parametrize(
    ("names", "first"),
    [
        ("bid_price_#,bid_size_#,ask_price_#,ask_size_#", 1),
        ("Bid Price #,Bid Qty #,Ask Price #,Ask Qty #", 1),
        ("bids[#].price,bids[#].size,asks[#].price,asks[#].size", 0),
        ("bid#,bid_vol#,ask#,ask_vol#", 1),
        ("bid_px_0#,bid_sz_0#,ask_px_0#,ask_sz_0#", 0),
        ("L#_BidPrice,L#_BidSize,L#_AskPrice,L#_AskSize", 1),
        ("bp#,bq#,ap#,aq#", 1),
    ],
)
def test_usual_wide_names_need_no_mapping(tmp_path, names, first):
    header = ",".join(["time", *(names.replace("#", str(first + k)) for k in (0, 1))])
    (book,) = books(tmp_path, header, f"{MS},9,1,11,3,8,2,12,4")
    assert sides(book) == BOOK


def test_a_mapping_names_wide_columns_by_a_pattern(tmp_path):
    mapping = {"ts": "t", "bid_price": "Kauf{level}", "bid_size": "KM {level}", "time_unit": "ms"}
    mapping |= {"ask_price": "Verkauf{level}", "ask_size": "VM {level}", "bucket": "1s"}
    header = "t,Kauf1,KM 1,Verkauf1,VM 1,Kauf2,KM 2,Verkauf2,VM 2"
    (book,) = books(tmp_path, header, f"{MS},9,1,11,3,8,2,12,4", mapping=mapping)
    assert (sides(book), book["ts"], book["available_at"]) == (BOOK, T + 10**6, T + 10**6)


@pytest.mark.parametrize(
    "text",
    [
        ("ts,bids,asks", f'{MS},"[[9, 1], [8, 2]]","[[11,3,7],[12,4,7]]"'),
        ("ts;bids;asks", f"""{MS};[('9', '1'), ('8', '2')];[["11","3"],["12","4"]]"""),
        ("ts|bid_prices|bid_sizes|ask_prices|ask_sizes", f"{MS}|[9,8]|[1,2]|[11,12]|[3,4]"),
        (LONG, *(f"{MS},{row}" for row in ("ASK,1,12,4", "Bid,0,9,1", "ask,0,11,3", "bid,1,8,2"))),
        ("ts,side,price,size", *(f"{MS},{row}" for row in ("ask,12,4", "ask,11,3", "bid,8,2", "bid,9,1"))),
    ],
)
def test_lists_and_rows_of_levels(tmp_path, text):
    assert [sides(book) for book in books(tmp_path, *text)] == [BOOK]


@pytest.mark.parametrize(
    "level",
    [
        lambda *pair: list(pair),
        lambda *pair: [f"{each}.0" for each in pair],
        lambda p, q: {"Qty": q, "Px": p},
    ],
)
def test_parquet_lists_of_levels(tmp_path, level):
    columns = {"bids": [[level(9, 1), level(8, 2)], []], "asks": [[level(11, 3), level(12, 4)], None]}
    pl.DataFrame({"ts": [MS, MS + 1], **columns}).write_parquet(tmp_path / "a.parquet")
    assert [sides(book) for book in only(tmp_path / "a.parquet", **NAMED)] == [
        BOOK,
        {name: [] for name in BOOK},
    ]


@pytest.mark.parametrize(
    "text",
    [
        (TWO_LEVELS, f"{MS},8,0,11,3,9,2,12,4"),
        ("ts;bids;asks", f"{MS};[[8,0],[9,2]];[[11,3],[12,4]]"),
        (LONG, *(f"{MS},{row}" for row in ("bid,1,8,0", "bid,2,9,2", "ask,1,11,3", "ask,2,12,4"))),
    ],
)
def test_a_broken_book_is_not_repaired(tmp_path, text):
    assert sides(books(tmp_path, *text)[0]) == BOOK | {"bid_price": [8, 9], "bid_size": [0, 2]}


@pytest.mark.parametrize("padding", ["0,0", "NaN,nan", ","])
def test_padding_is_a_missing_level(tmp_path, padding):
    (book,) = books(tmp_path, TWO_LEVELS, f"{MS},9,1,11,3,{padding},12,4")
    assert sides(book) == BOOK | {"bid_price": [9], "bid_size": [1]}


@pytest.mark.parametrize("block_bytes", [3, 10_000])
def test_two_long_books_may_share_a_time_and_instruments_may_interleave(tmp_path, block_bytes):
    body = [
        f"{MS},{row},{size},{name}" for size in (1, 2) for row in ("bid,1,9", "ask,1,11") for name in "AB"
    ]
    found = rows(written(tmp_path, lines(f"{LONG},symbol", *body)), block_bytes, venue="x")
    assert [[book["ask_size"] for book in stream] for stream in found.values()] == [[[1], [2]]] * 2


@pytest.mark.parametrize(
    ("cell", "options", "offset"),
    [
        (T // 10**6, {}, 0),
        (T * 1000 + 1999, {}, 1),
        (f"{MS}.5", {}, 500),
        ("2025-01-30T12:00:00.000001Z", {}, 1),
        ("2025-01-30 07:00:00-05:00", {"tz": "Asia/Tokyo"}, 0),
        ("2025-01-30 12:00:00 UTC", {}, 0),
        ("2025/01/30 21:00:00.1234567", {"tz": "Asia/Tokyo"}, 123_456),
        ("30.01.2025 12:00:00", {"tz": "UTC", "date_order": "dmy"}, 0),
        ("1/30/2025 12:00:00", {"tz": "UTC", "date_order": "mdy"}, 0),
    ],
)
def test_times_as_people_write_them(tmp_path, cell, options, offset):
    assert books(tmp_path, WIDE, f"{cell},9,1,11,3", **options)[0]["ts"] == T + offset


def test_a_date_column_beside_a_time_column(tmp_path):
    assert books(tmp_path, f"Date,Time{WIDE[2:]}", "2025-01-30,12:00:00,9,1,11,3", tz="UTC")[0]["ts"] == T


@pytest.mark.parametrize("later", range(3))
def test_a_row_is_available_at_the_latest_of_its_clocks(tmp_path, later):
    times = ",".join(str(MS + (k == later)) for k in range(3))
    (book,) = books(tmp_path, f"transact_time,event_time,{WIDE}", f"{times},9,1,11,3")
    assert (book["ts"], book["available_at"]) == (T + 1000 * (later == 0), T + 1000)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ((WIDE, f"{MS},9,1,11,3"), {"venue": None}, "Pass --venue"),
        ((WIDE, f"{MS},9,1,11,3"), {"venue": "binance"}, "--venue binance-spot or --venue binance-usdm"),
        ((WIDE, "2025-01-30 12:00:00,9,1,11,3"), {}, "Pass --tz"),
        ((WIDE, "2025-01-30 12:00:00,9,1,11,3"), {"tz": "Mars"}, "'Mars' is not a time zone"),
        ((WIDE, "2024-10-27 01:30:00,9,1,11,3"), {"tz": "Europe/London"}, "line 2: .* exactly once"),
        ((WIDE, "01/02/2025 12:00:00,9,1,11,3"), {"tz": "UTC"}, "--date-order"),
        ((WIDE, "2025-01-30 12:00,9,1,11,3"), {"tz": "UTC"}, "with seconds"),
        ((WIDE, "1.73824E+12,9,1,11,3"), {}, "spreadsheet has rounded"),
        ((WIDE, "20250130120000,9,1,11,3"), {}, "since 1970"),
        ((WIDE, f"{MS},9,1,11,3", f"{MS // 10},9,1,11,3", f"{MS},9,1,11,3"), {}, "line 3: ts must be a time"),
        ((WIDE, f"{MS},9,1,11,3", ",9,1,11,3"), {}, "line 3: ts must be a time"),
        ((WIDE, f"{MS},9,1,11,3"), {"mapping": {"files": "*.csv", "time_unit": "us"}}, "counted in us"),
        ((WIDE, f"{MS},9,1,11,3"), {"mapping": {"files": "*.csv", "ts": "when"}}, "ts = 'when'"),
        ((WIDE, f"{MS},9,,11,3"), {}, "line 2: bid_size_1 must be a number"),
        ((TWO_LEVELS, f"{MS},,,11,3,8,2,12,4"), {}, "line 2: bid_price_1 must be a number"),
        ((f"{WIDE},bid_price_2", f"{MS},9,1,11,3,8"), {}, "bid_size column for level 2"),
        (("ts;bids;asks", f"{MS};[[9,1],[8]];[]"), {}, "line 2: bids must be a list of price and size pairs"),
        (("ts;bids;asks", f"{MS};[[9,1 2]];[]"), {}, "line 2: bids must be a list with nothing but"),
        (("ts|bid_px|bid_sz|ask_px|ask_sz", f"{MS}|[9,8]|[1]|[]|[]"), {}, "as long as bid_px"),
        ((LONG, f"{MS},bid,1,9,1", f"{MS},bid,3,7,1"), {}, "line 3: level 3 does not follow"),
        (
            (LONG, *(f"{MS + i},{side},1,9,1" for side in ("bid", "ask") for i in (0, 1))),
            {},
            "line 4: .* one side",
        ),
        (("ts,side,price,size", f"{MS},bid,9,1", f"{MS},ask,11,0"), {}, "changes to a book"),
        (("ts,side,price,size", f"{MS},bid,9,1", f"{MS + 1},ask,11,1"), {}, 'kind = "trades"'),
        (("ts,side,price,size", f"{MS},buy,9,1", f"{MS + 1},long,11,1"), {}, "line 3: side must be one of"),
        (("side,price,size", "buy,9,1"), {}, "no time column"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(tmp_path, text, options, message):
    with pytest.raises(InputError, match=message):
        books(tmp_path, *text, **options)


@pytest.mark.parametrize("mapping", [{"tz": "UTC"}, {"tss": "t"}, {"ts": "t", "bucket": "soon"}])
def test_a_bad_mapping_names_the_settings(tmp_path, mapping):
    with pytest.raises(DepthstoreError, match=r"depthstore\.toml, \[\[ingest.mappings]] number 1"):
        books(tmp_path, WIDE, f"{MS},9,1,11,3", mapping=mapping)


def test_the_limit_on_levels_a_book(tmp_path, monkeypatch):
    monkeypatch.setattr(long_books, "MAX_LEVELS_A_MESSAGE", 4)
    with pytest.raises(InputError, match="line 2: the message has more than the limit"):
        books(tmp_path, LONG, *(f"{MS},bid,{k},9,1" for k in range(1, 7)), block_bytes=5)


@pytest.mark.parametrize("seconds", [range(99, -1, -1), [*range(0, 100, 2), *range(1, 100, 2), 7, 8]])
def test_books_are_stored_in_time_order_and_once(lake, tmp_path, monkeypatch, seconds):
    monkeypatch.setattr(order, "CHUNK_BYTES", 1000)
    ingest(
        lake, [written(tmp_path, lines(WIDE, *(f"{MS + 1000 * i},9,{i + 1},11,3" for i in seconds)))], **NAMED
    )
    assert lake.latest().scan("books").select("sequence", "bid_size_1").collect().rows() == [
        (i, i + 1) for i in range(100)
    ]


def test_levels_beyond_the_lakes_depth_are_kept(lake, tmp_path):
    header = ",".join(f"{field}_{k}" for k in range(1, 24) for field in BOOK)
    cells = ",".join(f"{50 - k},1," + (f"{50 + k},2" if k < 22 else ",") for k in range(1, 24))
    ingest(lake, [written(tmp_path, lines(f"ts,{header}", f"{MS},{cells}"))], **NAMED)
    assert lake.latest().scan("books").select("bid_levels", "ask_levels").collect().rows() == [(23, 21)]
    assert lake.latest().scan("deep_levels").select(*BOOK).collect().rows() == [
        ([29, 28, 27], [1, 1, 1], [71], [2])
    ]


def test_a_later_file_takes_over_from_its_first_row(lake, tmp_path):
    header = ",".join(f"{field}_{k}" for k in range(1, 22) for field in BOOK)
    for size, seconds in ((1, range(4)), (2, range(2, 6))):
        cells = ",".join(f"{50 - k},{size},{50 + k},1" for k in range(1, 22))
        written(
            tmp_path, lines(f"ts,{header}", *(f"{MS + 1000 * i},{cells}" for i in seconds)), f"in/{size}.csv"
        )
    ingest(lake, [tmp_path / "in"], **NAMED)
    assert lake.latest().scan("deep_levels").collect()["bid_size"].to_list() == [[1]] * 2 + [[2]] * 4
