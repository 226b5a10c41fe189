import json
import random
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest

from depthstore.errors import InputError
from depthstore.ingest.parsing.recordings import scan
from depthstore.ingest.parsing.recordings.keys import Keys
from depthstore.ingest.parsing.recordings.lines import Scanner
from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.ingest.readers import bybit_stream
from depthstore.ingest.sources.options import Options
from tests.streams import random_bybit, write


def scanned(line, keys=bybit_stream.DIALECT.keys):
    return list(Scanner(SourceFile("file.jsonl"), keys).scan(memoryview(bytearray(line + b"\n"))))[-1]


def random_decimal(rng):
    digits = lambda most: "".join(rng.choices("0123456789", k=rng.randint(1, most)))  # noqa: E731
    text = str(int(digits(rng.choice([3, 12, 22]))) + 1)
    if rng.random() < 0.8:
        text = (
            rng.choice([text, "0"]) + "." + digits(rng.choice([3, 10, 28])) + "1" + "0" * rng.choice([0, 8])
        )
    return text + rng.choice(["", "", "", "e-7", "E+3"])


def test_decimals_equal_float_of_their_text():
    rng = random.Random(0)
    levels = [[random_decimal(rng), random_decimal(rng)] for _ in range(20_000)]
    levels += [["9007199254740993", "0.3"], ["0.00000000000000000000001", "9007199254740.992"]]
    for separators in ((",", ":"), (" , ", " : ")):
        _, price, size = scanned(json.dumps({"a": [], "b": levels}, separators=separators).encode()).messages(
            np.arange(1)
        )
        assert list(zip(price, size, strict=True)) == [(float(p), float(s)) for p, s in levels]


def test_texts_that_recur_or_nearly_do_keep_their_own_values():
    """More texts than the lookup has slots, of every length around its limit, and many that share a start."""
    rng = random.Random(4)
    stems = ["".join(rng.choices("123456789", k=18)) for _ in range(6_000)]
    texts = [stem[:3] + "." + stem[3:length] for stem in stems for length in range(4, 18)]
    levels = [[rng.choice(texts), rng.choice([*rng.sample(texts, 2), "0", "0.00"])] for _ in range(200_000)]
    line = json.dumps({"b": levels, "a": []}, separators=(",", ":")).encode()
    _, price, size = scanned(line).messages(np.arange(1))
    assert list(zip(price, size, strict=True)) == [(float(p), float(s)) for p, s in levels]


@pytest.mark.parametrize("level", [b'["0","1"]', b'["1\0","0"]', b'["1",""]', b'["1","0\n"]', b'["1","0."]'])
def test_a_bad_level_is_refused_among_good_ones_like_it(level):
    good = b",".join([b'["1","0"]'] * 20)
    with pytest.raises(InputError, match=r"line 1: (a level is not|the JSON is cut short)"):
        scanned(b'{"a":[],"b":[%s,%s,%s]}' % (good, level, good)).messages(np.arange(1))


