import json
import tracemalloc
import uuid

import numpy as np
import pytest
import torch
import xxhash
from fsspec.implementations.memory import MemoryFileSystem
from hypothesis import given, settings
from hypothesis import strategies as st
from support import COUNTS, assert_same, plain, ring, sampled, typed_edges

import graphfeed as gf
from graphfeed.io.document import hash_of
from graphfeed.io.malformed import MalformedError
from graphfeed.store.decode import decode_sample
from graphfeed.store.encode import encode_sample


@pytest.fixture
def store(tmp_path):
    gf.write_samples(tmp_path, sampled(6, 2), samples_per_shard=4)
    return tmp_path


def shard_of(store):
    [shard] = (store / "shards").iterdir()
    return shard


@pytest.mark.slow
def test_any_altered_byte_of_a_shard_is_noticed(store):
    shard = shard_of(store)
    whole = shard.read_bytes()
    for at in range(len(whole)):
        shard.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        with pytest.raises(gf.CorruptStoreError, match=f"{shard.name}.*checksum"):
            list(gf.SampleStore(store))


def test_any_altered_byte_of_the_manifest_is_noticed(store):
    whole = (store / "manifest.json").read_bytes()
    for at in range(len(whole)):
        changed = whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :]
        (store / "manifest.json").write_bytes(changed)
        with pytest.raises((gf.CorruptStoreError, gf.StoreVersionError)):
            gf.SampleStore(store)
    gf.write_samples(store, [1], overwrite=True)


@pytest.mark.parametrize(
    "change", [lambda b: b[:-1], lambda b: b[:9], lambda b: b"", lambda b: b + b"0"]
)
def test_a_shard_of_the_wrong_size_is_named(store, change):
    shard = shard_of(store)
    shard.write_bytes(change(shard.read_bytes()))
    with pytest.raises(gf.CorruptStoreError, match=f"{shard.name}.*but was written with"):
        gf.SampleStore(store)[0]


def test_a_shard_that_shrinks_or_goes_while_the_store_is_open(store):
    opened, shard = gf.SampleStore(store), shard_of(store)
    opened[0]
    shard.write_bytes(shard.read_bytes()[:50])
    with pytest.raises(gf.CorruptStoreError, match="cut short"):
        opened[1]
    shard.unlink()
    with pytest.raises(gf.CorruptStoreError, match="missing"):
        opened[1]


