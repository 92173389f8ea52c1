"""Storages over GraphBolt's `Feature` and an attribute of PyG's `FeatureStore`.

Both are recognised by their class, without importing either library.
"""

import copy
from typing import Any

import torch

from graphfeed.errors import FeatureError
from graphfeed.features.storage import FeatureStorage


class GraphBoltStorage(FeatureStorage):
    def __init__(self, feature: Any) -> None:
        self.feature = self._graphfeed_owner = feature
        # Only the newest GraphBolt tells a feature's length; its tensor does in the others.
        table = getattr(feature, "_tensor", None)
        if isinstance(table, torch.Tensor):
            self.shape = tuple(table.shape)
        elif hasattr(feature, "count"):
            self.shape = (feature.count(), *feature.size())

    def fetch(self, indices: Any, device: Any, pin_memory: bool = False, **kwargs: Any) -> Any:
        return self.feature.read(indices)


class PygStorage(FeatureStorage):
    def __init__(self, view: Any) -> None:
        self.store = self._graphfeed_owner = view._store
        self.attribute = attribute = copy.copy(view._attr)
        if not attribute.is_set("group_name") or not attribute.is_set("attr_name"):
            raise FeatureError("a view of a FeatureStore needs both group_name and attr_name")
        if attribute.is_set("index") and attribute.index is not None:
            raise FeatureError(
                "a view of a FeatureStore must have no index: ids will take its place"
            )
        attribute.index = None
        try:
            size = self.store.get_tensor_size(copy.copy(attribute))
        except NotImplementedError:
            return
        except (AttributeError, KeyError):
            size = None
        if size is None:
            raise FeatureError(
                f"the FeatureStore has no attribute {attribute.attr_name!r} "
                f"in the group {attribute.group_name!r}"
            )
        self.shape = tuple(size)

    def fetch(self, indices: Any, device: Any, pin_memory: bool = False, **kwargs: Any) -> Any:
        attribute = copy.copy(self.attribute)
        attribute.index = indices
        return self.store.get_tensor(attribute)


def peer_storage(features: object) -> FeatureStorage | None:
    bases = {(base.__module__.partition(".")[0], base.__name__) for base in type(features).__mro__}
    if ("dgl", "Feature") in bases:
        return GraphBoltStorage(features)
    if ("torch_geometric", "AttrView") in bases:
        return PygStorage(features)
    if ("torch_geometric", "FeatureStore") in bases:
        raise TypeError(
            "attach one attribute of a FeatureStore: store.view(group_name=..., attr_name=...)"
        )
    return None
