import gzip
import zipfile

import pyarrow as pa
import pytest

from depthstore.errors import InputError
from depthstore.ingest.parsing.source_file import MAX_LINE_BYTES, SourceFile
from depthstore.ingest.readers import bybit_stream
from depthstore.ingest.sources.options import Options
from tests.streams import NOON, bybit, write

TEXT = b"".join(b"line %d\n" % (i * i) for i in range(5_000))


def packed(path, how, content=TEXT):
    if how in ("deflated", "stored"):
        with zipfile.ZipFile(
            path, "w", zipfile.ZIP_DEFLATED if how == "deflated" else zipfile.ZIP_STORED
        ) as archive:
            archive.writestr("day.data", content)
            archive.writestr("__MACOSX/._day.data", b"x")
    else:
        halves = content[:1000], content[1000:]
        path.write_bytes(b"".join(pa.compress(half, how, asbytes=True) for half in halves))
    return path


def text_of(path):
    return b"".join(bytes(block.data) for block in SourceFile(path, 3000).blocks())


@pytest.mark.parametrize("how", ["deflated", "stored", "gzip", "zstd"])
def test_a_whole_file_is_read_and_a_cut_one_refused(tmp_path, how):
    path = packed(tmp_path / "day", how)
    assert text_of(path) == TEXT
    whole = path.read_bytes()
    for size in (10, len(whole) // 2, len(whole) - 3):
        path.write_bytes(whole[:size])
        with pytest.raises(InputError, match=r"cut short or damaged.*again"):
            text_of(path)


@pytest.mark.parametrize("how", ["deflated", "stored", "gzip"])
def test_a_flipped_bit_is_refused(tmp_path, how):
    path = packed(tmp_path / "day", how)
    whole = bytearray(path.read_bytes())
    whole[len(whole) // 2] ^= 1
    path.write_bytes(whole)
    with pytest.raises(InputError, match="damaged"):
        text_of(path)


def test_limits(tmp_path):
    path = tmp_path / "day"
    path.write_bytes(gzip.compress(b"one\n" + b"x" * (MAX_LINE_BYTES + 1), 1))
    with pytest.raises(InputError, match="line 2: the line is longer than the limit"):
        text_of(path)
    path.write_bytes(b"one\n" * 5_000 + b"x" * (MAX_LINE_BYTES + 1) + b"\n")
    with pytest.raises(InputError, match="line 5001: the line is longer than the limit"):
        text_of(path)
    path.write_bytes(text := b"one\n" * 5_000 + b"x" * (MAX_LINE_BYTES - 1) + b"\ntwo\n")
    assert text_of(path) == text
    path.write_bytes(pa.compress(b"\n" * (80 << 20), "zstd", asbytes=True))
    with pytest.raises(InputError, match="inflates past the limit"):
        list(SourceFile(path).blocks())
    write(path, [bybit("snapshot", 1, NOON, [(1, 1)] * 500_001)])
    with pytest.raises(InputError, match=r"line 1: .* limit of 500,000 levels"):
        list(bybit_stream.read(SourceFile(path), Options(venue="bybit-spot")))
