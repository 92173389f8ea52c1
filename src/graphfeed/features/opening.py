"""From whatever the user has to a feature storage."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from graphfeed._runtime.parallel import on_threads
from graphfeed._util.arguments import byte_count
from graphfeed._util.messages import listing
from graphfeed.errors import FeatureError
from graphfeed.features import redis
from graphfeed.features.file_storage import FileStorage, whole_shape
from graphfeed.features.memory import LEARNABLE, ArrayStorage, TensorStorage
from graphfeed.features.peers import peer_storage
from graphfeed.features.ranged import RangedStorage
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
    "Redis": {"prefix", "source_dtype", "shape", "fill", "verify"},
}


def open_features(
    url: Url | Sequence[Url],
    *,
    dtype: Any = None,
    storage_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> FeatureStorage:
    """Open features, one row per id: a file, a folder or a list of parts, or a Redis server.

    Files may be local or remote, and their content tells what they are. `dtype` casts the rows as
    they are fetched. docs/features.md has each kind's options.

        gf.open_features("feat.npy", dtype=torch.float32)
        gf.open_features("feat.bin", source_dtype="float16", shape=(-1, 128))
        gf.open_features("s3://bucket/users", columns="embedding", id_column="user")
        gf.open_features("redis://localhost:6379/0", prefix="weight")
    """
    _check_options(options, set().union(*_OPTIONS.values()), "open_features")
    listed = isinstance(url, list | tuple)
    urls: list[Any] = list(url) if isinstance(url, list | tuple) else [url]
    if not urls or not all(isinstance(each, str | os.PathLike) for each in urls):
        raise TypeError(
            f"open_features needs a path, a URL or a list, but got {type(url).__name__}"
        )
    urls = [local_path(each) or os.fspath(each) for each in urls]
    shown = (local_path(urls[0]) or redact(urls[0])) + ", ..." * (len(urls) > 1)
    storage: RowStorage
    if not listed and scheme_of(urls[0]) in redis.SCHEMES:
        _check_options(options, _OPTIONS["Redis"], "Redis")
        storage = redis.RedisStorage(urls[0], dtype, storage_options, **options)
    else:
        sources = [source for each in urls for source in find_files(each, storage_options)]
        storage = _open_files(sources, listed, shown, dtype, dict(options))
        storage.files = sources
        storage.id_fingerprint = getattr(options.get("ids"), "fingerprint", None)
        storage.recipe = repr([options.get(name) for name in _RECIPE])
    again = urls if listed else urls[0]
    reopen = partial(open_features, again, dtype=dtype, storage_options=storage_options, **options)
    storage.opened = shown, reopen
    return storage


def _check_options(options: Mapping[str, Any], known: set[str], what: str) -> None:
    if unknown := sorted(name for name in options.keys() - known):
        raise TypeError(
            f"{what} has no option {listing(unknown)}; it takes {listing(sorted(known))}"
        )


def _open_files(
    sources: list[InputFile], listed: bool, shown: str, dtype: Any, options: dict[str, Any]
) -> RowStorage:
    kind = kind_of(sources[0], raw="source_dtype" in options)
    what = "a table" if kind in ("Parquet", "Arrow") else "an array"
    if what == "a table" and options.keys() & {"source_dtype", "shape"}:
        raise FeatureError(
            f"{shown!r} is a {kind} file, not a raw array: leave out source_dtype, shape"
        )
    _check_options(options, _OPTIONS[what], f"{shown!r}, which is {what},")
    verify = options.pop("verify", None)
    small = sum(source.size for source in sources) <= KEEP_BYTES
    if what == "an array":
        return _open_arrays(sources, listed, shown, dtype, verify, small, **options)
    from graphfeed.features.table_storage import open_table  # pyarrow is slow to import

    if not listed and options.get("id_column") is None:
        check_series(sources, "Pass id_column=, or a list of the files.")
    return open_table(sources, shown, dtype, small if verify is None else verify, **options)


def _open_arrays(
    sources: list[InputFile],
    listed: bool,
    shown: str,
    dtype: Any,
    verify: bool | None,
    small: bool,
    key: str | None = None,
    source_dtype: Any = None,
    shape: Any = None,
    keep_bytes: int | str = KEEP_BYTES,
) -> RowStorage:
    if not listed:
        check_series(sources, "Name one file, a pattern with *, or a list of files.")
    keep_bytes, careful = byte_count(keep_bytes, "keep_bytes"), small if verify is None else verify
    find = partial(find_layout, key=key, source_dtype=source_dtype, shape=shape, verify=careful)
    layouts = on_threads(find, sources, min(len(sources), AT_ONCE if sources[0].remote else 1))
    parts = list(zip(sources, layouts, strict=True))
    if not listed:
        check_complete(sources, [layout.shape[0] for _, layout in parts])
    found = whole_shape(parts)
    if shape is not None and given_shape(shape, found[0]) != found:
        size = sum(source.size for source in sources)
        raise FeatureError(
            f"{shown!r} has {size:,} bytes, which hold an array of shape {found}. "
            f"That contradicts shape={shape!r}."
        )
    unpacked = any(layout.unpacked is not None for _, layout in parts)
    if unpacked or sum(layout.size for source, layout in parts if source.remote) <= keep_bytes:
        return FileStorage(parts, dtype, careful)
    return RangedStorage(parts, dtype, bool(verify))


def write_redis(
    url: str,
    features: Any,
    *,
    prefix: str = "feat",
    overwrite: bool = False,
    storage_options: Mapping[str, Any] | None = None,
) -> None:
    """Load a tensor, an array or what `open_features` gives into Redis, for `open_features`."""
    storage = as_storage(features)
    if not isinstance(storage, RowStorage):
        raise TypeError("write_redis needs a tensor, an array, or a storage from open_features")
    if scheme_of(os.fspath(url)) not in redis.SCHEMES:
        raise ValueError(f"write_redis needs a redis:// URL, but got {redact(url)!r}")
    redis.write_rows(url, storage, prefix, overwrite, storage_options)


def as_storage(features: Any) -> Any:
    """A storage for a tensor, an array, a GraphBolt `Feature` or a view of a PyG `FeatureStore`.

    Anything that has a `fetch` method is one already.
    """
    if peer := peer_storage(features):  # first: PyG's view answers to any attribute, `fetch` too
        return peer
    if callable(getattr(features, "fetch", None)):
        return features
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
