"""Seeds among a dataset's nodes and edges, with the times that its features give them."""

from collections.abc import Mapping

from graphfeed._util.aliases import Array, Ids
from graphfeed.dataset.dataset import Dataset
from graphfeed.features.storage import RowStorage
from graphfeed.graph.names import AnyType
from graphfeed.sampling.seeds import Seeds

_Numbers = Mapping[AnyType, Ids]


def node_seeds(data: Dataset, nodes: _Numbers, time: str | None) -> Seeds:
    """`time` names the node feature, if any, that holds their times."""
    if not time:
        return Seeds(nodes=nodes)
    if time not in data.ndata or nodes.keys() - {e["type"] for e in data.ndata.entries(time)}:
        raise ValueError(f"time= needs the seeds' own times, in a node column {time!r}")
    return Seeds(nodes=nodes, time=_rows(data.ndata[time], nodes))


def held_out_seeds(data: Dataset, edges: _Numbers, time: str | None) -> Seeds:
    """Edges that are held out of the graph that is sampled are known only by their ends."""
    pairs = {t: tuple(end[ids] for end in data.topology.edges(t)) for t, ids in edges.items()}
    return Seeds(pairs=pairs, ids=edges, time=_rows(data.edata[time], edges) if time else None)


def _rows(feature: RowStorage | dict[AnyType, RowStorage], ids: _Numbers) -> dict[AnyType, Array]:
    storages = feature if isinstance(feature, dict) else dict.fromkeys(ids, feature)
    return {type_: storages[type_].fetch(each).numpy() for type_, each in ids.items()}
