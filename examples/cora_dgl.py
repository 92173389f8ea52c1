"""Train GraphSAGE on Cora with DGL's layers, from stored samples that hold no features."""

import torch
from cora import main
from dgl.nn import SAGEConv


class Sage(torch.nn.Module):
    def __init__(self, inputs, hidden, classes):
        super().__init__()
        self.first = SAGEConv(inputs, hidden, "mean")
        self.second = SAGEConv(hidden, classes, "mean")
        self.dropout = torch.nn.Dropout(0.5)

    def layer(self, depth, block, x):
        return self.second(block, x) if depth else self.dropout(self.first(block, x).relu())


if __name__ == "__main__":
    main(__doc__, Sage, format="dgl")
