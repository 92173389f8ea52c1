"""Predict links with GraphSAGE, with DGL's loader or with graphfeed's.

The score is how often a held-out edge outranks its negative.
"""

import torch
from switch_dgl_common import Sage, fit, main, planted_graph
from torch.nn.functional import softplus


def run(dataloading, args):
    whole, model = planted_graph(args.nodes), Sage(16)
    half = whole.num_edges() // 2
    held = torch.arange(half // 10)
    graph = whole.clone()
    graph.remove_edges(torch.cat([held, held + half]))
    edges = torch.arange(graph.num_edges())
    neighbors = dataloading.NeighborSampler([10, 10], prefetch_node_feats=["feat"])
    sampler = dataloading.as_edge_prediction_sampler(
        neighbors,
        exclude="reverse_id",
        reverse_eids=edges.roll(len(edges) // 2),
        negative_sampler=dataloading.negative_sampler.Uniform(1),
    )
    train = dataloading.DataLoader(graph, edges[::8], sampler, batch_size=256, shuffle=True)

    def loss_of(input_nodes, positive, negative, blocks):
        h = model(blocks)
        good, bad = ((h[u] * h[v]).sum(1) for u, v in (positive.edges(), negative.edges()))
        return softplus(bad - good).mean()

    fit(model, train, args.epochs, loss_of)
    every = dataloading.DataLoader(graph, graph.nodes(), neighbors, batch_size=1024)
    h = torch.cat([model(blocks) for _, _, blocks in every])
    (src, dst), others = whole.find_edges(held), torch.randint(args.nodes, held.shape)
    return ((h[src] * (h[dst] - h[others])).sum(1) > 0).float().mean().item()


if __name__ == "__main__":
    main(__doc__, run)
