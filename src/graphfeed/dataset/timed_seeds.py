"""Seeds among a dataset's nodes and edges, with the times that its features give them."""

from collections.abc import Mapping

import numpy as np

from graphfeed._util.aliases import Array, Ids
from graphfeed.dataset.dataset import Dataset
from graphfeed.features.storage import RowStorage
from graphfeed.graph.names import AnyType
from graphfeed.sampling.seeds import Seeds
from graphfeed.topology.topology import TIME

_Numbers = Mapping[AnyType, Ids]


def node_seeds(data: Dataset, nodes: _Numbers, time: str | None) -> Seeds:
    """`time` names their times, if any: the topology's own, or else a node feature."""
    if not time:
        return Seeds(nodes=nodes)
    if time in data.topology.ndata:
        return Seeds(nodes=nodes, time={t: _node_times(data, t, ids) for t, ids in nodes.items()})
    if time not in data.ndata or nodes.keys() - {e["type"] for e in data.ndata.entries(time)}:
        raise ValueError(f"time= needs the seeds' own times, in a node column {time!r}")
    return Seeds(nodes=nodes, time=_rows(data.ndata[time], nodes))


def edge_seeds(data: Dataset, edges: _Numbers, time: str) -> Seeds:
    """With their times. In a database, a link is as old as the row that holds it."""
    if time not in data.topology.ndata:
        return Seeds(edges=edges, time=_rows(data.edata[time], edges))
    times = {}
    for given, ids in edges.items():
        etype = data.topology.to_canonical_etype(given)
        end = int(etype in data.topology.added_reverses)
        times[given] = _node_times(data, etype[2 * end], data.topology.edges(etype)[end][ids])
    return Seeds(edges=edges, time=times)


def _node_times(data: Dataset, ntype: AnyType, ids: Ids) -> Array:
    if not isinstance(ntype, str) or ntype not in data.topology.ndata[TIME]:
        raise ValueError(
            f"the table {ntype!r} has no times, so its seeds need their own. Give them in a table "
            "with seeds= and time_column=."
        )
    return np.asarray(data.topology.ndata[TIME][ntype][np.asarray(ids)])


def held_out_seeds(data: Dataset, edges: _Numbers, time: str | None) -> Seeds:
    """Edges that are held out of the graph that is sampled are known only by their ends."""
    pairs = {t: tuple(end[ids] for end in data.topology.edges(t)) for t, ids in edges.items()}
    return Seeds(pairs=pairs, ids=edges, time=_rows(data.edata[time], edges) if time else None)


def _rows(feature: RowStorage | dict[AnyType, RowStorage], ids: _Numbers) -> dict[AnyType, Array]:
    storages = feature if isinstance(feature, dict) else dict.fromkeys(ids, feature)
    return {type_: storages[type_].fetch(each).numpy() for type_, each in ids.items()}
