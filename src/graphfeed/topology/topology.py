"""The whole graph, in the form that samplers read."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
import torch

from graphfeed._runtime.locks import ForkSafeLock
from graphfeed._runtime.random import key_from
from graphfeed._util.aliases import Array, Fields, Ids, Numbers, StorageOptions
from graphfeed._util.arguments import byte_count, name_list, whole_number
from graphfeed.errors import GraphError, IdError, StoreError
from graphfeed.graph import fingerprints
from graphfeed.graph.edges import EdgeList
from graphfeed.graph.graph import Graph
from graphfeed.graph.lineage import Exposure, Lineage
from graphfeed.graph.names import (
    ADDED_REVERSES,
    AnyType,
    ByType,
    EdgeType,
    TypeIndex,
    check_etype,
    of_type,
    resolve_type,
)
from graphfeed.io.artifact import JOB
from graphfeed.io.document import hash_of
from graphfeed.io.folder import Folder
from graphfeed.io.remote import open_folder
from graphfeed.io.urls import Url
from graphfeed.topology import building, node_columns, queries, saved, subsets
from graphfeed.topology.checked_arrays import ids_or_mask, one_each
from graphfeed.topology.hubs import EdgeFinder
from graphfeed.topology.node_columns import NodeColumns
from graphfeed.topology.node_ranges import by_entry
from graphfeed.topology.relation import Relation, id_noun, unsigned
from graphfeed.topology.spare_columns import SpareColumns, versions

_T = TypeVar("_T")
_Names = str | Iterable[str]
#: An imported column held dates, and so counts seconds since 1970; or `fill=` closed its gaps.
DATED, FILLED = "dated", "filled"
#: A database's table is meant to lack the column. `TIME` is the name of its rows' times.
UNTIMED, TIME = "untimed", "time"


class Extras(NamedTuple):
    """What a topology may have beside its nodes and edges."""

    #: The nodes' times and weights, by name and then by type.
    ndata: NodeColumns = {}  # noqa: RUF012  # nothing writes to it
    #: Columns by type and name, each with `DATED`, `FILLED` or `UNTIMED`.
    traits: frozenset[tuple[AnyType, str, str]] = frozenset()
    spare: SpareColumns = {}  # noqa: RUF012
    #: As in `Lineage`.
    parents: tuple[str, ...] = ()


class Topology:
    """A graph to sample from: structure only, with 32-bit indices where they fit.

    Make one with `from_edges`, `from_dgl`, `from_pyg`, `build` or `open`. Wherever a method takes
    an edge type, it may be `(source, relation, destination)`, or the relation alone if that is
    unambiguous. A type may be left out where the graph has only one.

    Example:
        ```python
        graph = gf.Topology.from_edges([0, 1, 2], [1, 2, 0], num_nodes=3)
        typed = gf.Topology.from_edges({("user", "likes", "post"): ([0, 1], [5, 5])})
        ```
    """

    def __init__(
        self,
        relations: dict[EdgeType, Relation],
        counts: dict[str, int],
        added_reverses: dict[EdgeType, EdgeType],
        id_fingerprints: Mapping[AnyType, str] | None = None,
        _extras: Extras | None = None,
    ) -> None:
        self.relations = relations
        self.counts = counts
        #: Each edge type that `add_reverse` made, and the type that it reverses.
        self.added_reverses = added_reverses
        #: By type, for an imported graph: see `graph.fingerprints`.
        self.id_fingerprints = dict(id_fingerprints or {})
        self._extras = _extras or Extras()
        #: The nodes' times and weights, by name and then by type.
        self.ndata = self._extras.ndata
        self._etypes = TypeIndex(relations)
        self._home: Folder | None = None
        self._files = saved.mapped_files(relations.values(), self.ndata)
        self._derived: dict[Hashable, object] = {}
        self._lock = ForkSafeLock()

    @classmethod
    def from_edges(
        cls,
        src: Ids | ByType[EdgeList],
        dst: Ids | ByType[int] | None = None,
        num_nodes: ByType[int] | None = None,
        *,
        edata: Mapping[str, ByType[Numbers]] | None = None,
        add_reverse: bool = False,
        ndata: Mapping[str, ByType[Numbers]] | None = None,
    ) -> "Topology":
        """Build it from edge lists. An edge's id is its position in its list.

        Args:
            src: The edges' sources; or an array of shape `(2, E)`; or a sparse matrix of SciPy's or
                PyTorch's with a row for each source, whose stored entries are the edges; or a dict
                of `(src, dst)` or matrices by edge type.
            dst: The edges' destinations, if `src` is only their sources.
            num_nodes: A count, or a dict of them by type. By default, the largest id plus one.
            edata: By name, the weights or times that samplers need: a number for each edge, or a
                dict of those by edge type.
            add_reverse: Whether to add each edge's reverse, under the same id. Between two node
                types, the reverses of `(a, "r", b)` are a new type, `(b, "rev_r", a)`.
            ndata: By name, the nodes' own times or weights: a number for each node, or a dict of
                those by node type. An edge then has the time or the weight of its source.

        Returns:
            The topology, which does not refer to the arrays that were given.
        """
        if isinstance(src, Mapping) and dst is not None:
            if num_nodes is not None:
                raise GraphError("a dict of edges takes the place of both src and dst")
            dst, num_nodes = None, cast(ByType[int], dst)
        edges = src if dst is None else (src, dst)
        parts = building.build(edges, num_nodes, edata or {}, bool(add_reverse))
        return cls(*parts, None, Extras(node_columns.checked(ndata, parts[1])))

    @classmethod
    def build(
        cls,
        edges: ByType[Url | Sequence[Url] | EdgeList | Iterable[EdgeList]],
        out: Url,
        *,
        num_nodes: ByType[int] | None = None,
        edata: Mapping[str, ByType[Numbers | Url | Sequence[Url]]] | None = None,
        add_reverse: bool = False,
        memory: int | str = "4GB",
        executor: Any = None,
        overwrite: bool = False,
        progress: bool | None = None,
        storage_options: StorageOptions | None = None,
    ) -> "Topology":
        """Write what `from_edges(...).save(out)` would, for edges that need not fit in memory.

        If a build from files is killed, the same call goes on from its finished buckets.

        Args:
            edges: A `.npy` file of shape `(2, E)` or `(E, 2)`; Parquet files with the columns `src`
                and `dst`, as a file, a folder, a pattern or a list; `(src, dst)` as arrays or as
                two `.npy` files; or an iterable of `(src, dst)` chunks, which is read once. With
                several edge types, a dict of those by type.
            out: The folder to write: a path, or a URL such as `s3://bucket/graph`.
            num_nodes: A count, or a dict of them by type. By default, the largest id plus one.
            edata: By name, a number for each edge: an array, which may be mapped, `.npy` or Parquet
                files, or the name of a column in the edges' own. Or a dict of those by edge type.
            add_reverse: As for `from_edges`.
            memory: The most that the work may hold, in bytes or as a size such as "512MB".
            executor: A `concurrent.futures.Executor` or a Dask `Client`, to sort the buckets. Its
                workers must see `out`, or if that is remote, this process's temporary directory.
            overwrite: Whether to replace a topology that is there. It stays whole until the new
                one is.
            progress: Whether to show progress bars. By default, only in a terminal or a notebook.
            storage_options: Arguments for the file system's client, for the input and for `out`.

        Returns:
            The topology, opened from `out`.

        Raises:
            StoreError: The disk has too little room. It is then an `OSError` too.

        Example:
            ```python
            rng = np.random.default_rng(0)
            chunks = (rng.integers(1000, size=(2, 5000)) for _ in range(10))
            large = gf.Topology.build(chunks, "graphs/large", num_nodes=1000, memory="1GB")
            ```
        """
        from graphfeed.store.runners import as_executor
        from graphfeed.topology.build_job import BuildJob

        budget = whole_number(byte_count(memory, "memory"), "memory", 1)
        executor = None if executor is None else as_executor(executor)
        folder, edata = open_folder(out, storage_options), {} if edata is None else edata
        job = BuildJob(edges, num_nodes, edata, bool(add_reverse), budget, storage_options)
        job.run(folder, bool(overwrite), executor, progress)
        return open_topology(folder)

    @classmethod
    def _from_graph(
        cls, graph: Any, format: str, edata: _Names, ndata: _Names, add_reverse: bool
    ) -> "Topology":
        taken = building.take_apart(graph, format, name_list(edata, "edata"))
        parts = building.build(*taken, bool(add_reverse))
        columns = node_columns.of_graph(graph, name_list(ndata, "ndata"))
        return cls(*parts, None, Extras(node_columns.checked(columns, parts[1])))

    @classmethod
    def from_dgl(
        cls, graph: Any, *, edata: _Names = (), add_reverse: bool = False, ndata: _Names = ()
    ) -> "Topology":
        """Build it from a DGL graph, whose edge ids it keeps.

        Args:
            graph: A `DGLGraph` of one type or several.
            edata: The names of the weights or times to take from it.
            add_reverse: As for `from_edges`.
            ndata: The names of the nodes' weights or times to take from it.

        Returns:
            The topology.
        """
        return cls._from_graph(graph, "dgl", edata, ndata, add_reverse)

    @classmethod
    def from_pyg(
        cls, data: Any, *, edata: _Names = (), add_reverse: bool = False, ndata: _Names = ()
    ) -> "Topology":
        """Build it from a PyG graph. An edge's id is its column in `edge_index`.

        Args:
            data: A `Data` or `HeteroData`.
            edata: The names of the weights or times to take from it.
            add_reverse: As for `from_edges`.
            ndata: The names of the nodes' weights or times to take from it.

        Returns:
            The topology.
        """
        return cls._from_graph(data, "pyg", edata, ndata, add_reverse)

    def edge_subset(self, ids_or_mask: ByType[Ids]) -> "Topology":
        """Keep only some edges, such as those of a training split.

        Args:
            ids_or_mask: The edges to keep. With several types, a dict by type, in which those left
                out stay whole. Edges that `add_reverse` added go with their forward edges.

        Returns:
            A topology with all the nodes, and those edges under their old ids.
        """
        given = ids_or_mask if isinstance(ids_or_mask, Mapping) else {None: ids_or_mask}
        masks = dict(self._mask(name, edges) for name, edges in given.items())
        kept = subsets.subset(self.relations, masks, self.added_reverses, self.named_reverses())
        parents = (*self._extras.parents, self.fingerprint)
        return self._with(kept, self._extras._replace(parents=parents))

    def _mask(self, name: AnyType | None, edges: object) -> tuple[EdgeType, Array]:
        self._check_files()
        etype = self.to_canonical_etype(name)
        relation, what = self.relations[etype], f"the subset's edges{of_type(etype)}"
        mask = np.zeros(relation.num_ids, np.bool_)
        mask[ids_or_mask(edges, len(mask), what, id_noun(relation))] = True
        return etype, mask

    def sample_neighbors(
        self,
        nodes: Ids,
        fanout: int,
        rng: np.random.Generator,
        *,
        etype: AnyType | None = None,
        replace: bool = False,
    ) -> tuple[Array, Array, Array]:
        """Draw some in-edges of each node, uniformly. Weights and times play no part.

        Args:
            nodes: Ids, or a mask. A node that occurs twice draws twice.
            fanout: How many edges each node draws, or -1 for all. A node with fewer gives them all.
            rng: Decides the draw.
            etype: The type of the edges, whose destinations `nodes` are.
            replace: Whether an edge may be drawn again. Each node that has any then gives `fanout`.

        Returns:
            `(src, dst, edge_ids)`, as int64 arrays of the whole graph's ids, in the order of
                `nodes`. A node without in-edges does not occur in `dst`.

        Example:
            ```python
            src, dst, edge_ids = graph.sample_neighbors([0, 1], 3, np.random.default_rng(0))
            ```
        """
        found, count = self.to_canonical_etype(etype), queries.checked_fanout(fanout)
        ids = self._nodes(found[2], nodes)
        return queries.one_hop(self.relations[found], ids, count, bool(replace), key_from(rng))

    def in_edges(self, nodes: Ids, etype: AnyType | None = None) -> tuple[Array, Array, Array]:
        """All the edges that end at some nodes.

        Args:
            nodes: Ids, or a mask.
            etype: The type of the edges, whose destinations `nodes` are.

        Returns:
            `(src, dst, edge_ids)`, as int64 arrays of the whole graph's ids, in the order of
                `nodes` and then of the edge ids.

        Example:
            ```python
            src, dst, edge_ids = graph.in_edges([0, 1])
            ```
        """
        found = self.to_canonical_etype(etype)
        return queries.one_hop(self.relations[found], self._nodes(found[2], nodes))

    def subgraph(self, nodes: ByType[Ids]) -> Graph:
        """Some nodes, and every edge among them.

        Args:
            nodes: Distinct ids, or a mask. With several node types, a dict by type, in which those
                left out have no nodes.

        Returns:
            A graph whose node `i` is `nodes[i]`, with the whole graph's ids in `ndata[gf.NID]` and
                `edata[gf.EID]`, by which the loader joins its features.

        Example:
            ```python
            small = graph.subgraph([7, 3, 40])
            assert small.ndata[gf.NID].tolist() == [7, 3, 40]
            ```
        """
        chosen = {}
        for name, given in nodes.items() if isinstance(nodes, Mapping) else [(None, nodes)]:
            ntype = resolve_type(name, self.counts, "node")
            chosen[ntype] = self._nodes(ntype, given)
            ids = np.sort(chosen[ntype])
            if len(repeats := ids[1:][ids[1:] == ids[:-1]]):
                raise IdError(
                    f"a subgraph has each node once, but the nodes{of_type(ntype)} repeat "
                    f"{repeats[0]:,}. Pass np.unique(nodes)."
                )
        graph = queries.induced(self.relations, self.counts, chosen, self._finder)
        if self.added_reverses:
            graph.attrs[ADDED_REVERSES] = tuple(self.added_reverses)
        return graph

    def save(
        self, url: Url, *, overwrite: bool = False, storage_options: StorageOptions | None = None
    ) -> None:
        """Write it to a folder, for `Topology.open`.

        Args:
            url: A path, or a URL such as `s3://bucket/graph`.
            overwrite: Whether to replace a topology that is there.
            storage_options: Arguments for the file system's client.
        """
        whole = self
        if self._extras.spare:  # it must not depend on the dataset that it came from
            relations = {t: self._with_edata(t, self._edata_names) for t in self.relations}
            whole = self._with(relations, self._extras._replace(spare={}))
        folder = open_folder(url, storage_options)
        saved.save(folder, whole._parts(), self.ndata, whole._layout(), overwrite)

    @classmethod
    def open(cls, url: Url, *, storage_options: StorageOptions | None = None) -> "Topology":
        """Map a saved topology into memory, through a temporary local copy if it is remote.

        A local one opens in constant time. Each part of its files is checked when it is first
        used, and a damaged one raises `CorruptStoreError` then.

        Args:
            url: The folder that `save` wrote.
            storage_options: Arguments for the file system's client.

        Returns:
            The topology, which is pickled as its URL.
        """
        return open_topology(open_folder(url, storage_options))

    @property
    def fingerprint(self) -> str:
        """A hash of its nodes, its edges and the edge data that it holds."""
        fields = {name: each for name, each in self._layout().items() if name not in saved.NOTES}
        return self.derived("fingerprint", lambda: hash_of(fields))

    @property
    def ntypes(self) -> list[str]:
        """The node types."""
        return list(self.counts)

    @property
    def canonical_etypes(self) -> list[EdgeType]:
        """The edge types, each as `(source, relation, destination)`."""
        return list(self.relations)

    def to_canonical_etype(self, etype: AnyType | None) -> EdgeType:
        """The type that a name means. None means the only one that the user's input had."""
        if etype is not None:
            return resolve_type(etype, self._etypes, "edge")
        return resolve_type(
            None, [t for t in self.relations if t not in self.added_reverses], "edge"
        )

    def named_reverses(self) -> list[tuple[EdgeType, EdgeType]]:
        """The pairs of types `(a, "r", b)` and `(b, "rev_r", a)`, as PyG names them too."""
        pairs = (((a, name, b), (b, f"rev_{name}", a)) for a, name, b in self.relations)
        return [pair for pair in pairs if pair[1] in self.relations]

    def num_nodes(self, ntype: str | None = None) -> int:
        """The number of nodes of one type, or with None of all."""
        if ntype is None:
            return sum(self.counts.values())
        return self.counts[resolve_type(ntype, self.counts, "node")]

    def num_edges(self, etype: AnyType | None = None) -> int:
        """The number of edges of one type, or with None of all. Added reverses count."""
        if etype is None:
            return sum(relation.num_edges for relation in self.relations.values())
        return self._relation(etype).num_edges

    def in_degrees(self, etype: AnyType | None = None) -> torch.Tensor:
        """For each node, the number of edges of this type that end at it."""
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
            return cast(_T, self._derived[key])

    def _forget(self, key: Hashable) -> None:
        with self._lock():
            self._derived.pop(key, None)

    @property
    def _edata_names(self) -> list[str]:
        """The names of the edges' weights and times."""
        own = {name for relation in self.relations.values() for name in relation.edata}
        return sorted(own | {*self._extras.spare})

    def _with_edata(self, etype: EdgeType, names: Iterable[str | None]) -> Relation:
        """For samplers: a relation with those of the named edata that its type has, and no more.

        Its sources' ndata count as its own.
        """
        relation, forward = self.relations[etype], self.added_reverses.get(etype, etype)

        def read(name: str) -> Array:
            values = self._extras.spare[name][forward].read()
            values = one_each(values, relation.num_ids, f"the edata {name!r}")
            return by_entry(relation, values, lambda entries: unsigned(entries["id"]))

        edata = {}
        for name in filter(None, names):
            if name in relation.edata:
                edata[name] = relation.edata[name]
            elif forward in self._extras.spare.get(name, ()):
                edata[name] = self.derived(("edata", etype, name), partial(read, name))
            elif (values := self.ndata.get(name, {}).get(etype[0])) is not None:
                of_sources = partial(by_entry, relation, values, itemgetter("src"))
                edata[name] = self.derived(("edata", etype, name), of_sources)
        return relation._replace(edata=edata)

    def _finder(self, etype: EdgeType, by_id: bool = False) -> EdgeFinder:
        """For samplers: what finds this type's entries by their sources, or by their ids."""
        make = partial(EdgeFinder, self.relations[etype], by_id)
        return self.derived(("finder", etype, by_id), make)

    def _check_files(self) -> None:
        """The kernels trust a saved topology's indices, which are checked only once."""
        for file in self._files:
            file.check_unchanged()

    def _verify(self) -> None:
        """Check every byte of a saved topology."""
        self._check_files()
        for array in saved.stored_arrays(self.relations.values(), self.ndata):
            array.verify()

    def _relation(self, etype: AnyType | None) -> Relation:
        self._check_files()
        return self.relations[self.to_canonical_etype(etype)]

    def _nodes(self, ntype: str, nodes: object) -> Array:
        self._check_files()
        if type(nodes).__name__ == "Seeds":
            raise TypeError("this takes node ids, such as seeds.nodes, and not the Seeds itself")
        return ids_or_mask(nodes, self.counts[ntype], f"the nodes{of_type(ntype)}", "nodes")

    def _parts(self) -> saved.Parts:
        self._check_files()
        return self.relations, self.counts, self.added_reverses

    def _layout(self) -> Fields:
        def describe() -> Fields:
            notes = {saved.TRAITS: sorted(self._extras.traits), saved.PARENTS: self._extras.parents}
            fields = saved.describe(self._parts(), self.id_fingerprints, self.ndata)
            return fields | {name: note for name, note in notes.items() if note}

        return self.derived("layout", describe)

    @property
    def _lineage(self) -> Lineage:
        return Lineage(self.fingerprint, self.num_edges(), self._extras.parents)

    def _exposure(self, hides: str | None) -> Exposure:
        return Exposure(self._lineage if self._extras.parents else Lineage(self.fingerprint), hides)

    def _with(self, relations: dict[EdgeType, Relation], extras: Extras) -> "Topology":
        return Topology(relations, self.counts, self.added_reverses, self.id_fingerprints, extras)

    def share_through(self, folder: Folder) -> Callable[[], "Topology"]:
        """For `SampleSource.portion_of`: it is saved under `folder` unless it has a URL already."""
        home = self._home or folder.child(f"{JOB}-{self.fingerprint}")  # a job may share several
        if self._home is None:
            saved.save(home, self._parts(), self.ndata, self._layout(), overwrite=True)
        return Reference(home, self.fingerprint, self._extras.spare).open

    def __reduce__(self) -> tuple[object, ...]:
        if self._home is None:
            return Topology, (*self._parts(), self.id_fingerprints, self._extras)
        return Reference.open, (Reference(self._home, self.fingerprint, self._extras.spare),)

    def __repr__(self) -> str:
        return f"Topology(num_nodes={self.num_nodes():,}, num_edges={self.num_edges():,})"


