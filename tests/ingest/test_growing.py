"""A recording that grows is parsed only from its new lines, and gives the rows of one reading."""

import random
from functools import partial

import pytest

from depthstore import simulate
from depthstore.ingest import readers
from depthstore.ingest.parsing.source_file import HEAD_BYTES, SourceFile
from depthstore.ingest.pipeline import ingest
from depthstore.ingest.sources.bookmark import read_on
from depthstore.ingest.sources.options import Options
from depthstore.lake import Lake
from depthstore.simulate.recordings import VENUES
from tests.ingest.readers.samples import as_rows
from tests.streams import load, query

MARKET = simulate.TickMarket(length="90s", depth=30, changes=20)
WRITERS = {
    "bybit": simulate.write_bybit,
    "binance": simulate.write_binance,
    "binance-spot": partial(simulate.write_binance, spot=True),
    **{venue: partial(simulate.write_recording, venue=venue) for venue in VENUES},
}


def text_of(path):
    with SourceFile(path).open() as stream:
        return stream.read()


@pytest.fixture
def parsed(monkeypatch):
    """The size of each block of lines that a reader is given."""
    sizes, whole_lines = [], SourceFile.whole_lines
    monkeypatch.setattr(
        SourceFile,
        "whole_lines",
        lambda file: (sizes.append(len(each)) or each for each in whole_lines(file)),
    )
    return sizes


def grow_and_compare(text, tmp_path, parsed, options):
    path, chance, before = tmp_path / "now.jsonl", random.Random(0), 0
    for size in [*sorted(chance.sample(range(HEAD_BYTES, len(text)), 3)), len(text), len(text)]:
        with path.open("ab") as recorder:
            recorder.write(text[before:size])
        files = SourceFile(path), SourceFile(path)
        for file in files:
            file.recorded_bytes = size
        reader = readers.reader(readers.recognise(files[0], options))
        expected = as_rows(reader.read(files[0], options), received_at=True)
        parsed.clear()
        found = as_rows(read_on(reader.DIALECT, files[1], options, tmp_path, True), received_at=True)
        assert (
            expected
            and repr(found) == repr({key: expected[key] for key in found})
            and len(found) == len(expected)
        )
        assert files[0].unfinished == files[1].unfinished
        assert sum(parsed) <= size - text.rfind(b"\n", 0, before)
        before = size


@pytest.mark.parametrize("venue", WRITERS)
def test_simulated_recordings(venue, tmp_path, parsed):
    (path,) = WRITERS[venue](MARKET, tmp_path / "whole")
    options = Options(venue="bybit-linear") if venue == "bybit" else Options()
    grow_and_compare(text_of(path), tmp_path, parsed, options)


def test_a_real_recording(real, tmp_path, parsed):
    grow_and_compare(text_of(real / "cryptofeed/OKX.ws.1.0"), tmp_path, parsed, Options())


@pytest.mark.parametrize(
    "fault", [None, "an old line is corrected", "the bookmark is damaged", "a line is garbled"]
)
def test_ingest(lake, tmp_path, parsed, fault):
    text, path = text_of(*simulate.write_bybit(MARKET, tmp_path / "whole")), tmp_path / "now.jsonl"
    for size in (len(text) * 7 // 10, len(text) * 8 // 10):
        path.write_bytes(text[:size])
        load(lake, path, venue="bybit-linear")
    if fault == "an old line is corrected":
        text = text[:HEAD_BYTES] + text[HEAD_BYTES:].replace(b'","0.0', b'","0.9', 1)
    elif fault == "the bookmark is damaged":
        (log,) = lake.storage.workspace.glob("*/log")
        log.write_bytes(log.read_bytes().replace(b"\x01", b"\x02", 900))
    elif fault:
        path.write_bytes(text + b"{garbled\n")
        (error,) = ingest(lake.latest(), [path]).failed
        assert error.line == text.count(b"\n") + 1
    path.write_bytes(text)
    parsed.clear()
    load(lake, path, venue="bybit-linear")
    assert fault or sum(parsed) < len(text) // 4
    load(fresh := Lake.create(tmp_path / "fresh"), path, venue="bybit-linear")
    for table in ("books", "book_updates"):
        assert query(lake, f"from {table}").equals(query(fresh, f"from {table}"))