@pytest.mark.parametrize("workers", [0, 2])
def test_damage_costs_only_its_own_sample_and_is_never_skipped(store, workers):
    shard = shard_of(store)
    data = bytearray(shard.read_bytes())
    data[len(data) // 2] ^= 1
    shard.write_bytes(data)
    assert_same(gf.SampleStore(store)[2], sampled(6, 2)[2])
    batches = iter(gf.GraphDataLoader(gf.SampleStore(store), num_workers=workers))
    next(batches)
    with pytest.raises(gf.CorruptStoreError, match="sample 1 of epoch 0"):
        next(batches)


def rewrite_manifest(store, **changes):
    document = json.loads((store / "manifest.json").read_text()) | changes
    del document["checksum"]
    (store / "manifest.json").write_text(json.dumps(document | {"checksum": hash_of(document)}))


def test_a_newer_version_asks_for_an_upgrade(store):
    rewrite_manifest(store, version=2)
    with pytest.raises(gf.StoreVersionError, match=r"version 2.*Upgrade graphfeed"):
        gf.SampleStore(store)


@pytest.mark.parametrize(
    "shard",
    [["../../secret", 1, 99], [f"{0:032}.shard", 2**40, 2**50], [f"{0:032}.shard", 9, 20], 7],
)
def test_a_manifest_with_a_good_checksum_is_still_checked(store, shard):
    rewrite_manifest(store, epochs=[[shard]])
    with pytest.raises(gf.CorruptStoreError, match=r"manifest\.json"):
        gf.SampleStore(store)


def test_an_index_with_a_good_checksum_is_still_checked(store):
    index = np.array([[2**60, 0]], "<u8").tobytes() + b"GFSHARD1"
    name = f"{xxhash.xxh3_128_hexdigest(index)}.shard"
    (store / "shards" / name).write_bytes(b"record" + index)
    rewrite_manifest(store, epochs=[[[name, 1, 6 + len(index)]]])
    with pytest.raises(gf.CorruptStoreError, match="outside the limits"):
        gf.SampleStore(store)[0]


@pytest.mark.parametrize("garble", [lambda b: b[:-1], lambda b: bytes([b[0] ^ 1]) + b[1:]])
def test_bad_bytes_from_a_remote_read_are_read_again(monkeypatch, garble):
    url, read = f"memory://{uuid.uuid4()}", MemoryFileSystem.cat_file
    gf.write_samples(url, sampled())
    seen, always = set(), False

    def unreliable(self, path, start=None, end=None):
        first = (path, start) not in seen
        seen.add((path, start))
        data = read(self, path, start=start, end=end)
        return garble(data) if first or always else data

    monkeypatch.setattr(MemoryFileSystem, "cat_file", unreliable)
    store = gf.SampleStore(url)
    assert_same(list(store), list(sampled()))
    always = True
    with pytest.raises(gf.CorruptStoreError, match=r"shards/[0-9a-f]{32}\.shard in 'memory://"):
        store[0]


def test_a_message_shows_no_password():
    with pytest.raises(gf.StoreNotFoundError) as caught:
        gf.SampleStore("memory://me:hunter2@host/store?token=hunter2")
    assert "hunter2" not in str(caught.value)


def record_of(table, tree, payload=b""):
    header = json.dumps([table, tree]).encode()
    return len(header).to_bytes(4, "little") + header + payload + bytes(8)


def decode(record):
    return decode_sample(np.frombuffer(record, np.uint8))


ONE_BIT = ["packed", 0, 1]


@pytest.mark.parametrize(
    "record",
    [
        b"\xff\xff\xff\xff" + bytes(20),
        record_of([["float32", [2**28], ["raw"]]], None, bytes(4)),
        record_of([["int64", [2**28], ONE_BIT]], None, bytes(4)),
        record_of([["int64", [2**28], ["packed", 0, 0]]], None),
        record_of([["int64", [2**62, 2**62, 0], ["raw"]]], None),
        record_of([["int64", [-1], ["raw"]]], None),
        record_of([["edges", "int64", 2**26, 5, 5, ONE_BIT, ONE_BIT]], None, bytes(4)),
        record_of([["edges", "int64", 1, 5, 2**28, ONE_BIT, ["runs", 0, 1]]], None, bytes(4)),
        record_of(
            [["int64", [2**20], ONE_BIT]] + [["int64", [2**20], ["prefix", 0]]] * 2000,
            None,
            bytes(2**17),
        ),
        (10**5).to_bytes(4, "little") + b"[" * 10**5 + bytes(8),
    ],
    ids=range(10),
)
def test_sizes_are_checked_before_anything_is_allocated(record):
    decode(encode_sample(sampled()[0]))  # loading kernels allocates
    gf.GraphDataLoader([]).close()  # an idle buffer would hide an allocation
    tracemalloc.start()
    try:
        with pytest.raises(MalformedError):
            decode(record)
        assert tracemalloc.get_traced_memory()[1] < 4 << 20
    finally:
        tracemalloc.stop()


def records():
    graph = gf.Topology.from_edges(typed_edges(), num_nodes=COUNTS)
    typed = gf.sample(graph, {"post": [1, 2]}, gf.NeighborSampler([3]), batch_size=2)[0]
    mixed = {"g": gf.collate([ring(), ring()]), "t": [torch.ones(2, 2), 1.5, b"ab"]}
    return [encode_sample(sample) for sample in (sampled()[0], typed, mixed)]


RECORDS = records()


def check_refused_or_sound(record):
    """Past the checksum, damage may go unseen. Even so, no index may point outside its graph."""
    try:
        sample = decode(record)
    except MalformedError:
        return
    plain(sample)
    pending = [sample]
    while pending:
        item = pending.pop()
        if isinstance(item, list | tuple | dict):
            pending += item.values() if isinstance(item, dict) else item
        for etype in getattr(item, "canonical_etypes", ()):
            for ids, part, ntype in zip(item.edges(etype), item.ends, etype[::2], strict=True):
                assert ((ids >= 0) & (ids < item.frames[part][ntype].rows)).all()


@settings(max_examples=1000)
@given(st.sampled_from(RECORDS), st.randoms(use_true_random=True))
def test_the_decoder_survives_mutated_bytes(record, random):
    data, payload = bytearray(record), 4 + int.from_bytes(record[:4], "little")
    for _ in range(random.randint(1, 3)):
        at = random.randrange(random.choice([0, min(payload, len(data) - 1)]), len(data))
        size = random.choice([1, 1, 1, 0, 5])
        data[at : at + size] = random.choice([random.randbytes(1), b"%d" % random.randrange(10)])
    check_refused_or_sound(bytes(data))


ODD = [None, True, -1, 0, 1, 2, 57, 2**31, 2**63, 1.5, "", "runs", "int32", "bool", [], [0], {}]


@pytest.mark.slow
@pytest.mark.parametrize("record", RECORDS, ids=["blocks", "typed", "mixed"])
def test_the_decoder_survives_any_odd_value_anywhere_in_the_header(record):
    size = int.from_bytes(record[:4], "little")
    header, payload = json.loads(record[4 : 4 + size]), record[4 + size : -8]
    containers, tried = [*header], 0
    while containers:
        container = containers.pop()
        for key in list(container) if isinstance(container, dict) else range(len(container)):
            original = container[key]
            if isinstance(original, list | dict):
                containers.append(original)
            for container[key] in ODD:
                check_refused_or_sound(record_of(*header, payload))
                tried += 1
            container[key] = original
    assert tried > 1000
