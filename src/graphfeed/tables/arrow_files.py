"""Parquet and Arrow files, as a schema and a stream of record batches."""

import contextlib
import json
from collections import Counter
from collections.abc import Iterator
from typing import TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq

from graphfeed._runtime.parallel import thread_count
from graphfeed.errors import FeatureError, GraphfeedError
from graphfeed.io.input_file import InputFile
from graphfeed.tables.array_layouts import kind_of
from graphfeed.tables.reporting import first_few

BATCH_ROWS = 1 << 14
#: What pandas calls the column of an index that has no name.
NAMELESS_INDEX = "__index_level_0__"

_Reader: TypeAlias = pq.ParquetFile | pa.ipc.RecordBatchFileReader | pa.RecordBatchReader


@contextlib.contextmanager
def _reader(file: InputFile, verify: bool) -> Iterator[_Reader]:
    kind = kind_of(file, raw=False)
    if kind not in ("Parquet", "Arrow"):
        raise FeatureError(f"{file.path!r} is neither Parquet nor Arrow, among files that are")
    # Arrow decompresses on a pool whose size ignores a quota, and is the user's to set.
    options = pa.ipc.IpcReadOptions(use_threads=pa.cpu_count() <= thread_count(None))
    try:
        with file.open(verify) if file.remote else pa.OSFile(file.path) as stream:
            if kind == "Parquet":
                yield pq.ParquetFile(
                    stream, pre_buffer=file.remote, page_checksum_verification=True
                )
            elif file.head.startswith(b"ARROW1"):
                yield pa.ipc.open_file(stream, options=options)
            else:
                yield pa.ipc.open_stream(stream, options=options)
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, GraphfeedError | FileNotFoundError | MemoryError):
            raise
        raise FeatureError(f"{file.path!r} cannot be read as {kind}: {str(error)!r}") from None


def _schema(reader: _Reader) -> pa.Schema:
    return reader.schema_arrow if isinstance(reader, pq.ParquetFile) else reader.schema


def read_schema(file: InputFile) -> pa.Schema:
    with _reader(file, True) as reader:
        return _schema(reader)


def count_rows(file: InputFile) -> int | None:
    """None for Arrow's formats, which tell it only when they are read."""
    with _reader(file, True) as reader:
        return reader.metadata.num_rows if isinstance(reader, pq.ParquetFile) else None


def pandas_index(schema: pa.Schema) -> tuple[list[str], tuple[str, range] | None]:
    """The columns that hold a data frame's index, or the name and ids of one that is a range.

    pandas stores such a range as its ends alone, and not as a column.
    """
    index = json.loads((schema.metadata or {}).get(b"pandas", "{}")).get("index_columns", [])
    ranges = (
        (r.get("name") or NAMELESS_INDEX, range(r["start"], r["stop"], r["step"]))
        for r in index
        if isinstance(r, dict) and r.get("kind") == "range"
    )
    return [each for each in index if isinstance(each, str)], next(ranges, None)


def read_batches(
    file: InputFile, names: list[str], verify: bool, others: list[str] | None = None
) -> Iterator[dict[str, pa.Array]]:
    """Some rows at a time, as an Arrow array for each of `names`.

    The file's other columns, less a data frame's index, are added to `others`.
    """
    with _reader(file, verify) as reader:
        schema = _schema(reader)
        index, ids = pandas_index(schema)[1] or (None, range(0))
        stored = [name for name in names if name != index or name in schema.names]
        check_columns(schema, stored, file.path)
        if others is not None:
            others += sorted(set(schema.names) - {*names, *pandas_index(schema)[0]})
        for batch in _batches(reader, stored):
            columns = {name: batch.column(name) for name in stored}
            if index is not None and len(stored) < len(names):
                if len(ids) < len(batch):
                    raise FeatureError(f"the pandas index of {file.path!r} does not fit its rows")
                columns[index], ids = pa.array(ids[: len(batch)], pa.int64()), ids[len(batch) :]
            yield columns
    file.check_unchanged()


def stream_columns(file: InputFile, names: list[str]) -> Iterator[pa.RecordBatch]:
    """Stored columns. A local Parquet file is read by the page, however long its row groups are."""
    with _reader(file, True) as reader, contextlib.ExitStack() as stack:
        check_columns(_schema(reader), names, file.path)
        if isinstance(reader, pq.ParquetFile) and not file.remote:
            stream = stack.enter_context(pa.OSFile(file.path))
            reader = pq.ParquetFile(
                stream, buffer_size=1 << 17, pre_buffer=False, page_checksum_verification=True
            )
        yield from _batches(reader, names)


def check_columns(schema: pa.Schema, names: list[str], path: str) -> None:
    counts = Counter(schema.names)
    for name in names:
        if counts[name] != 1:
            found = first_few(schema.names)
            raise FeatureError(f"{path!r} needs one column {name!r}, but has {found}")


def _batches(reader: _Reader, names: list[str]) -> Iterator[pa.RecordBatch]:
    if isinstance(reader, pq.ParquetFile):
        for group in range(reader.num_row_groups):  # one at a time, or it buffers them all
            yield from reader.iter_batches(BATCH_ROWS, [group], names, use_threads=False)
    elif isinstance(reader, pa.ipc.RecordBatchFileReader):
        yield from map(reader.get_batch, range(reader.num_record_batches))
    else:
        yield from reader
