"""What is drawn is read back from the figure, and compared with the messages that were written."""

import base64
import io
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from matplotlib.colors import to_rgba
from matplotlib.dates import date2num
from matplotlib.image import imread
from typer.testing import CliRunner

from depthstore import DepthstoreError, FeatureStore
from depthstore.assets.pictures import hidden_days, pictures
from depthstore.cli import make_app
from depthstore.labels import Return
from depthstore.lake import Lake
from depthstore.market.schemas import TRADES
from depthstore.market.verdicts import HELD_BACK, Verdicts
from depthstore.plots.heatmap import NO_BOOK
from depthstore.times import Month
from tests.deriving import give_verdicts
from tests.feature_store.lakes import DAYS, SYMBOL, VENUE, build_views, minute_lake, requests
from tests.minute_lake import put
from tests.streams import MIDNIGHT, NOON, bybit, diff, load, rest, write

BIDS, ASKS = [(100, 1), (99, 2), (97, 50)], [(101, 3), (103, 4)]


def noon(seconds):
    return datetime.fromtimestamp(NOON / 1000 + seconds, UTC)


@pytest.fixture(scope="module")
def broken(tmp_path_factory):
    """A minute of books with a gap from 20 s to 40 s, after which the wall at 97 is gone."""
    folder = tmp_path_factory.mktemp("broken")
    messages = [bybit("snapshot", 10, NOON, BIDS, ASKS)]
    messages += [bybit("delta", 10 + k, NOON + 1000 * k) for k in range(1, 21)]
    messages += [bybit("delta", 50, NOON + 25_000), bybit("snapshot", 60, NOON + 40_000, BIDS[:2], ASKS)]
    messages += [bybit("delta", 60 + k, NOON + 40_000 + 1000 * k) for k in range(1, 21)]
    (folder / "calendar.csv").write_text(
        "datetime,country,event,impact\n2025-01-31T12:00:50Z,US,$Payrolls$,High\n2025-01-31T13:00:00Z,US,Later,High\n"
    )
    lake = Lake.create(folder / "lake")
    load(lake, write(folder / "a.data", messages), venue=VENUE)
    load(lake, folder / "calendar.csv")
    trades = {
        "ts": [(NOON + ms) * 1000 for ms in (5_010, 5_020, 30_000, 45_000)],
        "side": ["buy", "buy", "buy", "sell"],
        "price": [101.0, 103.0, 101.0, 100.0],
        "size": [3.0, 1.0, 9.0, 2.0],
    }
    put(lake, TRADES, DAYS[1], pl.DataFrame(trades))
    return FeatureStore(lake.address)


@pytest.fixture(scope="module")
def minutes(tmp_path_factory):
    """Three days of minute snapshots, of which the second is held back for its trades."""
    lake = minute_lake(tmp_path_factory.mktemp("minutes"), [day.date for day in DAYS[:3]])
    trade = {"ts": [NOON * 1000], "side": ["buy"], "price": [310_000.0], "size": [1.0]}
    lake = give_verdicts(put(lake, TRADES, DAYS[1], pl.DataFrame(trade)))
    failed = pl.DataFrame({"table_name": ["trades"], "check_name": ["price"], "detail": [""]})
    lake.commit(HELD_BACK, [lake.stage(HELD_BACK, DAYS[1], Verdicts.of(lake).provenance(DAYS[1]), failed)])
    build_views(lake, "book_state")
    return FeatureStore(lake.address)


def colour_at(axes, moment, price):
    (image,) = axes.images
    (left, right, low, high), pixels = image.get_extent(), image.get_array()
    row, column = (price - low) / (high - low), (date2num(moment) - left) / (right - left)
    return tuple(pixels[int(row * pixels.shape[0]), int(column * pixels.shape[1])])


def line_at(axes, moment):
    times, values = axes.lines[0].get_data()
    return values[np.searchsorted(times, date2num(moment))]


def keys(figure):
    return {text.get_text() for part in figure.subfigs for each in part.legends for text in each.get_texts()}


