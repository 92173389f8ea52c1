"""From whatever the user has to a feature storage."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, TypeGuard, cast

import numpy as np
import torch

from graphfeed._runtime.parallel import on_threads
from graphfeed._util.aliases import DType, Fields, StorageOptions
from graphfeed._util.arguments import byte_count
from graphfeed._util.messages import listing
from graphfeed.errors import FeatureError
from graphfeed.features import redis
from graphfeed.features.file_storage import FileStorage, whole_shape
from graphfeed.features.file_versions import version_of
from graphfeed.features.memory import LEARNABLE, ArrayStorage, TensorStorage
from graphfeed.features.peers import peer_storage
from graphfeed.features.ranged import RangedStorage
from graphfeed.features.row_file import RowFile, is_row_file
from graphfeed.features.sparse_rows import SparseStorage, is_sparse
from graphfeed.features.storage import FeatureStorage, RowStorage
from graphfeed.io.file_series import AT_ONCE, check_complete, check_series, find_files
from graphfeed.io.input_file import InputFile
from graphfeed.io.urls import Url, local_path, redact, scheme_of
from graphfeed.tables.array_layouts import find_layout, given_shape, kind_of

KEEP_BYTES = 256 << 20
_RECIPE = ("key", "source_dtype", "columns", "id_column", "fill")
_OPTIONS = {
    "an array": {"source_dtype", "shape", "key", "keep_bytes", "verify"},
    "a table": {"columns", "id_column", "ids", "fill", "verify"},
    "graphfeed's own": {"keep_bytes", "verify"},
    "Redis": {"prefix", "source_dtype", "shape", "fill", "verify"},
}


def open_features(
    url: Url | Sequence[Url],
    *,
    dtype: DType | None = None,
    storage_options: StorageOptions | None = None,
    **options: object,
) -> FeatureStorage:
    """Open features, one row per id: a file, a folder or a list of parts, or a Redis server.

    Files may be local or remote, and their first bytes tell what they are: a `.npy`, `.npz` or
    safetensors file, a raw array, or a Parquet or Arrow table, or what `propagate`, `quantize` or
    `layerwise` wrote. A local array is mapped into memory, and a table is read whole. The storage
    can be pickled, and its copy opens the URL again. If a file changes, either gives the rows that
    were opened or raises `FeatureError`.

    Args:
        url: A path or a URL, which names a file, a folder of parts, parts by a `*` in its last
            name, or a Redis server. A list names the parts in order.
        dtype: The type to which rows are cast as they are fetched. By default they are not cast.
        storage_options: Arguments for the client of the file system or the server.
        **options: Those that the kind of data takes; the page on feature storages explains each.
            An array takes `key`, `source_dtype`, `shape`, `keep_bytes` and `verify`. A table takes
            `columns`, `id_column`, `ids`, `fill` and `verify`. Redis takes `prefix`,
            `source_dtype`, `shape`, `fill` and `verify`.

    Returns:
        A storage to attach to a loader. It has `shape`, `dtype`, `fetch` and `scan()`, which yields
            `(first id, rows)` for consecutive pieces.

    Raises:
        FileNotFoundError: There is no file at `url`.
        FeatureError: The data is damaged, is not numbers, or contradicts the options.
        TypeError: An option is not one that this kind of data takes.

    Example:
        ```python
        np.save("feat.npy", features)
        half = gf.open_features("feat.npy", dtype=torch.float16)
        assert half.fetch([3, 5], "cpu").shape == (2, 64)

        features.tofile("feat.bin")
        raw = gf.open_features("feat.bin", source_dtype="float32", shape=(-1, 64))
        assert raw.shape == (10_000, 64)
        ```
    """
    _check_options(options, set().union(*_OPTIONS.values()), "open_features")
    listed = isinstance(url, list | tuple)
    given = list(url) if isinstance(url, list | tuple) else [cast(Url, url)]
    if not given or not all(isinstance(each, str | os.PathLike) for each in given):
        raise TypeError(
            f"open_features needs a path, a URL or a list, but got {type(url).__name__}"
        )
    urls = [local_path(each) or os.fspath(each) for each in given]
    shown = (local_path(urls[0]) or redact(urls[0])) + ", ..." * (len(urls) > 1)
    storage: RowStorage
    if not listed and scheme_of(urls[0]) in redis.SCHEMES:
        _check_options(options, _OPTIONS["Redis"], "Redis")
        storage = redis.RedisStorage(urls[0], dtype, storage_options, **cast(Fields, options))
    else:
        files = [file for each in urls for file in find_files(each, storage_options)]
        versions = [version_of(file) for file in files]
        storage = _open_files(files, listed, shown, dtype, dict(options))
        storage.files = storage.undecoded().files = files
        storage.file_versions = versions
        storage.id_fingerprint = getattr(options.get("ids"), "_numbering", storage.id_fingerprint)
        storage.recipe = repr([options.get(name) for name in _RECIPE])
    again = urls if listed else urls[0]
    reopen = partial(open_features, again, dtype=dtype, storage_options=storage_options, **options)
    storage.opened = shown, reopen
    return storage


def _check_options(options: Fields, known: set[str], what: str) -> None:
    if unknown := sorted(options.keys() - known):
        raise TypeError(
            f"{what} has no option {listing(unknown)}; it takes {listing(sorted(known))}"
        )


def _open_files(
    files: list[InputFile], listed: bool, shown: str, dtype: DType | None, options: Fields
) -> RowStorage:
    if is_row_file(files[0]):
        return _open_row_file(files, shown, dtype, options)
    kind = kind_of(files[0], raw="source_dtype" in options)
    what = "a table" if kind in ("Parquet", "Arrow") else "an array"
    if what == "a table" and options.keys() & {"source_dtype", "shape"}:
        raise FeatureError(
            f"{shown!r} is a {kind} file, not a raw array: leave out source_dtype, shape"
        )
    _check_options(options, _OPTIONS[what], f"{shown!r}, which is {what},")
    if what == "an array":
        return _open_arrays(files, listed, shown, dtype, options)
    from graphfeed.features.table_storage import open_table  # pyarrow is slow to import

    if not listed and options.get("id_column") is None:
        check_series(files, "Pass id_column=, or a list of the files.")
    careful = _careful(files, options.pop("verify", None))
    return open_table(files, shown, dtype, careful, **options)


def _careful(files: list[InputFile], verify: object) -> bool:
    """Whether to read until two reads agree. By default, that is done where it costs little."""
    return sum(file.size for file in files) <= KEEP_BYTES if verify is None else bool(verify)


def _open_row_file(
    files: list[InputFile], shown: str, dtype: DType | None, options: Fields
) -> RowStorage:
    _refuse_as_parts(files)
    options = {name: value for name, value in options.items() if value is not None}
    _check_options(options, _OPTIONS["graphfeed's own"], f"{shown!r}, which graphfeed wrote,")
    keep_bytes = byte_count(options.get("keep_bytes", KEEP_BYTES), "keep_bytes")
    opened, verify = RowFile(files[0]), options.get("verify")
    parts, cast_to = [(files[0], opened.layout)], None if opened.about.coding else dtype
    careful = _careful(files, verify)
    stored: RowStorage
    if files[0].remote and opened.layout.size > keep_bytes:
        stored = RangedStorage(parts, cast_to, bool(verify))
    else:
        stored = FileStorage(parts, cast_to, careful)
    if careful and (verify or stored.in_memory):
        with stored.lend() as rows:
            opened.check_rows(rows)
    return opened.about.put_on(stored, dtype)


def _refuse_as_parts(files: list[InputFile]) -> None:
    if len(files) > 1 and (own := next(filter(is_row_file, files), None)):
        raise FeatureError(
            f"{own.path!r} holds a whole feature, such as that of one type, and is not a part of "
            "one. Open each file on its own."
        )


def _open_arrays(
    files: list[InputFile], listed: bool, shown: str, dtype: DType | None, options: Fields
) -> RowStorage:
    if not listed:
        check_series(files, "Name one file, a pattern with *, or a list of files.")
    keep_bytes = byte_count(options.get("keep_bytes", KEEP_BYTES), "keep_bytes")
    key, source_dtype, shape, verify = map(options.get, ("key", "source_dtype", "shape", "verify"))
    careful = _careful(files, verify)
    find = partial(find_layout, key=key, source_dtype=source_dtype, shape=shape, verify=careful)
    layouts = on_threads(find, files, min(len(files), AT_ONCE if files[0].remote else 1))
    parts = list(zip(files, layouts, strict=True))
    _refuse_as_parts(files)
    if not listed:
        check_complete(files, [layout.shape[0] for _, layout in parts])
    found = whole_shape(parts)
    if shape is not None and given_shape(shape, found[0]) != found:
        size = sum(file.size for file in files)
        raise FeatureError(
            f"{shown!r} has {size:,} bytes, which hold an array of shape {found}. "
            f"That contradicts shape={shape!r}."
        )
    decompressed = any(layout.unpacked is not None for _, layout in parts)
    if decompressed or sum(layout.size for file, layout in parts if file.remote) <= keep_bytes:
        return FileStorage(parts, dtype, careful)
    return RangedStorage(parts, dtype, bool(verify))


def write_redis(
    url: str,
    features: object,
    *,
    prefix: str = "feat",
    overwrite: bool = False,
    storage_options: StorageOptions | None = None,
) -> None:
    """Load features into Redis, from where `open_features` reads them. It needs the `redis` extra.

    A row's bytes go under the key `PREFIX:ID`, and the shape and type under `PREFIX:meta`. A load
    that fails leaves the prefix unreadable until another succeeds.

    Args:
        url: The server, as a `redis://`, `rediss://` or `unix://` URL.
        features: A tensor, a NumPy array, or a storage from `open_features`.
        prefix: The start of the keys.
        overwrite: Whether to replace features that are already under `prefix`.
        storage_options: Arguments for the Redis client, such as `password`.

    Raises:
        StoreExistsError: The prefix holds features, and `overwrite` was not given.
        RemoteError: The server cannot be reached, or refuses the request.

    Example:
        ```py
        gf.write_redis("redis://localhost:6379/0", features, prefix="feat")
        storage = gf.open_features("redis://localhost:6379/0", prefix="feat")
        ```
    """
    storage = as_storage(features)
    if not isinstance(storage, RowStorage):
        raise TypeError("write_redis needs a tensor, an array, or a storage from open_features")
    if scheme_of(os.fspath(url)) not in redis.SCHEMES:
        raise ValueError(f"write_redis needs a redis:// URL, but got {redact(url)!r}")
    redis.write_rows(url, storage, prefix, overwrite, storage_options)


def is_by_type(features: object) -> TypeGuard[Mapping[Any, object]]:
    """Whether it is a dict of features. A storage or a sparse matrix may be a mapping too."""
    return (
        isinstance(features, Mapping) and not hasattr(features, "fetch") and not is_sparse(features)
    )


def as_storage(features: object) -> FeatureStorage:
    """The storage that the loader would use for `features`, which are not copied.

    Args:
        features: A tensor, a NumPy array, a GraphBolt `Feature`, or a view of one attribute of a
            PyG `FeatureStore`. Anything else that has a `fetch` method is returned as it is. A
            sparse tensor or a SciPy matrix gives dense rows, and is copied unless it is CSR.

    Returns:
        A storage. That of a tensor or an array has `shape`, `dtype` and `scan()` too.

    Raises:
        FeatureError: The features require gradients, or are not numbers.
        TypeError: `features` is none of the above.

    Example:
        ```python
        rows = gf.as_storage(features).fetch([7, 0, 7], "cpu")
        assert np.array_equal(rows, features[[7, 0, 7]])
        ```
    """
    if isinstance(features, type):
        raise TypeError(f"a storage is an instance, such as {features.__name__}(...), not a class")
    if peer := peer_storage(features):  # first: PyG's view answers to any attribute, `fetch` too
        return peer
    if callable(getattr(features, "fetch", None)):
        return cast(FeatureStorage, features)
    if is_sparse(features):
        return SparseStorage(features)
    if isinstance(features, torch.Tensor):
        return TensorStorage(features)
    if isinstance(features, np.ndarray):
        return ArrayStorage(features)
    if isinstance(features, torch.nn.Embedding):
        raise FeatureError(LEARNABLE)
    hint = " Open a file with open_features(path)." * isinstance(features, str | os.PathLike)
    raise TypeError(
        "a storage is a tensor, an array, or an object with fetch(indices, device, pin_memory), "
        f"but got {type(features).__name__}.{hint}"
    )
