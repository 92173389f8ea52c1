import errno
import os

import pytest
from support import assert_same, sampled

import graphfeed as gf
from graphfeed.io.remote import open_folder
from graphfeed.store import shard_cache

BATCHES = sampled(200, 8)


@pytest.fixture(params=["local", "remote"])
def url(request, tmp_path):
    url = str(tmp_path / "store") if request.param == "local" else f"memory://{tmp_path}"
    gf.write_samples(url, BATCHES, samples_per_shard=4)
    return url


def contents(url):
    folder = open_folder(url, None)
    return {n: folder.read(f"shards/{n}", 0, 10**9).tobytes() for n in folder.sizes("shards")}


def cached(folder):
    return list(folder.glob("graphfeed-cache/shards/*"))


def assert_whole(store):
    loader = gf.GraphDataLoader(store, shuffle=True)
    expected = [BATCHES[index] for index in loader.sampler]
    assert_same(list(loader), expected)


@pytest.mark.slow
@pytest.mark.parametrize("shards", [0, 1, 3])
def test_a_tiny_cache_keeps_to_its_size_and_leaves_the_source_alone(tmp_path, url, shards):
    before, folder = contents(url), tmp_path / "store"  # for the local one, the store's own folder
    limit = 1 + shards * max(map(len, before.values()))
    for _ in range(2):
        assert_whole(gf.SampleStore(url, cache=folder, cache_size=limit))
        assert sum(path.stat().st_size for path in cached(folder)) <= limit
    assert len(cached(folder)) >= shards
    assert contents(url) == before


def test_cached_shards_need_no_source(tmp_path, url):
    store = gf.SampleStore(url, cache=tmp_path, cache_size="1 MiB")
    assert_whole(store)
    for name in contents(url):
        open_folder(url, None).remove(f"shards/{name}")
    assert_whole(store)


@pytest.mark.slow
def test_a_damaged_copy_is_replaced(tmp_path, url):
    assert_whole(gf.SampleStore(url, cache=tmp_path))
    for number, path in enumerate(cached(tmp_path)):
        path.write_bytes(b"x" * 100 + path.read_bytes()[100 + number % 2 :])
    for _ in range(2):
        assert_whole(gf.SampleStore(url, cache=tmp_path))
    assert {path.name: path.read_bytes() for path in cached(tmp_path)} == contents(url)


@pytest.mark.slow
def test_only_our_own_idle_files_make_room(tmp_path, url):
    limit = sum(map(len, contents(url).values()))
    (folder := tmp_path / "graphfeed-cache/shards").mkdir(parents=True)
    for name in ("0" * 32 + ".shard.part", "notes"):
        (folder / name).write_bytes(bytes(limit))
    assert_whole(gf.SampleStore(url, cache=tmp_path, cache_size=limit))
    assert len(cached(tmp_path)) == 2
    for path in cached(tmp_path):
        os.utime(path, (0, 0))
    assert_whole(gf.SampleStore(url, cache=tmp_path, cache_size=limit))
    assert {path.name for path in cached(tmp_path)} == {"notes", *contents(url)}


def test_a_full_disk_costs_only_the_cache(tmp_path, url, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(shard_cache.os, "replace", full)
    with pytest.warns(gf.GraphfeedWarning, match="No space left"):
        assert_whole(gf.SampleStore(url, cache=tmp_path))
    assert not cached(tmp_path)


def test_reading_ahead_follows_any_sampler_and_keeps_errors_in_place(url):
    def order():
        yield from (3, -1, 3)
        raise KeyError("the sampler failed")

    class WithFirst(gf.transforms.Transform):
        def apply(self, sample):
            return sample[1], self.dataset[0][1]

    batches = iter(gf.GraphDataLoader(WithFirst(gf.SampleStore(url)), sampler=order()))
    for index in (3, -1, 3):
        assert_same(next(batches), (BATCHES[index][1], BATCHES[0][1]))
    with pytest.raises(KeyError, match="the sampler failed"):
        next(batches)


def test_bad_cache_arguments_are_refused(url):
    with pytest.raises(ValueError, match='a size such as "8GB"'):
        gf.SampleStore(url, cache="c", cache_size="lots")
    with pytest.raises(ValueError, match="on this machine"):
        gf.SampleStore(url, cache="memory://c")
