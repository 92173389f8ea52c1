"""Which samplers can draw from a saved topology in sweeps over its files."""

from graphfeed.features.memory import mapping_of
from graphfeed.sampling.hops import HopSampler
from graphfeed.sampling.links import LinkSampler
from graphfeed.sampling.neighbor import NeighborSampler
from graphfeed.sampling.sampler import Sampler
from graphfeed.topology.saved import stored_arrays
from graphfeed.topology.topology import Topology


def sweeping(graph: Topology, sampler: Sampler, memory: int) -> tuple[bool, str | None]:
    """Whether sweeps would help, and what still reads the topology through its map."""
    arrays = [each.unchecked for each in stored_arrays(graph.relations.values(), graph.ndata)]
    if sum(each.nbytes for each in arrays if mapping_of(each) is not None) <= memory:
        return False, None
    unbounded = None
    if type(sampler) is LinkSampler:
        if sampler.exclude or sampler.negatives.true_edges == "reject":
            unbounded = "the search for a batch's own edges (exclude=, true_edges=)"
        sampler = sampler.sampler
    if not isinstance(sampler, NeighborSampler | HopSampler) or type(sampler) not in _SWEPT:
        return False, f"a {type(sampler).__name__}"
    if sampler.rules.weights or sampler.rules.time:
        return False, "sampling with weights= or time="
    if sampler.rules.subgraph == "induced":
        return False, "subgraph='induced'"
    return True, unbounded


#: A batch that has paused is drawn again from its start, which a subclass may not expect.
_SWEPT = (NeighborSampler, HopSampler)
