"""Node classification on two ranks, on graphfeed's loaders or on PyG's. It prints accuracy."""

import tempfile
from pathlib import Path

import torch
import torch.distributed as dist
from switch_pyg_common import CLASSES, arguments, communities, report
from torch.nn.parallel import DistributedDataParallel
from torch_geometric.nn import GraphSAGE

RANKS = 2
args, loaders = arguments(__doc__)


def work(rank, meeting_point):
    dist.init_process_group("gloo", meeting_point, rank=rank, world_size=RANKS)
    torch.set_num_threads(1)
    data = communities(args.nodes)
    seeds = data.train_mask.nonzero().flatten()
    own = seeds.split(len(seeds) // RANKS)[rank]

    def run():
        model = DistributedDataParallel(GraphSAGE(data.num_features, 32, 2, CLASSES))
        optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
        loader = loaders.NeighborLoader(data, [8, 4], own, batch_size=32, shuffle=True)
        for batch in (batch for _ in range(args.epochs) for batch in loader):
            losses = torch.nn.functional.cross_entropy(
                model(batch.x, batch.edge_index), batch.y, reduction="none"
            )
            losses[: batch.batch_size].mean().backward()
            optimizer.step()
            optimizer.zero_grad()
        guesses = model.module(data.x, data.edge_index).argmax(1)
        return (guesses == data.y)[~data.train_mask].float().mean().item()

    report(run, args.runs, quiet=rank > 0)
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(work, (Path(folder, "ranks").as_uri(),), RANKS)
