from depthstore.ingest.parsing.source_file import BLOCK_BYTES
from depthstore.simulate import TickMarket, write_bybit
from tests.streams import load, query


def test_a_long_archive_that_follows_another_is_taken_to_its_end(lake, tmp_path):
    market = TickMarket(start="2025-01-30T23:59:50Z", length="20m")
    paths = write_bybit(market, tmp_path / "in")
    assert paths[1].stat().st_size > BLOCK_BYTES / 2
    load(lake, *paths, venue="bybit-linear")
    books = query(lake, "select distinct update_id, bid_price_1, ask_size_1 from books order by 1")
    assert books.rows() == market.true_books(1).select(books.columns).rows()
    assert query(lake, "from gaps").is_empty()