def open_topology(folder: Folder, spare: SpareColumns | None = None) -> Topology:
    parts, ndata, layout = saved.load(folder)
    traits = [
        (type_ if isinstance(type_, str) else check_etype(tuple(type_)), name, trait)
        for type_, name, trait in layout.get(saved.TRAITS, ())
    ]
    parents = tuple(map(str, layout.get(saved.PARENTS, ())))
    extras = Extras(ndata, frozenset(traits), {} if spare is None else spare, parents)
    graph = Topology(*parts, fingerprints.from_json(layout.get(fingerprints.KEY, ())), extras)
    graph._home, graph._derived["layout"] = folder, layout
    return graph


class Reference:
    """A saved topology, by URL. A process keeps the last one that it opened, for its next task."""

    _lock = ForkSafeLock()
    _last: Topology | None = None
    spare: SpareColumns | None = None  # older pickles have none

    def __init__(self, folder: Folder, fingerprint: str, spare: SpareColumns | None = None) -> None:
        self.folder = folder
        self.fingerprint = fingerprint
        self.spare = spare

    def open(self) -> Topology:
        with Reference._lock():
            graph = Reference._last
            known = (
                graph
                and graph._home
                and (graph._home.name, graph.fingerprint, versions(graph._extras.spare))
            )
            if not graph or known != (
                self.folder.name,
                self.fingerprint,
                versions(self.spare or {}),
            ):
                graph = Reference._last = open_topology(self.folder, self.spare)
        if graph.fingerprint != self.fingerprint:
            raise StoreError(
                f"the topology in {self.folder.name!r} was replaced after it was opened"
            )
        return graph
