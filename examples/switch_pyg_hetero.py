"""A `to_hetero` model, on graphfeed's loaders or on PyG's.

Readers have no features of their own, and are classified by the books that they read.
"""

import torch
import torch.nn.functional as F
from switch_pyg_common import CLASSES, arguments, communities, report
from torch_geometric.data import HeteroData
from torch_geometric.nn import SAGEConv, to_hetero
from torch_geometric.transforms import ToUndirected

args, loaders = arguments(__doc__)
plain, data = communities(args.nodes), HeteroData()
data["book"].x = plain.x
data["reader"].x, data["reader"].y = torch.ones(args.nodes, 1), plain.y
data["book", "read_by", "reader"].edge_index = plain.edge_index
data = ToUndirected()(data)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = SAGEConv((-1, -1), 32), SAGEConv((-1, -1), CLASSES)

    def forward(self, x, edge_index):
        return self.second(self.first(x, edge_index).relu(), edge_index)


def run():
    model = to_hetero(Model(), data.metadata())

    def predictions(mask, **options):
        for batch in loaders.NeighborLoader(data, [8, 4], ("reader", mask), **options):
            seeds = batch["reader"].batch_size
            out = model(batch.x_dict, batch.edge_index_dict)["reader"]
            yield out[:seeds], batch["reader"].y[:seeds]

    next(predictions(plain.train_mask))  # it gives the lazy layers their sizes
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(args.epochs):
        for out, y in predictions(plain.train_mask, batch_size=64, shuffle=True):
            F.cross_entropy(out, y).backward()
            optimizer.step()
            optimizer.zero_grad()
    hits = sum(
        (out.argmax(1) == y).sum() for out, y in predictions(~plain.train_mask, batch_size=512)
    )
    return (hits / (~plain.train_mask).sum()).item()


report(run, args.runs)
