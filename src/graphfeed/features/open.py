"""From whatever the user has to a feature storage."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from graphfeed.core.errors import FeatureError
from graphfeed.core.names import listing
from graphfeed.features.base import FeatureStorage
from graphfeed.features.file import FileStorage
from graphfeed.features.memory import LEARNABLE, ArrayStorage, TensorStorage
from graphfeed.features.peers import peer_storage
from graphfeed.io.urls import Url, local_path, redact


def open_features(
    url: Url,
    *,
    dtype: Any = None,
    storage_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> FeatureStorage:
    """Open a file of features, one row per id, without reading it into memory.

    `dtype` casts the rows as they are fetched. A raw array needs `source_dtype` and `shape`, whose
    first size may be -1:

        gf.open_features("feat.npy", dtype=torch.float32)
        gf.open_features("feat.bin", source_dtype="float16", shape=(-1, 128))
    """
    if unknown := set(options) - {"source_dtype", "shape"}:
        raise TypeError(f"open_features has no option {listing(sorted(unknown))}")
    path = local_path(url)
    if path is None:
        raise FeatureError(
            f"{redact(url)!r} is not on this machine, and only local files can be opened. "
            "Copy it here, or attach an object with a fetch method."
        )
    if os.path.isdir(path):
        raise FeatureError(f"{path!r} is a folder, not a file of features")
    return FileStorage(path, dtype, **options)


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
