"""Any venue in any wrapper, from a file or line by line."""

import gzip
import json

import pytest

from depthstore.errors import DepthstoreError, InputError
from depthstore.ingest.pipeline import ingest
from depthstore.ingest.sources.options import Options
from depthstore.ingest.sources.registry import RECORDINGS
from depthstore.ingest.stream import FrameStream
from depthstore.lake import Lake
from tests.ingest.readers import wrappers
from tests.ingest.readers.samples import as_rows, batches, lines, make_recordings, only, rows, written
from tests.streams import NOON, bybit, diff, gaps, load, query, rest, write

SAMPLES = ("bybit books", "binance recording", "okx", "hyperliquid", "kraken-v1", "kraken-v2", "coinbase")
BIDS, ASKS = [(99, 1), (98, 2)], [(101, 3), (102, 4)]
BYBIT = {"venue": "bybit-spot"}
UNUSED = (
    '{"topic":"orderbook.rpi.A","type":"delta","ts":1,"data":{"s":"A","b":[["99","1","2"]],"a":[[]],"u":1}}',
    '{"e":"kline","E":1738195200000,"s":"OTHER","k":{"T":1838195200000,"s":"OTHER","B":"0"}}',
    '{"stream":"abcusdt@rpiDepth","data":{"e":"depthUpdate","U":1,"u":2,"b":[],"a":[]}}',
    '[7,{"a":["13.25",35,"35.7"],"b":["13.23",185,"185.1"]},"ticker","A/B"]',
    '{"channel":"status","arg":{"channel":"tickers"},"data":[{"ts":"x"},{"ts":"y"}]}',
    "[]",
)


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    return make_recordings(tmp_path_factory.mktemp("recordings"))


@pytest.fixture(params=SAMPLES)
def recording(request, recordings):
    *_, text, options = recordings[request.param]
    return wrappers.received_frames(text), options


def test_every_venue_is_tried(recordings):
    assert {recordings[name][0] for name in SAMPLES} == set(RECORDINGS)


@pytest.mark.parametrize("wrapper", [*wrappers.WITH_TIMES, *wrappers.WITHOUT_TIMES])
def test_the_wrapper_changes_nothing(tmp_path, recording, wrapper):
    pairs, options = recording
    plain = wrappers.leading_time if wrapper in wrappers.WITH_TIMES else wrappers.bare
    expected = as_rows(batches(written(tmp_path, plain(pairs)), **options), received_at=True)
    path = written(tmp_path, (wrappers.WITH_TIMES | wrappers.WITHOUT_TIMES)[wrapper](pairs))
    for block_bytes in (997, 1 << 20):
        assert as_rows(batches(path, block_bytes, **options), received_at=True) == expected != {}


def test_frames_that_are_not_used_change_nothing(tmp_path, recording):
    pairs, options = recording
    mixed = [*pairs[:3], *((pairs[2][0], frame) for frame in UNUSED), *pairs[3:]]
    expected = rows(written(tmp_path, wrappers.leading_time(pairs)), **options)
    assert rows(written(tmp_path, wrappers.leading_time(mixed)), **options) == expected


@pytest.mark.parametrize("wrapper", ["tardis", "old cryptofeed", "cryptofeed"])
def test_lines_pushed_one_by_one_give_the_files_rows(tmp_path, recording, wrapper):
    pairs, options = recording
    text = wrappers.WITH_TIMES[wrapper](pairs).encode()
    stream, pushed, errors = FrameStream("live", Options(**options)), [], []
    sent = text.splitlines(keepends=True)
    sent.insert(-4, sent[-9][:60] + b"\n" if wrapper == "cryptofeed" else b"{garbled\n")
    for block in (*sent[:-8], b"".join(sent[-8:])):
        new, skipped = stream.push(block)
        pushed, errors = pushed + new, errors + skipped
    assert [error.line for error in errors] == [len(sent) - 4]

    def levels(streams):
        """Binance's snapshots are given in order of arrival, and not brought forward."""
        return {
            key: [
                (row["ts"], row.get("bids"), row.get("price")) for row in stream if not row.get("is_snapshot")
            ]
            for key, stream in streams.items()
        }

    assert levels(as_rows(pushed)) == levels(rows(written(tmp_path, text), **options))


def test_a_stream_skips_a_bad_message_and_raises_for_a_missing_option():
    texts = [json.dumps(bybit("snapshot", u, NOON, BIDS, ASKS)) for u in (1, 2, 3)]
    block = lines("{", texts[0], texts[1].replace('"99"', '"-1"'), texts[2]).encode()
    pushed, errors = FrameStream("live", Options(**BYBIT)).push(block)
    assert [each.messages["update_id"].tolist() for each in pushed] == [[1, 3]]
    assert sorted(error.line for error in errors) == [1, 3]
    with pytest.raises(InputError, match="--venue bybit-linear"):
        FrameStream("live", Options()).push(block)


