"""Databento's binary encoding. Its own library turns the records into the columns of its CSV files."""

import io
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl
from databento_dbn import Compression, DBNDecoder, DBNError, Encoding, Metadata, Schema, Transcoder

from depthstore.errors import InputError
from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.ingest.parsing.tabular import LINE

_MBP_10 = Schema("mbp-10")
_METADATA_PIECE = 4_096


def mbp_10_frames(file: SourceFile, types: Mapping[str, Any]) -> Iterator[pl.DataFrame]:
    """These columns, with raw prices and times, and each record's number as `LINE`."""
    try:
        if (schema := _metadata(file).schema) not in (_MBP_10, None):
            raise file.error(f"this is Databento's schema {schema}, and only mbp-10 is read. Request that.")
        yield from _frames(file, types)
    except (DBNError, pl.exceptions.PolarsError) as error:
        raise _damaged(file, str(error).partition("\n")[0]) from None


def _metadata(file: SourceFile) -> Metadata:
    decoder = DBNDecoder()
    with file.open() as stream:
        while piece := stream.read(_METADATA_PIECE):
            decoder.write(piece)
            if (found := decoder.decode()) and isinstance(found[0], Metadata):
                return found[0]
    raise _damaged(file, "it ends within its metadata")


def _frames(file: SourceFile, types: Mapping[str, Any]) -> Iterator[pl.DataFrame]:
    text, header, done = io.BytesIO(), b"", 0
    transcoder = Transcoder(
        text, Encoding("csv"), Compression("none"), pretty_px=False, pretty_ts=False, schema=_MBP_10
    )
    with file.open() as stream:
        while piece := stream.read(4 * file.block_bytes):
            transcoder.write(piece)
            transcoder.flush()
            text.seek(0)
            header = header or text.readline()
            if lines := text.read():
                frame = pl.read_csv(header + lines, columns=list(types), schema_overrides=types)
                yield frame.with_columns(pl.int_range(done + 1, done + 1 + frame.height).alias(LINE))
                done += frame.height
            text.seek(0)
            text.truncate()
    if transcoder.buffer():
        raise _damaged(file, f"it ends within record {done + 1:,}")


def _damaged(file: SourceFile, problem: str) -> InputError:
    return file.error(f"the DBN file is cut short or damaged ({problem}). Download or copy it again.")
