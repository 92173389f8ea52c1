"""Link prediction, on graphfeed's loaders or on PyG's.

It prints how often a held-out edge scores above a random pair with the same source.
"""

import torch
import torch.nn.functional as F
from switch_pyg_common import arguments, communities, report
from torch_geometric.nn import GraphSAGE

args, loaders = arguments(__doc__)
data = communities(args.nodes)
taught, held_out, data.edge_index = data.edge_index.tensor_split([args.nodes, 2 * args.nodes], 1)


def run():
    train = loaders.LinkNeighborLoader(
        data, [8, 4], taught, neg_sampling="binary", batch_size=128, shuffle=True
    )
    test = loaders.LinkNeighborLoader(
        data, [8, 4], held_out, neg_sampling="triplet", batch_size=512
    )
    encoder = GraphSAGE(data.num_features, 32, 2)
    optimizer = torch.optim.Adam(encoder.parameters(), lr=0.01)
    for batch in (batch for _ in range(args.epochs) for batch in train):
        src, dst = encoder(batch.x, batch.edge_index)[batch.edge_label_index]
        loss = F.binary_cross_entropy_with_logits((src * dst).sum(1), batch.edge_label)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    margins = []
    for batch in test:
        h = encoder(batch.x, batch.edge_index).detach()
        margins.append(h[batch.src_index] * (h[batch.dst_pos_index] - h[batch.dst_neg_index]))
    return (torch.cat(margins).sum(1) > 0).float().mean().item()


report(run, args.runs)