def test_times_equal_those_of_datetime():
    rng, texts, expected = random.Random(2), [], []
    for _ in range(3_000):
        micros = rng.randrange(1_010_000_000 * 10**6, 4_100_000_000 * 10**6)
        zone = rng.choice([UTC, timezone(timedelta(hours=8)), timezone(-timedelta(hours=3, minutes=30))])
        iso = (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=micros)).astimezone(zone)
        seconds = f"{micros // 10**6}.{micros % 10**6:06}"
        iso = iso.isoformat(rng.choice("T "), "microseconds").replace("+00:00", rng.choice(["Z", "987Z"]))
        texts += [f'"{iso}"', seconds, f'"{seconds}9"', str(micros), f"{micros}999", str(micros // 1000)]
        expected += [*[micros] * 5, micros // 1000 * 1000]
    lines = scanned("\n".join(f'{{"ts":{text}}}' for text in texts).encode())
    assert lines.times(np.arange(len(texts)), "ts").tolist() == expected


@pytest.mark.parametrize(
    "text",
    [
        '"2025-02-29T00:00:00Z"',
        '"2025-01-30T12:00:00"',
        '"2025-01-30"',
        "17382384000",
        "1738238400e3",
        "true",
    ],
)
def test_what_is_no_time_is_refused(text):
    with pytest.raises(InputError, match="is not a time"):
        scanned(f'{{"ts":{text}}}'.encode()).times(np.arange(1), "ts")


@pytest.mark.parametrize(
    ("keys", "level"),
    [
        (Keys(bids="b", asks="a", extras=True), lambda p, s: [p, s, "0", "12"]),
        (Keys(bids="b", asks="a", extras=True), lambda p, s: [p, s, "1738238400.123456", "r"]),
        (Keys(bids="b", asks="a", level=("px", "sz")), lambda p, s: {"n": 3, "sz": s, "px": p}),
    ],
)
def test_other_forms_of_level_are_refused_or_read_as_json_reads_them(keys, level):
    rng, accepted = random.Random(5), 0
    for attempt in range(2_000):
        levels = [level(f"{rng.randint(1, 999)}.5", str(rng.randint(0, 99))) for _ in range(8)]
        line = bytearray(json.dumps({"a": levels[4:], "b": levels[:4]}, separators=(",", ":")).encode())
        at = rng.randrange(7, len(line))
        line[at : at + rng.choice([1, 3]) * (attempt % 4 > 0)] = bytes(
            rng.choices(b'01.,"[]{} ', k=attempt % 4 // 2)
        )
        try:
            _, price, size = scanned(bytes(line), keys).messages(np.arange(1))
        except InputError:
            assert attempt % 4
            continue
        read = json.loads(line)
        pairs = [
            each[:2] if isinstance(each, list) else (each["px"], each["sz"]) for each in read["b"] + read["a"]
        ]
        assert list(zip(price, size, strict=True)) == [(float(p), float(s)) for p, s in pairs]
        accepted += 1
    assert accepted > 500


def test_key_order_and_unknown_values_do_not_matter():
    line = rb'{"x":[{"u":1,"b":2},null,-1.5e3,"\u00e9\"]"],"data":{"a":[[3,4.5]],"u":9,"b":[["1","2"]]},"ok":true}'
    lines = scanned(line)
    messages, price, size = lines.messages(np.arange(1))
    assert (messages["bids"][0], list(price), list(size)) == (1, [1, 3], [2, 4.5])
    assert lines.numbers(np.arange(1), "u") == [9]


def test_a_garbled_line_is_refused_or_read_as_json_reads_it():
    rng = random.Random(1)
    lines = [json.dumps(each, separators=(",", ":")).encode() for each in random_bybit(1, 60)]
    lines = [line[:-1] + b',"z":[true,null,{"k":-1.0e2},"\\n"]}' for line in lines if len(line) < 400]
    accepted = 0
    for _ in range(12_000):
        line = bytearray(rng.choice(lines))
        at = rng.randrange(1, len(line))
        line[at : rng.choice([at, at + 1, at + 1, at + 5, len(line)])] = bytes(
            rng.choices(b'0123456789.,:"[]{}-eE \\ut\x00x', k=rng.choice([0, 1, 1, 2]))
        )
        try:
            found = scanned(bytes(line))
            found.require_sound(np.arange(1))
        except InputError as error:
            assert str(error).startswith("file.jsonl, line 1: ")
            continue
        expected = json.loads(line)
        data = expected.get("data", {})
        if isinstance(data.get("b"), list) and isinstance(data.get("a"), list):
            _, price, size = found.messages(np.arange(1))
            assert list(zip(price, size, strict=True)) == [
                (float(p), float(s)) for p, s in data["b"] + data["a"]
            ]
            assert found.values("u")[0] in (data.get("u"), scan.MISSING, scan.NOT_WHOLE)
            accepted += 1
    assert accepted > 1_000


@pytest.mark.parametrize("block_bytes", [1, 97, 4096, 1 << 22])
def test_any_block_boundary_gives_what_json_gives(tmp_path, block_bytes):
    messages = random_bybit(2, 120)
    file = SourceFile(write(tmp_path / "day.data", messages), block_bytes)
    batches = list(bybit_stream.read(file, Options(venue="bybit-spot")))
    levels = [(float(p), float(s)) for each in messages for p, s in each["data"]["b"] + each["data"]["a"]]
    assert [
        level for batch in batches for level in zip(batch.price.values(), batch.size.values(), strict=True)
    ] == levels
    read = np.concatenate([batch.messages for batch in batches])
    assert read[["ts", "available_at", "update_id", "bids"]].tolist() == [
        (each["cts"] * 1000, each["ts"] * 1000, each["data"]["u"], len(each["data"]["b"]))
        for each in messages
    ]


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ('"u":', '"v":', 'no valid "u"'),
        ('"b":[', '"b":[["-1","2"]],"x":[', "a level is not"),
        ('"b":[', '"b":[["1","2","3"]],"x":[', "a level is not"),
        ('"b":[', '"b":[["1","nan"]],"x":[', "a level is not"),
        ('"b":[', '"b":[["0.0","1"]],"x":[', "positive price"),
        ('"b":[', '"b":[["1","1e999"]],"x":[', "out of range"),
        ('"a":', '"b":', "appears twice"),
        ('"ts":17', '"ts":', "not a time"),
        ('"delta"', '"dxlta"', "snapshot or delta"),
        ('"s":"ABC', '"s":"XBC', "XBCUSDT"),
        ("}", "", "cut short"),
    ],
)
def test_errors_name_the_file_and_line(tmp_path, old, new, problem):
    path = write(tmp_path / "day.data", random_bybit(3, 30))
    lines = path.read_text().splitlines()
    lines[16] = lines[16].replace(old, new, 1)
    path.write_text("\n".join(lines))
    with pytest.raises(InputError, match=f"day.data, line 17: .*{problem}"):
        list(bybit_stream.read(SourceFile(path, 2000), Options(venue="bybit-spot")))