def test_the_heatmap_has_each_level_at_its_price_and_nothing_in_a_gap(broken):
    figure = broken.plot(VENUE, SYMBOL, noon(0), noon(60))
    axes = figure.axes[0]
    brightness = [sum(colour_at(axes, noon(10), price)[:3]) for price in (98, 100, 99, 101, 103, 97)]
    assert brightness == sorted(set(brightness))
    assert colour_at(axes, noon(50), 97) == colour_at(axes, noon(50), 98) == colour_at(axes, noon(10), 102)
    assert {colour_at(axes, noon(second), 100) for second in (20.1, 22, 39.9)} == {to_rgba(NO_BOOK)}
    assert line_at(axes, noon(19.9)) == line_at(axes, noon(40.1)) == 100.5 and np.isnan(
        line_at(axes, noon(22))
    )
    (gap,) = (each for each in axes.collections if each.get_label() == "gap")
    assert gap.get_paths()[0].get_extents().intervalx == pytest.approx(
        date2num([noon(20), noon(40)]), abs=1e-7
    )
    assert keys(figure) == {"mid", "buys", "sells", "gap", "release"}


def test_trades_are_summed_at_their_mean_price_and_releases_are_named(broken):
    axes = broken.plot(VENUE, SYMBOL, noon(0), noon(60)).axes[0]
    discs = axes.collections[0]
    assert discs.get_offsets()[:, 1].tolist() == [101.5, 100]
    assert discs.get_sizes()[0] / discs.get_sizes()[1] == pytest.approx(2, 0.02)
    assert [text.get_text() for text in axes.texts] == ["US $Payrolls$"]


def test_a_centred_heatmap_goes_by_distance_from_the_mid(broken):
    price, depth = broken.plot(VENUE, SYMBOL, centred=True).axes
    brightness = [sum(colour_at(depth, noon(10), distance)[:3]) for distance in (-2.5, -0.5, 0.5, -3.5)]
    assert brightness == sorted(set(brightness)) and line_at(price, noon(10)) == 100.5


def test_the_ladder_has_the_book_of_that_instant(broken):
    axes = broken.plot(VENUE, SYMBOL, at=noon(10)).axes[0]
    prices = {round(tick.get_position()[1], 6): float(tick.get_text()) for tick in axes.get_yticklabels()}
    bars = {prices[round(bar.get_center()[1], 6)]: bar.get_width() for bar in axes.patches}
    assert bars == dict(BIDS + ASKS) and list(map(prices.get, sorted(prices))) == sorted(bars)


def test_levels_beyond_a_partial_snapshot_are_grey(lake, tmp_path):
    messages = [rest(5, NOON, [(100, 1), (99, 1)], [(101, 1), (102, 1)]), diff(6, 6, NOON + 100, [(98, 1)])]
    load(lake, write(tmp_path / "a.jsonl", [*messages, diff(7, 7, NOON + 3000)]), venue="binance-spot")
    figure = FeatureStore(lake.address).plot("binance-spot", SYMBOL)
    proven, unproven = (np.ptp(colour_at(figure.axes[0], noon(2), price)[:3]) for price in (99, 98))
    assert unproven < 0.1 < proven and "unproven levels" in keys(figure)


def test_a_held_back_day_is_blank_and_features_are_those_of_a_read(minutes):
    figure = minutes.plot(
        VENUE, SYMBOL, "2025-01-30", "2025-02-02", features=["book_state:mid"], centred=True
    )
    price, depth, feature = figure.axes
    assert colour_at(depth, noon(0), 1) == to_rgba(NO_BOOK) != colour_at(depth, noon(86_400), 1)
    assert np.isnan([line_at(price, noon(0)), line_at(feature, noon(0))]).all()
    assert "held back" in keys(figure) and "buys" not in keys(figure)
    times, values = (np.reshape(each, (-1, 2)) for each in feature.lines[0].get_data())
    middles = [datetime(1970, 1, 1, tzinfo=UTC) + timedelta(days) for days in times.mean(axis=1)]
    read = minutes.get_features(requests(*middles), ["book_state:mid"])["mid"].to_numpy()
    np.testing.assert_array_equal(values[:, 0], read)
    with pytest.raises(DepthstoreError, match="2025-01-31 is held back"):
        minutes.plot(VENUE, SYMBOL, at=noon(0))


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"start": noon(21), "end": noon(30)}, "no book to draw .* in the gap from 2025-01-31T12:00:20"),
        ({"start": "2024-01-01"}, "first book is at 2025-01-31T12:00:00.001"),
        ({"start": "2025-01-31", "end": "2025-01-31"}, "one day runs to the next date"),
        ({"start": "2025-01-01", "end": "2025-03-01"}, "too brief to show. Draw 2025-01-31 12:00:00.001 to"),
        ({"start": "9999-12-31"}, "must be in a year from"),
        ({"at": noon(70), "end": noon(60)}, "at must be from"),
        ({"at": noon(1), "features": ["book_state"]}, "Features are drawn over time"),
        ({"depth": 0}, "depth must be"),
        ({"path": "book.docx"}, "must end in .png"),
    ],
)
def test_what_cannot_be_drawn_says_why(broken, asked, message):
    with pytest.raises(DepthstoreError, match=message):
        broken.plot(VENUE, SYMBOL, **asked)


