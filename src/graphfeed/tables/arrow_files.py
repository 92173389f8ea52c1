"""Parquet and Arrow files, as a schema and a stream of record batches."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from graphfeed.errors import FeatureError, GraphfeedError
from graphfeed.io.input_file import InputFile
from graphfeed.tables.array_layouts import kind_of
from graphfeed.tables.reporting import first_few

BATCH_ROWS = 1 << 14


@contextlib.contextmanager
def _reader(source: InputFile, verify: bool) -> Iterator[Any]:
    kind = kind_of(source, raw=False)
    if kind not in ("Parquet", "Arrow"):
        raise FeatureError(f"{source.path!r} is neither Parquet nor Arrow, among files that are")
    try:
        with source.open(verify) if source.remote else pa.OSFile(source.path) as file:
            if kind == "Parquet":
                yield pq.ParquetFile(
                    file, pre_buffer=source.remote, page_checksum_verification=True
                )
            elif source.head.startswith(b"ARROW1"):
                yield pa.ipc.open_file(file)
            else:
                yield pa.ipc.open_stream(file)
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, GraphfeedError | FileNotFoundError | MemoryError):
            raise
        raise FeatureError(f"{source.path!r} cannot be read as {kind}: {error}") from None


def _schema(reader: Any) -> Any:
    return reader.schema_arrow if isinstance(reader, pq.ParquetFile) else reader.schema


def read_schema(source: InputFile) -> Any:
    with _reader(source, True) as reader:
        return _schema(reader)


def pandas_index(schema: Any) -> tuple[list[str], dict[str, Any] | None]:
    """The columns that hold a data frame's index, or the range that stands for it."""
    index = json.loads((schema.metadata or {}).get(b"pandas", "{}")).get("index_columns", [])
    ranges = [
        {**each, "name": each.get("name") or "__index_level_0__"}  # as pandas names a stored one
        for each in index
        if isinstance(each, dict) and each.get("kind") == "range"
    ]
    return [each for each in index if isinstance(each, str)], next(iter(ranges), None)


def read_batches(source: InputFile, names: list[str], verify: bool) -> Iterator[dict[str, Any]]:
    """Some rows at a time, as an Arrow array for each of `names`."""
    with _reader(source, verify) as reader:
        schema = _schema(reader)
        index, done = pandas_index(schema)[1] or {}, 0
        stored = [name for name in names if name in schema.names or name != index.get("name")]
        if missing := [name for name in stored if schema.names.count(name) != 1]:
            raise FeatureError(
                f"{source.path!r} needs one column {missing[0]!r}, "
                f"but has {first_few(schema.names)}"
            )
        for batch in _batches(reader, stored):
            columns = {name: batch.column(name) for name in stored}
            if len(stored) < len(names):  # pandas stores a range of ids as its ends alone
                ids = range(index["start"], index["stop"], index["step"])[done : done + len(batch)]
                if len(ids) != len(batch):
                    raise FeatureError(f"the pandas index of {source.path!r} does not fit its rows")
                columns[index["name"]] = pa.array(ids, pa.int64())
            done += len(batch)
            yield columns
    source.check_unchanged()


def _batches(reader: Any, names: list[str]) -> Iterator[Any]:
    if isinstance(reader, pq.ParquetFile):
        for group in range(reader.num_row_groups):  # one at a time, or it buffers them all
            yield from reader.iter_batches(BATCH_ROWS, [group], names, use_threads=False)
    elif isinstance(reader, pa.ipc.RecordBatchFileReader):
        yield from map(reader.get_batch, range(reader.num_record_batches))
    else:
        yield from reader
