"""Classify nodes on two ranks, with DGL's loader or with graphfeed's."""

import importlib
import tempfile

import torch
import torch.distributed as dist
from switch_dgl_common import main, seed_all
from switch_dgl_nodes import run
from torch.nn.parallel import DistributedDataParallel

RANKS = 2


def run_rank(rank, args, seed, folder):
    dist.init_process_group("gloo", f"file://{folder}/meet", rank=rank, world_size=RANKS)
    seed_all(seed * RANKS + rank)
    score = run(importlib.import_module(args.loader), args, DistributedDataParallel)
    torch.save(score, f"{folder}/{rank}.pt")
    dist.destroy_process_group()


def spawn(dataloading, args):
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(run_rank, (args, torch.initial_seed(), folder), RANKS)
        return torch.load(f"{folder}/0.pt")


if __name__ == "__main__":
    main(__doc__, spawn)
