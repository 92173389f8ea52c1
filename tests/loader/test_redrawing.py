"""Sampling on several threads inside the loader, and passes that are each drawn anew."""

import pickle
import threading
import time

import numpy as np
import pytest
import torch
from support import assert_same, run_script, topology

import graphfeed as gf
from graphfeed.loader.redrawing import RedrawingLoader
from graphfeed.loader.seed_batches import SeedBatches

THREADS = set()


class Busy(gf.NeighborSampler):
    def sample(self, *arguments):
        THREADS.add(threading.get_ident())
        end = time.thread_time() + 0.004
        while time.thread_time() < end:
            pass
        return super().sample(*arguments)


def test_slow_batches_are_sampled_on_several_threads_and_stay_the_same(monkeypatch):
    monkeypatch.setenv("GRAPHFEED_THREADS", "3")
    batches = gf.sample(topology(), range(40), Busy([3]), batch_size=2)
    expected = [batches[index] for index in range(20)]
    THREADS.clear()
    assert_same(list(gf.GraphDataLoader(batches)), expected)
    assert len(THREADS) > 2


def draw(positions, key):
    return torch.from_numpy(np.append(positions, key >> 1))


def redrawing(**options):
    return RedrawingLoader(SeedBatches(10, draw, dict), batch_size=2, **options)


def listed(batches):
    return [batch.tolist() for batch in batches]


def test_the_global_generator_decides_each_pass_even_after_a_break():
    loader = redrawing(shuffle=True)
    torch.manual_seed(1)
    first, peeks = listed(loader), [next(iter(loader)).tolist() for _ in range(3)]
    assert sorted(each for batch in first for each in batch[:2]) == list(range(10))
    assert len({batch[2] for batch in first + peeks}) == 8
    torch.manual_seed(1)
    assert listed(loader) == first


def test_the_same_seeds_draw_anew_within_a_pass():
    assert len({batch[2] for batch in listed(redrawing(sampler=[0] * 10))}) == 5


def test_a_state_resumes_the_pass_and_then_draws_anew():
    batches = iter(loader := redrawing(shuffle=True))
    next(batches), next(batches)
    state, again = loader.state_dict(), pickle.loads(pickle.dumps(redrawing(shuffle=True)))
    again.load_state_dict(state)
    assert listed(again) == listed(batches)
    assert len(listed(again)) == 5


@pytest.mark.slow
def test_only_a_cold_start_says_that_it_compiles(tmp_path):
    script = """
        import sys
        sys.stderr = sys.stdout
        import graphfeed as gf, graphfeed.loader.redrawing
        gf.Topology.from_edges([0], [1])
    """
    said = [run_script(tmp_path, script, NUMBA_CACHE_DIR=str(tmp_path / "cache")) for _ in "ab"]
    assert [each.count("is compiling") for each in said] == [1, 0]
