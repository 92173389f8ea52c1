"""The whole graph, in the form that samplers read."""

import warnings
from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

import numpy as np
import torch

from graphfeed._runtime.locks import ForkSafeLock
from graphfeed._util.arguments import name_list
from graphfeed._util.messages import listing
from graphfeed.errors import GraphError, GraphfeedWarning, StoreError
from graphfeed.graph import fingerprints
from graphfeed.graph.names import AnyType, EdgeType, of_type, resolve_type
from graphfeed.io.document import hash_of
from graphfeed.io.folder import Folder
from graphfeed.io.remote import open_folder
from graphfeed.io.urls import Url
from graphfeed.topology import building, saved
from graphfeed.topology.checked_arrays import ids_or_mask
from graphfeed.topology.relation import Relation, id_noun, unsigned

_T = TypeVar("_T")


class Topology:
    """A graph to sample from: structure only, with 32-bit indices where they fit.

    graph = gf.Topology.from_edges(src, dst, num_nodes=n)
    graph = gf.Topology.from_edges({("user", "likes", "post"): (users, posts)})
    """

    def __init__(
        self,
        relations: dict[EdgeType, Relation],
        counts: dict[str, int],
        added_reverses: dict[EdgeType, EdgeType],
        id_fingerprints: Mapping[AnyType, str] | None = None,
    ) -> None:
        self.relations = relations
        self.counts = counts
        #: Each edge type that `add_reverse` made, and the type that it reverses.
        self.added_reverses = added_reverses
        #: By type, for an imported graph: see `core.fingerprints`.
        self.id_fingerprints = dict(id_fingerprints or {})
        self._home: Folder | None = None
        self._derived: dict[Hashable, Any] = {}
        self._lock = ForkSafeLock()

    @classmethod
    def from_edges(
        cls,
        src: Any,
        dst: Any = None,
        num_nodes: Any = None,
        *,
        edata: Mapping[str, Any] | None = None,
        add_reverse: bool = False,
    ) -> "Topology":
        """From two arrays of ids, or from a dict of such pairs by edge type.

        An edge's id is its position in the input. `num_nodes` is a count, or a dict of them by
        type; it defaults to the largest id plus one. `edata` maps names to the weights or times
        that samplers need: a number per edge, or a dict of those by edge type.

        `add_reverse` adds each edge's reverse, under the same id. Between two node types, the
        reverses of `(a, "r", b)` are a new type, `(b, "rev_r", a)`.
        """
        if isinstance(src, Mapping) and dst is not None:
            if num_nodes is not None:
                raise GraphError("a dict of edges takes the place of both src and dst")
            dst, num_nodes = None, dst
        edges = src if dst is None else (src, dst)
        return cls(*building.build(edges, num_nodes, edata or {}, bool(add_reverse)))

    @classmethod
    def from_dgl(cls, graph: Any, *, edata: Any = (), add_reverse: bool = False) -> "Topology":
        """From a `DGLGraph`, with its edge ids. `edata` names the weights or times to take."""
        parts = building.take_apart(graph, "dgl", name_list(edata, "edata"))
        return cls(*building.build(*parts, bool(add_reverse)))

    @classmethod
    def from_pyg(cls, data: Any, *, edata: Any = (), add_reverse: bool = False) -> "Topology":
        """From a `Data` or `HeteroData`. An edge's id is its column in `edge_index`."""
        parts = building.take_apart(data, "pyg", name_list(edata, "edata"))
        return cls(*building.build(*parts, bool(add_reverse)))

    def edge_subset(self, ids_or_mask: Any) -> "Topology":
        """The graph with all its nodes and only these edges, which keep their ids.

        With several edge types, pass a dict by type; those left out stay whole. Edges that
        `add_reverse` added go with their forward edges.
        """
        given = ids_or_mask if isinstance(ids_or_mask, Mapping) else {None: ids_or_mask}
        masks = dict(self._mask(name, edges) for name, edges in given.items())
        for pair in self.added_reverses.items():
            for one, other in (pair, pair[::-1]):
                if other in masks:
                    masks.setdefault(one, masks[other])
        for pair in self.named_reverses():
            if (pair[0] in masks) != (pair[1] in masks):
                warnings.warn(
                    f"the subset names only one of {listing(pair)}, so the other keeps the "
                    "reverses of the edges that are left out. Name both.",
                    GraphfeedWarning,
                    stacklevel=2,
                )
        relations = {
            etype: relation.select(relation.by_entry(masks[etype])) if etype in masks else relation
            for etype, relation in self.relations.items()
        }
        return Topology(relations, self.counts, self.added_reverses, self.id_fingerprints)

    def _mask(self, name: AnyType | None, edges: Any) -> tuple[EdgeType, Any]:
        etype = self.to_canonical_etype(name)
        mask = np.zeros(self.relations[etype].num_ids, np.bool_)
        mask[
            ids_or_mask(
                edges,
                len(mask),
                f"the subset's edges{of_type(etype)}",
                id_noun(self.relations[etype]),
            )
        ] = 1
        return etype, mask

    def save(
        self, url: Url, *, overwrite: bool = False, storage_options: Mapping[str, Any] | None = None
    ) -> None:
        """Write it to a folder, local or remote, for `Topology.open`."""
        saved.save(open_folder(url, storage_options), self._parts(), self._layout(), overwrite)

    @classmethod
    def open(cls, url: Url, *, storage_options: Mapping[str, Any] | None = None) -> "Topology":
        """Map a saved topology into memory, through a temporary local copy if it is remote.

        It is read once, to check it. The result is pickled as its URL.
        """
        return open_topology(open_folder(url, storage_options))

    @property
    def fingerprint(self) -> str:
        """A hash of all that it holds."""
        return self.derived("fingerprint", lambda: hash_of(self._layout()))

    @property
    def ntypes(self) -> list[str]:
        return list(self.counts)

    @property
    def canonical_etypes(self) -> list[EdgeType]:
        return list(self.relations)

    def to_canonical_etype(self, etype: AnyType | None) -> EdgeType:
        """The type that a name means. None means the only one that the user's input had."""
        own = [each for each in self.relations if each not in self.added_reverses]
        found: EdgeType = resolve_type(etype, own if etype is None else self.relations, "edge")
        return found

    def named_reverses(self) -> list[tuple[EdgeType, EdgeType]]:
        """The pairs of types `(a, "r", b)` and `(b, "rev_r", a)`, as PyG names them too."""
        pairs = (((a, name, b), (b, f"rev_{name}", a)) for a, name, b in self.relations)
        return [pair for pair in pairs if pair[1] in self.relations]

    def num_nodes(self, ntype: str | None = None) -> int:
        if ntype is None:
            return sum(self.counts.values())
        return self.counts[resolve_type(ntype, self.counts, "node")]

    def num_edges(self, etype: AnyType | None = None) -> int:
        if etype is None:
            return sum(len(relation.entries) for relation in self.relations.values())
        return len(self._relation(etype).entries)

    def in_degrees(self, etype: AnyType | None = None) -> torch.Tensor:
        return torch.from_numpy(np.diff(self._relation(etype).indptr).astype(np.int64))

    def edges(self, etype: AnyType | None = None) -> tuple[torch.Tensor, torch.Tensor]:
        """`(src, dst)` in the order of the edge ids, and then any added reverses in that order."""
        relation = self._relation(etype)
        order = relation.id_order()
        src, dst = relation.sources[order], relation.destinations()[order]
        return torch.from_numpy(src).long(), torch.from_numpy(dst).long()

    def edge_ids(self, etype: AnyType | None = None) -> torch.Tensor:
        """The id of each edge in `edges()`."""
        relation = self._relation(etype)
        return torch.from_numpy(unsigned(relation.signed_ids[relation.id_order()])).long()

    def metadata(self) -> tuple[list[str], list[EdgeType]]:
        """The node types and the edge types, as PyG's `to_hetero` takes them."""
        return self.ntypes, self.canonical_etypes

    def derived(self, key: Hashable, make: Callable[[], _T]) -> _T:
        """An index that a sampler needs. It is made once in each process, and kept."""
        with self._lock():
            if key not in self._derived:
                self._derived[key] = make()
            found: _T = self._derived[key]
        return found

    def _relation(self, etype: AnyType | None) -> Relation:
        return self.relations[self.to_canonical_etype(etype)]

    def _parts(self) -> saved.Parts:
        return self.relations, self.counts, self.added_reverses

    def _layout(self) -> dict[str, Any]:
        return self.derived("layout", lambda: saved.describe(self._parts(), self.id_fingerprints))

    def _publish(self, folder: Folder) -> Any:
        """What to send to a worker in place of this. It is saved to `folder` if it has no URL."""
        if self._home is None:
            saved.save(folder, self._parts(), self._layout(), overwrite=True)
        return Reference(self._home or folder, self.fingerprint)

    def __reduce__(self) -> Any:
        if self._home is None:
            return Topology, (*self._parts(), self.id_fingerprints)
        return Reference.open, (Reference(self._home, self.fingerprint),)

    def __repr__(self) -> str:
        return f"Topology(num_nodes={self.num_nodes():,}, num_edges={self.num_edges():,})"


def open_topology(folder: Folder) -> Topology:
    parts, layout = saved.load(folder)
    graph = Topology(*parts, fingerprints.from_json(layout.get(fingerprints.KEY, ())))
    graph._home, graph._derived["layout"] = folder, layout
    return graph


class Reference:
    """A saved topology, by URL. A process keeps the last one that it opened, for its next task."""

    _lock = ForkSafeLock()
    _last: Topology | None = None

    def __init__(self, folder: Folder, fingerprint: str) -> None:
        self.folder = folder
        self.fingerprint = fingerprint

    def open(self) -> Topology:
        with Reference._lock():
            graph = Reference._last
            wanted = (self.folder.name, self.fingerprint)
            if not graph or not graph._home or (graph._home.name, graph.fingerprint) != wanted:
                graph = Reference._last = open_topology(self.folder)
        if graph.fingerprint != self.fingerprint:
            raise StoreError(
                f"the topology in {self.folder.name!r} was replaced after it was opened"
            )
        return graph
