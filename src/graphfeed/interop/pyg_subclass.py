"""Subclasses of PyG's graphs that define `__inc__` or `__cat_dim__`.

A store names no code, so it keeps what those methods answered, wherever PyG's own would answer
otherwise. The answers are a JSON text in an ordinary attribute, which PyG itself lists in a batch
and hands back to each graph that is taken out of one.
"""

import json
from functools import lru_cache
from typing import Any

import torch
from torch_geometric.data import Data, HeteroData, TemporalData
from torch_geometric.data.storage import BaseStorage

from graphfeed.errors import SampleError
from graphfeed.graph.names import PYG_BATCHING
from graphfeed.interop.pyg_stores import PygGraph, count_nodes, nested, store_at

_METHODS = ("__inc__", "__cat_dim__")
#: By method, store's key and attribute.
Answers = dict[tuple[str, Any, str], Any]


def answers_of(data: PygGraph) -> Answers | None:
    """Those that are not PyG's own, or None if the class defines neither method."""
    base = next(kind for kind in STAND_INS if isinstance(data, kind))
    own = [name for name in _METHODS if getattr(type(data), name) is not getattr(base, name)]
    if not own:
        return None
    seen: Answers = {}
    unusual: Answers = {}
    for store in data.stores:
        # PyG's own `__inc__` warns where it cannot count the nodes, and can then shift nothing.
        uncounted = base is Data and count_nodes(data, store) is None
        for path, name, value in (piece for item in store.items() for piece in nested(*item)):
            if name == "num_nodes" or not isinstance(value, torch.Tensor | int | float):
                continue
            for method in own:
                place = (method, store._key, name)
                answer = _ask(type(data), method, data, name, value, store)
                if seen.setdefault(place, answer) != answer:
                    raise SampleError(
                        f"{type(data).__name__}.{method} answers differently for {path} and "
                        f"another {name!r}, which a store cannot record. Give each its own name."
                    )
                skip = uncounted and method == "__inc__" and "index" in name
                if answer not in (
                    ...,
                    ... if skip else _ask(base, method, data, name, value, store),
                ):
                    unusual[place] = answer
    return unusual


def _ask(kind: type, method: str, *arguments: object) -> object:
    try:
        answer = getattr(kind, method)(*arguments)
    except (AttributeError, KeyError, RuntimeError, TypeError):
        return ...  # PyG could not batch this attribute either, or would not ask about it
    return answer.tolist() if hasattr(answer, "tolist") else answer


def to_text(answers: Answers) -> str:
    return json.dumps([[*place, answer] for place, answer in answers.items()])


@lru_cache(maxsize=4096)
def _from_text(text: str) -> Answers:
    return {
        (method, tuple(key) if isinstance(key, list) else key, name): answer
        for method, key, name, answer in json.loads(text)
    }


class _Recorded:
    def __inc__(self, key: str, value: Any, store: BaseStorage = None, *args: Any) -> Any:
        texts = store_at(self, None).get(PYG_BATCHING)
        answers = self._answers("__inc__", key, store)
        if texts is None or 0 < len(answers) < (1 if isinstance(texts, str) else len(texts)):
            raise SampleError(
                f"the store did not record how this graph's subclass shifts {key!r}. Store single "
                "graphs, and batch them once."
            )
        if not answers:
            return super().__inc__(key, value, store, *args)  # type: ignore[misc]
        return torch.tensor(answers).sum(0)

    def __cat_dim__(self, key: str, value: Any, store: BaseStorage = None, *args: Any) -> Any:
        for answer in self._answers("__cat_dim__", key, store):
            return tuple(answer) if isinstance(answer, list) else answer
        return super().__cat_dim__(key, value, store, *args)  # type: ignore[misc]

    def _answers(self, method: str, key: str, store: BaseStorage) -> list[Any]:
        """One for each graph that has one. A batch has several graphs."""
        texts = store_at(self, None).get(PYG_BATCHING, ())
        place = (method, None if store is None else store._key, key)
        recorded = map(_from_text, [texts] if isinstance(texts, str) else texts)
        return [answers[place] for answers in recorded if place in answers]


class StoredData(_Recorded, Data):  # type: ignore[misc]
    """A `Data` that batches as the subclass did from which it was stored."""


class StoredHeteroData(_Recorded, HeteroData):  # type: ignore[misc]
    """The same, for a `HeteroData`."""


class StoredTemporalData(_Recorded, TemporalData):  # type: ignore[misc]
    """The same, for a `TemporalData`."""


STAND_INS = {Data: StoredData, HeteroData: StoredHeteroData, TemporalData: StoredTemporalData}
