"""Train GraphSAGE on Cora with PyG's layers, from stored samples that hold no features."""

import torch
from cora import main
from torch_geometric.nn import SAGEConv


class Sage(torch.nn.Module):
    def __init__(self, inputs, hidden, classes):
        super().__init__()
        self.layers = torch.nn.ModuleList([SAGEConv(inputs, hidden), SAGEConv(hidden, classes)])
        self.dropout = torch.nn.Dropout(0.5)

    def layer(self, depth, block, x):
        # A block is bipartite, and its destinations are the first of its sources.
        x = self.layers[depth]((x, x[: block.num_dst_nodes()]), block.edge_index)
        return x if depth else self.dropout(x.relu())


if __name__ == "__main__":
    main(__doc__, Sage, format="native")
