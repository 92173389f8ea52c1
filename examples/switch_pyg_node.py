"""Node classification with GraphSAGE, on graphfeed's loaders or on PyG's. It prints accuracy."""

import torch
import torch.nn.functional as F
from switch_pyg_common import CLASSES, arguments, communities, report
from torch_geometric.nn import GraphSAGE

args, loaders = arguments(__doc__)
data = communities(args.nodes)


def run():
    train = loaders.NeighborLoader(data, [8, 4], data.train_mask, batch_size=64, shuffle=True)
    test = loaders.NeighborLoader(data, [8, 4], ~data.train_mask, batch_size=512)
    model = GraphSAGE(data.num_features, 32, 2, CLASSES)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(args.epochs):
        for batch in train:
            optimizer.zero_grad()
            out = model(batch.x, batch.edge_index)[: batch.batch_size]
            F.cross_entropy(out, batch.y[: batch.batch_size]).backward()
            optimizer.step()
    right = [(model(b.x, b.edge_index).argmax(1) == b.y)[: b.batch_size] for b in test]
    return torch.cat(right).float().mean().item()


report(run, args.runs)
