"""The arguments that `propagate` and `layerwise` share: a graph, and features for its nodes."""

from graphfeed._util.messages import listing
from graphfeed.errors import FeatureError
from graphfeed.features.foreign import ForeignStorage
from graphfeed.features.opening import as_storage, is_by_type
from graphfeed.features.storage import FeatureStorage
from graphfeed.features.whole_rows import detached
from graphfeed.graph import fingerprints
from graphfeed.graph.names import of_type, resolve_type
from graphfeed.topology.topology import Topology


def node_storages(graph: object, features: object, caller: str) -> dict[str, FeatureStorage]:
    """By node type. Each has a row for every node, numbered alike, as far as it tells."""
    if not isinstance(graph, Topology):
        raise TypeError(
            f"{caller} needs a Topology, from Topology.from_edges, from_dgl or from_pyg, "
            f"but got {type(graph).__name__}"
        )
    if not is_by_type(features) and len(graph.counts) > 1:
        raise FeatureError(
            f"the graph has the node types {listing(graph.counts)}, so pass the features as a "
            "dict by type"
        )
    if is_by_type(features) and not features:
        raise FeatureError(f"{caller} needs the features of at least one node type")
    storages = {}
    for name, given in features.items() if is_by_type(features) else [(None, features)]:
        ntype = resolve_type(name, graph.counts, "node")
        what, count = f"the features{of_type(ntype)}", graph.counts[ntype]
        storages[ntype] = as_storage(detached(given))
        known = ForeignStorage(storages[ntype])
        if (told := known.num_rows()) not in (None, count):
            raise FeatureError(f"{what} have {told:,} rows, but the graph has {count:,} nodes")
        ours, theirs = known.id_fingerprint, graph.id_fingerprints.get(ntype)
        if ours and theirs and not fingerprints.serves(ours, theirs):
            raise FeatureError(
                f"{what} are numbered otherwise than the graph's nodes: they are of another type, "
                "or from another import"
            )
    return storages
