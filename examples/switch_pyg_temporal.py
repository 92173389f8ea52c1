"""Temporal sampling, on graphfeed's loaders or on PyG's.

The label of a node at some time is the class of the last neighbour that had reached it by then.
"""

import torch
import torch.nn.functional as F
from switch_pyg_common import CLASSES, arguments, communities, report
from torch_geometric.nn import SAGEConv

args, loaders = arguments(__doc__)
data = communities(args.nodes)
data.edge_time = torch.arange(data.num_edges)
events = torch.randperm(data.num_edges)[: args.nodes].sort().values
labels = data.y[data.edge_index[0, events]]
early, late = torch.arange(args.nodes).chunk(2)


def loader(part, **options):
    def label(batch):
        batch.target = labels[part][batch.input_id]
        return batch

    return loaders.NeighborLoader(
        data,
        [3],
        input_nodes=data.edge_index[1, events[part]],
        input_time=data.edge_time[events[part]],
        time_attr="edge_time",
        temporal_strategy="last",
        transform=label,
        **options,
    )


def run():
    train, layer = loader(early, batch_size=64, shuffle=True), SAGEConv(data.num_features, CLASSES)
    optimizer = torch.optim.Adam(layer.parameters(), lr=0.02)
    for batch in (batch for _ in range(args.epochs) for batch in train):
        optimizer.zero_grad()
        logits = layer(batch.x, batch.edge_index)
        F.cross_entropy(logits[: batch.batch_size], batch.target).backward()
        optimizer.step()
    [batch] = loader(late, batch_size=len(late))
    guesses = layer(batch.x, batch.edge_index)[: batch.batch_size].argmax(1)
    return (guesses == batch.target).float().mean().item()


report(run, args.runs)