def test_a_mapping_names_the_receive_time_and_its_zone(tmp_path):
    frame = json.dumps(bybit("snapshot", 1, NOON, BIDS, ASKS))
    path = written(tmp_path, f'{{"a":"2025-01-31 21:00:00.25","b":{NOON + 7},"frame":{frame}}}\n')
    with pytest.raises(InputError, match=r"several times \(a, b\)"):
        only(path, **BYBIT)
    mapping = {"kind": "frames", "received_at": "a"}
    with pytest.raises(InputError, match=r"line 1: .*Pass --tz"):
        only(path, mapping=mapping, **BYBIT)
    assert only(path, mapping=mapping, tz="Asia/Tokyo", **BYBIT)[0]["available_at"] == (NOON + 250) * 1000
    with pytest.raises(InputError, match="names the key 'c'"):
        only(path, mapping=mapping | {"payload": "c"}, **BYBIT)
    with pytest.raises(DepthstoreError, match="number 1: price"):
        only(path, mapping=mapping | {"price": "c"}, **BYBIT)


def test_a_recording_is_read_again_only_for_a_mapping_of_frames(lake, tmp_path):
    path = write(tmp_path / "day", [bybit("snapshot", 1, NOON, BIDS, ASKS) | {"seen": NOON + 40}])
    load(lake, path, **BYBIT)
    for settings, read, delay in (('price = "rate"', 0, 1), ('kind = "frames"\nreceived_at = "seen"', 1, 41)):
        lake.storage.put("depthstore.toml", f"[[ingest.mappings]]\n{settings}\n".encode())
        assert len(load(Lake(lake.address), path).read) == read
        assert query(lake, f"select epoch_ms(available_at) - {NOON} from books").rows() == [(delay,)]


def test_a_growing_array_gives_its_whole_frames_and_a_fault_names_the_frame(lake, tmp_path):
    text = json.dumps([bybit("snapshot", u, NOON + u, BIDS, ASKS) for u in (1, 2, 3)])
    path = written(tmp_path, text[:-20])
    assert load(lake, path, **BYBIT).read[0].unfinished and query(lake, "from books").height == 2
    with pytest.raises(InputError, match="last bracket never closes"):
        only(path, **BYBIT)
    with pytest.raises(InputError, match='in frame 2, the message has no valid "u"'):
        only(written(tmp_path, text.replace('"u": 2', '"v": 2')), **BYBIT)


def test_a_recording_of_unused_channels_says_so(lake, tmp_path, caplog):
    load(lake, written(tmp_path, lines(UNUSED[0])), **BYBIT)
    assert "it gives no rows" in caplog.text


def diffs(symbol, price=99):
    messages = [
        diff(1 + 10 * k, 10 + 10 * k, NOON + 1000 * k, [(price, k + 5)], stream=None)[1] for k in range(4)
    ]
    return json.dumps([each | {"s": symbol} for each in messages])


BOOKS = (
    f"select symbol, update_id, bid_size_1, epoch_ms(available_at) - {NOON} - 1 from books order by sequence"
)


def test_a_snapshot_in_a_file_of_its_own_takes_its_time_and_symbol_from_the_diffs(lake, tmp_path):
    snapshot = written(tmp_path, json.dumps(rest(25, 0, BIDS, ASKS)[1], indent=1), "in/snapshot.json")
    written(tmp_path, diffs("OTHERUSDT", price=7), "in/other.json")
    assert "no diff in a neighbouring file" in str(ingest(lake, [snapshot]).failed[0])
    written(tmp_path, gzip.compress(diffs("ABCUSDT").encode()), "in/updates.json.gz")
    load(lake, snapshot.parent)
    assert query(lake, BOOKS).rows() == [
        ("ABCUSDT", 25, 1, 2000),
        ("ABCUSDT", 30, 7, 2000),
        ("ABCUSDT", 40, 8, 3000),
    ]


def test_old_cryptofeed_keeps_its_snapshots_in_another_file(lake, tmp_path):
    reply = json.dumps(rest(25, 0, BIDS, ASKS)[1])
    address = "https://example.test/depth?symbol=ABCUSDT&limit=1000"
    written(
        tmp_path, f'{address} -> {NOON // 1000 + 2}.5: {reply} header: {{"a": 1}}\n', "in/BINANCE.http.0.0"
    )
    written(tmp_path, diffs("ABCUSDT"), "in/BINANCE.ws.1.0")
    load(lake, tmp_path / "in")
    assert query(lake, BOOKS).rows() == [
        ("ABCUSDT", 25, 1, 2500),
        ("ABCUSDT", 30, 7, 2500),
        ("ABCUSDT", 40, 8, 3000),
    ]
    assert {gap[-1] for gap in gaps(lake)} <= {"no_snapshot"}


def test_a_first_frame_with_no_receive_time_does_not_hide_the_others(tmp_path):
    wrapped = ({"at": at, "m": bybit("snapshot", 1, NOON, BIDS, ASKS)} for at in (None, NOON + 5))
    read = only(written(tmp_path, lines(*map(json.dumps, wrapped))), **BYBIT)
    assert [each["received_at"] for each in read] == [-1, (NOON + 5) * 1000]


def test_frames_of_a_second_venue_are_reported(lake, tmp_path, caplog):
    load(lake, write(tmp_path / "mixed", [bybit("snapshot", 1, NOON, BIDS, ASKS), diff(1, 1, NOON)]), **BYBIT)
    assert "its frames of binance are left out" in caplog.text
