import threading
import time

import pytest
import torch
from support import NODES, Rows, ring, sampled

import graphfeed as gf
from graphfeed.loader.stats import LoaderStats
from graphfeed.transforms import Map


@pytest.mark.parametrize("workers", [0, 2])
def test_batches_and_bytes_are_counted_exactly(tmp_path, workers):
    gf.write_samples(tmp_path, sampled())
    store = gf.SampleStore(tmp_path)
    loader = gf.GraphDataLoader(Map(store, tuple), num_workers=workers)
    loader.attach_ndata("x", torch.ones(NODES, 3), on="inputs")
    loader.attach_ndata("y", Rows(torch.arange(NODES)), on="outputs")
    inputs = sum(len(batch[0]) for batch in loader)
    stats = loader.stats
    assert (stats.batches, stats.feature_bytes) == (5, {"x": 12 * inputs, "y": 8 * 40})
    assert stats.read_bytes == store.metadata()["bytes"] - (5 * 16 + 8)  # all but the index
    assert min(stats.read_seconds, stats.decode_seconds, stats.fetch_seconds) > 0
    assert 0 < stats.wait_seconds <= stats.total_seconds
    stats.reset()
    assert (stats.batches, stats.fetch_bytes, str(stats)) == (0, 0, "no batches yet")


@pytest.mark.parametrize("depth", [0, 2])
def test_time_is_put_down_to_the_stage_that_took_it(monkeypatch, depth):
    clock = threading.local()  # each thread's time passes only in `slowly`
    monkeypatch.setattr(time, "perf_counter", lambda: getattr(clock, "now", 0))

    def slowly(value, seconds=0.01):
        clock.now = time.perf_counter() + seconds + 1e-9
        return value

    loader = gf.GraphDataLoader(
        Map([ring()] * 3, slowly),
        lambda samples: slowly(gf.collate(samples), 0.02),
        prefetch_depth=depth,
    )
    loader.attach_ndata("x", Rows(torch.ones(5), lambda ids: slowly(ids, 0.03)))
    list(loader)
    stats = loader.stats
    assert stats.read_seconds >= 0.03
    assert stats.decode_seconds >= 0.06
    assert stats.feature_seconds["x"] >= 0.09
    stages = stats.read_seconds, stats.decode_seconds, stats.fetch_seconds, stats.transfer_seconds
    assert stages == pytest.approx((0.03, 0.06, 0.09, 0))


@pytest.mark.parametrize(
    ("fields", "culprit"),
    [
        ({"wait_seconds": 0.1}, "the training loop"),
        ({}, "fetching 'x\\x1b'"),
        ({"read_seconds": 9}, "reading samples"),
        ({"read_seconds": 9, "readers": 4}, "fetching 'x\\x1b'"),
        ({"decode_seconds": 9}, "decoding and collating"),
    ],
)
def test_the_printed_form_names_the_bottleneck(fields, culprit):
    stats = LoaderStats(**{"batches": 2, "total_seconds": 10, "wait_seconds": 5, **fields})
    stats.add_fetch("x\x1b", 4, 6_000_000)
    assert str(stats).endswith(f"The bottleneck is {culprit}.")
    assert "2000.00 ms       3.00 MB" in str(stats)