def test_the_command_writes_a_file_and_names_it(broken, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    times = ["--to", "2025-01-31T12:01", "--at", "2025-01-31T12:00:10"]
    result = CliRunner().invoke(make_app(), ["plot", VENUE, SYMBOL, *times, "--lake", broken.address])
    assert result.stdout == "bybit-linear-ABCUSDT.png\n" and imread(result.stdout.strip()).std() > 0.1


def test_a_month_has_a_small_picture(minutes):
    lake = Lake(minutes.address)
    encoded = pictures(lake, "books", Month(2025, 1))["picture"].value.partition("base64,")[2].rstrip(")")
    assert len(encoded) < 60_000 and imread(io.BytesIO(base64.b64decode(encoded))).std() > 0.1
    assert hidden_days(lake, ["books"], Month(2025, 1)) == [str(DAYS[1])]
    assert pictures(lake, "books", Month(2025, 3))["picture"].value == "No books."


def why(address, time, *options):
    arguments = ["book", VENUE, SYMBOL, "--at", time, "--lake", address, *options]
    return str(CliRunner().invoke(make_app(), arguments).exception).partition(": ")[2]


def test_the_book_command_gives_the_one_reason(broken):
    assert why(broken.address, "2025-01-31T12:00:21") == (
        "it is in the gap from 2025-01-31T12:00:20.001000Z to 2025-01-31T12:00:40.001000Z, where an update did not "
        "follow the one before it (sequence_break)."
    )
    assert "12:01:00.001000Z, and at 60.0 s that is too old" in why(broken.address, "2025-01-31T12:02")
    assert "too old" in why(broken.address, "2025-01-31T12:00:10.5", "--max-age", "100ms")


def test_a_gap_across_midnight_is_named_whole(lake, tmp_path):
    messages = [
        bybit("snapshot", 10, MIDNIGHT - 9_000, BIDS, ASKS),
        *(bybit("delta", 20 + k, MIDNIGHT + 4_000 * k) for k in (-1, 1)),
        bybit("snapshot", 30, MIDNIGHT + 20_000, BIDS, ASKS),
    ]
    load(lake, write(tmp_path / "a.data", messages), venue=VENUE)
    (reason,) = {why(lake.address, time) for time in ("2025-01-31T23:59:58", "2025-02-01T00:00:10")}
    assert "from 2025-01-31T23:59:51.001000Z to 2025-02-01T00:00:20.001000Z" in reason


def test_a_crossed_snapshot_and_a_held_back_day_are_told_apart(lake, tmp_path):
    rows = {"timestamp": [NOON, NOON + 1000], "symbol": SYMBOL, "bid_price_1": [1.0, 3.0], "ask_price_1": 2.0}
    pl.DataFrame(rows | {"bid_size_1": 1.0, "ask_size_1": 1.0}).write_parquet(tmp_path / "a.parquet")
    load(lake, tmp_path / "a.parquet", venue=VENUE)
    assert "snapshot of 2025-01-31T12:00:01.001000Z is crossed" in why(lake.address, "2025-01-31T12:00:02")
    give_verdicts(lake, hold=[DAYS[1]])
    assert "held back, as its books failed level_order" in why(lake.address, "2025-01-31T12:00:00.5")


def test_a_store_and_a_training_set_show_as_html(minutes):
    assert all(
        each in minutes._repr_html_() for each in (SYMBOL, "book_state@1", "2025-02-01", "<td>4,320</td>")
    )
    asked = requests("01-30T12:00:30", "01-30T12:02:30").with_columns(pl.lit("<b>").alias("<i>"))
    page = minutes.training_set(["book_state:mid", "<i>"], [Return("5m")], requests=asked)._repr_html_()
    assert "TrainingSet of 2 rows" in page and "<td>mid</td><td>feature</td><td>0</td><td>300721</td>" in page
    assert "&lt;b&gt;" in page and "<b>" not in page and "<i>" not in page
