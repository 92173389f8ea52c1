"""The part that each graph plays in a sample, read from its place in it."""

import enum
from collections.abc import Callable, Mapping
from itertools import chain
from typing import Any

import torch

from graphfeed._util.aliases import Sample
from graphfeed.interop.adapter import Table
from graphfeed.interop.registry import adapter_of, is_block, is_block_list, is_plain_graph
from graphfeed.interop.walk import Items, children, rebuild


class Role(enum.Flag):
    NONE = 0  # not a graph, or a graph of negative pairs
    INPUTS = enum.auto()  # its (source) nodes are the model's input
    OUTPUTS = enum.auto()  # its (destination) nodes are what the model predicts for
    MESSAGES = enum.auto()  # its edges carry messages
    PAIRS = enum.auto()  # its edges are the positive pairs of a link task


_Visitor = Callable[[Sample, Role, object], Sample]
_WHOLE = Role.INPUTS | Role.OUTPUTS | Role.MESSAGES


def map_roles(sample: Sample, function: _Visitor) -> Sample:
    """Rebuild `sample` with `function(leaf, role, key)` in place of each leaf."""
    return _visit(sample, None, None, function)


# Not a closure: one that calls itself is a reference cycle, and would keep a batch's memory from
# the pool until the next garbage collection.
def _visit(value: Sample, role: Role | None, key: object, function: _Visitor) -> Sample:
    items = children(value)
    if items is None:
        if role is None:
            role = _WHOLE if adapter_of(value) else Role.NONE
        return function(value, role, key)
    roles = _roles(value, items)
    return rebuild(value, [(k, _visit(item, roles.get(k), k, function)) for k, item in items])


def _roles(container: Sample, items: Items) -> dict[object, Role]:
    """The roles that differ from that of a graph on its own."""
    ordered = isinstance(container, tuple | list)
    blocks = [key for key, item in items if is_block(item)]
    graphs = [(key, item) for key, item in items if is_plain_graph(item)]
    roles = {}
    if ordered and blocks:
        roles = dict.fromkeys(blocks, Role.MESSAGES)
        roles[blocks[0]] |= Role.INPUTS
        roles[blocks[-1]] |= Role.OUTPUTS
    if not graphs:
        return roles
    if ordered and _is_link_over_subgraph(container):
        graphs.pop()
    elif not blocks and not any(is_block_list(item) for _, item in items):
        return roles
    for position, (key, graph) in enumerate(graphs):
        positive = position == 0 if ordered else _has_edge_ids(graph)
        roles[key] = Role.PAIRS if positive else Role.NONE
    return roles


def _is_link_over_subgraph(sample: Sample) -> bool:
    """Whether this is `(input_nodes, pair_graph, [neg_pair_graph,] subgraph)`."""
    if len(sample) not in (3, 4) or not all(map(is_plain_graph, sample[1:])):
        return False
    inputs = sample[0] if isinstance(sample[0], Mapping) else {None: sample[0]}
    if not all(isinstance(ids, torch.Tensor) and ids.ndim == 1 for ids in inputs.values()):
        return False
    known = {t.type: t.ids for t in _tables(sample[-1]) if t.part == "node" and t.ids is not None}

    def is_known(ntype: Any, ids: torch.Tensor) -> bool:
        likely_first = chain([known[ntype]] if ntype in known else [], known.values())
        return any(torch.equal(ids.long(), torch.as_tensor(each).long()) for each in likely_first)

    return bool(known) and all(is_known(*item) for item in inputs.items())


def _tables(graph: object) -> list[Table]:
    adapter = adapter_of(graph)
    return adapter.tables(graph) if adapter else []


def _has_edge_ids(graph: object) -> bool:
    return any(table.part == "edge" and table.ids is not None for table in _tables(graph))
