"""PyArrow's Parquet writer uses one core. This has it encode several tables at once, and joins their pages."""

from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from depthstore.lake.parquet.frame import Frame, Placed

_MOST_THREADS = 4
_Group = tuple[int, pa.Buffer, list[Placed]]


class ParallelParquet:
    def __init__(self, frame: Frame, options: Mapping[str, Any]) -> None:
        self._frame, self._options, self._threads = frame, options, min(pa.cpu_count(), _MOST_THREADS)
        self._pool = ThreadPoolExecutor(self._threads)
        self._coming: deque[Future[list[_Group]]] = deque()

    def write_table(self, rows: pa.Table, row_group_rows: int) -> None:
        self._coming.append(self._pool.submit(self._encoded, rows, row_group_rows))
        self._catch_up(self._threads)

    def close(self) -> None:
        with self._pool:
            self._catch_up(0)
        self._frame.close()

    def _catch_up(self, behind: int) -> None:
        while len(self._coming) > behind:
            for group in self._coming.popleft().result():
                self._frame.add(*group)

    def _encoded(self, rows: pa.Table, row_group_rows: int) -> list[_Group]:
        sink = pa.BufferOutputStream()
        pq.write_table(rows, sink, row_group_rows, **self._options)
        file = sink.getvalue()
        footer, groups = pq.read_metadata(pa.BufferReader(file)), []
        for group in map(footer.row_group, range(footer.num_row_groups)):
            chunks = [group.column(i) for i in range(group.num_columns)]
            pages = file[_start(chunks[0]) : _start(chunks[-1]) + chunks[-1].total_compressed_size]
            columns = [_placed(chunk) for chunk in chunks]
            assert sum(column.size for column in columns) == len(pages), "PyArrow left room between columns"
            groups.append((group.num_rows, pages, columns))
        return groups


def _start(chunk: pq.ColumnChunkMetaData) -> int:
    return int(chunk.dictionary_page_offset if chunk.has_dictionary_page else chunk.data_page_offset)


def _placed(chunk: pq.ColumnChunkMetaData) -> Placed:
    known = chunk.statistics if chunk.physical_type == "INT64" else None
    return Placed(
        chunk.total_compressed_size,
        chunk.total_uncompressed_size,
        chunk.data_page_offset - _start(chunk),
        chunk.encodings,
        (known.null_count, known.min_raw, known.max_raw) if known and known.has_min_max else None,
    )
