"""Classify the items of a graph of users and items, with DGL's loader or with graphfeed's."""

import dgl
import torch
from dgl.nn import HeteroGraphConv, SAGEConv
from switch_dgl_common import GROUPS, fit, main, planted
from torch.nn.functional import cross_entropy


def run(dataloading, args):
    users, items, features, labels = planted(args.nodes)
    edges = {("user", "buys", "item"): (users, items), ("item", "sold", "user"): (items, users)}
    graph = dgl.heterograph(edges, dict.fromkeys(["user", "item"], args.nodes))
    graph.ndata["feat"] = {"user": features, "item": features.roll(GROUPS, 0)}
    graph.nodes["item"].data["label"] = labels
    layers = torch.nn.ModuleList(
        HeteroGraphConv({name: SAGEConv(*sizes, "mean") for name in graph.etypes})
        for sizes in [(GROUPS, 32), (32, GROUPS)]
    )
    sampler = dataloading.NeighborSampler(
        [{"buys": 10, "sold": 5}] * 2,
        prefetch_node_feats={ntype: ["feat"] for ntype in graph.ntypes},
        prefetch_labels={"item": ["label"]},
    )

    def predict(blocks):
        h = layers[0](blocks[0], blocks[0].srcdata["feat"])
        h = layers[1](blocks[1], {ntype: rows.relu() for ntype, rows in h.items()})
        return h["item"], blocks[-1].dstdata["label"]["item"]

    train_ids, test_ids = torch.arange(args.nodes).chunk(2)
    train = dataloading.DataLoader(graph, {"item": train_ids}, sampler, batch_size=64, shuffle=True)
    fit(layers, train, args.epochs, lambda _, __, blocks: cross_entropy(*predict(blocks)))
    test = dataloading.DataLoader(graph, {"item": test_ids}, sampler, batch_size=512)
    right = [scores.argmax(1) == truth for scores, truth in (predict(b) for _, _, b in test)]
    return torch.cat(right).float().mean().item()


if __name__ == "__main__":
    main(__doc__, run)
