"""Classify nodes with GraphSAGE, with DGL's loader or with graphfeed's."""

import torch
from switch_dgl_common import GROUPS, Sage, fit, main, planted_graph
from torch.nn.functional import cross_entropy


def run(dataloading, args, wrap=None):
    graph, model = planted_graph(args.nodes), Sage(GROUPS)
    train_ids, test_ids = torch.arange(args.nodes).chunk(2)
    sampler = dataloading.NeighborSampler(
        [10, 10], prefetch_node_feats=["feat"], prefetch_labels=["label"]
    )
    train = dataloading.DataLoader(
        graph, train_ids, sampler, batch_size=64, shuffle=True, use_ddp=wrap is not None
    )
    trained = wrap(model) if wrap else model

    def loss_of(input_nodes, output_nodes, blocks):
        return cross_entropy(trained(blocks), blocks[-1].dstdata["label"])

    fit(trained, train, args.epochs, loss_of)
    test = dataloading.DataLoader(graph, test_ids, sampler, batch_size=512)
    right = [model(blocks).argmax(1) == blocks[-1].dstdata["label"] for _, _, blocks in test]
    return torch.cat(right).float().mean().item()


if __name__ == "__main__":
    main(__doc__, run)
