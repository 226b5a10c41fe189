"""What recorders put around frames. Each wrapper takes pairs of a receive time in µs and a frame's text."""

import json
import re

from depthstore.times import from_micros


def received_frames(text):
    """The frames of a recording's lines, each received when the line says, or else a second after the last."""
    pairs = []
    for number, line in enumerate(text.decode().splitlines()):
        time, frame = re.fullmatch(r"(\d*) ?(.*)", line).groups()
        pairs.append((int(time) // 1000 if time else 1_738_195_300_000_123 + number * 10**6, frame))
    return pairs


def seconds(micros):
    return f"{micros // 10**6}.{micros % 10**6:06}"


def iso(micros, zone="Z"):
    return from_micros(micros).strftime("%Y-%m-%dT%H:%M:%S.%f") + zone


def each(line, *opening):
    return lambda pairs: "".join(f"{text}\n" for text in (*opening, *(line(*pair) for pair in pairs)))


_INSTRUMENTS = json.dumps({"data": [{"instId": "A", "b": [[1]], "s": "B", "T": 5, "pad": "x" * 300_000}]})
leading_time = each(lambda at, frame: f"{at} {frame}")
WITH_TIMES = {
    "nanoseconds and a tab": each(lambda at, frame: f"{at}999\t{frame}"),
    "seconds and a comma": each(lambda at, frame: f"{seconds(at)},{frame}", "pong"),
    "tardis": each(lambda at, frame: f"{iso(at, '9Z')} {frame}\n"),
    "old cryptofeed": each(
        lambda at, frame: f"{seconds(at)}: {frame}",
        'configuration: {"trades":["A"]}',
        "wss://example.test/ws <-> 1738195200.5",
        'wss://example.test/ws <- 1738195200.6: {"op":"subscribe"}',
        "1738195200.7: pong",
    ),
    "cryptofeed": each(
        lambda at, frame: f'{{"t":"recv","conn":"ws.1","ts":{seconds(at)},"data":{json.dumps(frame)}}}',
        '{"t":"header","format":2,"recorded":1738195200.1}',
        json.dumps(
            {"t": "http", "ts": 1738195200.2, "url": "https://example.test/all", "data": _INSTRUMENTS}
        ),
        '{"t":"connect","conn":"ws.1","ts":1738195200.3,"addr":"wss://example.test/ws"}',
        '{"t":"recv","conn":"ws.1","ts":1738195200.4,"data":"pong"}',
    ),
    "object": each(
        lambda at, frame: f'{{"msg": {frame}, "n": [1, "]"], "local_time": "{iso(at, "+00:00")}"}}'
    ),
    "unicode escapes": each(
        lambda at, frame: f'{{"t":{at},"m":{json.dumps(frame + chr(10))}}}'.replace('\\"', "\\u0022")
    ),
    "array of objects": lambda pairs: json.dumps([{"at": at, "raw": json.loads(text)} for at, text in pairs]),
}
bare = each(lambda at, frame: frame)
WITHOUT_TIMES = {
    "array": lambda pairs: "[" + ",".join(frame for _, frame in pairs) + "]",
    "indented array": lambda pairs: json.dumps([json.loads(frame) for _, frame in pairs], indent=2),
}
