"""What every reader must do, whatever its format."""

import bz2
import gzip
import io
import lzma
import random
import tarfile
import zipfile

import pyarrow as pa
import pytest

from depthstore.errors import InputError
from depthstore.ingest import readers
from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.ingest.pipeline import ingest
from depthstore.ingest.sources.options import Options
from tests.ingest.readers.samples import make_samples, rows, written

SAMPLES = (
    *("okx archive", "okx trades", "okx", "hyperliquid", "kraken-v1", "kraken-v2", "coinbase"),
    *("bybit books", "binance recording", "tardis updates", "tardis snapshots", "binance aggTrades"),
    *("bybit trades", "crypto lake trades", "long table", "list table", "calendar"),
    *("tardis quotes", "binance bookTicker", "databento"),
)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    return make_samples(tmp_path_factory.mktemp("samples"))


class Sample:
    def __init__(self, folder, reader, name, text, options):
        self.folder, self.reader, self.name, self.text, self.options = folder, reader, name, text, options
        self.clean = self.read(text)

    def read(self, content, *block_bytes):
        return rows(written(self.folder, content, self.name), *block_bytes, **self.options)


@pytest.fixture(params=SAMPLES)
def sample(request, samples, tmp_path):
    return Sample(tmp_path, *samples[request.param])


def zipped(folder, text):
    with zipfile.ZipFile(folder / "packed.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("member", text)
    return (folder / "packed.zip").read_bytes()


def tarred(text):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as tar:
        member = tarfile.TarInfo("folder/member")
        member.size = len(text)
        tar.addfile(member, io.BytesIO(text))
    return packed.getvalue()


def packings(sample):
    return (
        pa.compress(sample.text, "lz4", True),
        lzma.compress(sample.text),
        bz2.compress(sample.text),
        tarred(sample.text),
        gzip.compress(sample.text),
        pa.compress(sample.text, "zstd", True),
        zipped(sample.folder, sample.text),
    )


def test_every_reader_has_a_sample(samples):
    assert set(samples) == set(SAMPLES)
    assert {reader for reader, *_ in samples.values()} == set(readers.NAMES)


def test_is_recognised_by_its_own_reader(sample):
    file = SourceFile(sample.folder / sample.name)
    assert readers.recognise(file, Options(**sample.options)) == sample.reader
    assert sum(map(len, sample.clean.values())) > 2


def test_no_row_is_available_before_it_happened(sample):
    market = [row for key, stream in sample.clean.items() if key != "releases" for row in stream]
    assert all(row["available_at"] >= row["ts"] for row in market)


@pytest.mark.parametrize("block_bytes", [11, 97, 1000])
def test_block_size_changes_nothing(sample, block_bytes):
    assert sample.read(sample.text, block_bytes) == sample.clean


def test_compression_changes_nothing(sample):
    for packed in packings(sample):
        assert sample.read(packed) == sample.clean


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: text.rstrip(),
        lambda text: b"\n" + text.replace(b"\n", b"\n\n"),
    ],
    ids=["crlf", "bom", "no final line end", "empty lines"],
)
def test_line_ends_change_nothing(sample, save):
    assert sample.read(save(sample.text)) == sample.clean


def test_a_header_alone_gives_no_rows(sample):
    header = sample.text.splitlines(keepends=True)[0]
    if b"{" in header or b"[[" in header:
        pytest.skip("the format has no header")
    assert sample.read(header) == {}


def test_a_half_downloaded_archive_is_refused(sample):
    for packed in packings(sample):
        with pytest.raises(InputError, match="cut short"):
            sample.read(packed[: len(packed) * 2 // 3])


def test_a_cut_line_is_refused_with_its_number(sample):
    *whole, last = sample.text.splitlines(keepends=True)
    with pytest.raises(InputError) as refusal:
        sample.read(b"".join(whole) + last[: len(last) // 2])
    assert refusal.value.line == len(whole) + 1


def test_garbled_bytes_never_crash(sample):
    rng, outcomes = random.Random(0), set()
    for _ in range(25):
        text = bytearray(sample.text)
        text[rng.randrange(len(text))] = rng.choice(b'\x00\xff",\n\r-.eZ[ ')
        try:
            sample.read(bytes(text))
        except InputError as error:
            outcomes.add(error.path)
    assert outcomes == {sample.folder / sample.name}


@pytest.mark.parametrize("content", [b"", b"\n", gzip.compress(b"")])
def test_an_empty_file_adds_nothing(lake, tmp_path, content):
    outcome = ingest(lake, [written(tmp_path, content)])
    assert (len(outcome.read), outcome.failed, outcome.days) == (1, [], set())
