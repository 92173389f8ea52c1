import errno
import os
import shutil
import uuid
import weakref

import fsspec
import pytest
import torch
from fsspec.implementations.local import LocalFileSystem
from support import assert_same, ring, run_script, sampled

import graphfeed as gf
from graphfeed.io.folder import Draft
from graphfeed.store import limits


class RenamingFileSystem(LocalFileSystem):
    """Takes the way of remote file systems that have folders and a rename."""

    protocol = "renaming"

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(str(path).removeprefix("renaming://"))


fsspec.register_implementation("renaming", RenamingFileSystem, clobber=True)


@pytest.fixture(params=["local", "memory", "renaming"])
def url(request, tmp_path):
    if request.param == "local":
        return tmp_path / "a [b]*::c"
    return (
        f"memory://{uuid.uuid4()}/[x]*" if request.param == "memory" else f"renaming://{tmp_path}/s"
    )


def files(path):
    return {str(p.relative_to(path)): p.read_bytes() for p in path.rglob("*") if p.is_file()}


def test_a_store_is_replaced_only_with_overwrite(url):
    gf.write_samples(url, [1, 2, 3])
    with pytest.raises(gf.StoreExistsError, match="overwrite=True"):
        gf.write_samples(url, [4])
    assert list(gf.SampleStore(url)) == [1, 2, 3]
    gf.write_samples(url, sampled(), overwrite=True, samples_per_shard=2)
    assert_same(list(gf.SampleStore(url)), list(sampled()))


def test_the_same_samples_give_the_same_bytes_and_old_shards_go(tmp_path):
    gf.write_samples(tmp_path / "a", [1, 2, 3], samples_per_shard=1)
    gf.write_samples(tmp_path / "a", sampled(), epochs=2, overwrite=True)
    gf.write_samples(tmp_path / "b", sampled(), epochs=2)
    assert files(tmp_path / "a") == files(tmp_path / "b")


def test_a_store_can_be_rewritten_from_itself(tmp_path):
    gf.write_samples(tmp_path, sampled(), samples_per_shard=1)
    gf.write_samples(tmp_path, gf.SampleStore(tmp_path), edge_ids=False, overwrite=True)
    assert_same([s[0] for s in gf.SampleStore(tmp_path)], [s[0] for s in sampled()])


def test_files_that_are_not_ours_are_never_touched(tmp_path):
    (tmp_path / "shards").mkdir()
    theirs = {"notes.txt": b"a", "shards/mine.shard": b"b"}
    for name, data in theirs.items():
        (tmp_path / name).write_bytes(data)
    gf.write_samples(tmp_path, [1])
    gf.write_samples(tmp_path, [2], overwrite=True)
    assert theirs.items() <= files(tmp_path).items()

    (tmp_path / "app").mkdir()
    (tmp_path / "app/manifest.json").write_text('{"name": "an app"}')
    with pytest.raises(gf.StoreExistsError, match="not graphfeed's"):
        gf.write_samples(tmp_path / "app", [1], overwrite=True)
    with pytest.raises(gf.StoreExistsError, match="is a file"):
        gf.write_samples(tmp_path / "notes.txt", [1], overwrite=True)


def test_four_writers_two_with_nothing(url):
    shares = [[], ["a", "b", "c"], [], ["a", "b", "d"]]
    writers = [gf.SampleWriter(url, part=k, samples_per_shard=2) for k in range(4)]
    for writer, share in reversed(list(zip(writers, shares, strict=True))):
        with pytest.raises(gf.StoreError, match=r"part 0.* of 4 .* is not finished"):
            gf.commit_samples(url, parts=4)
        with writer:
            for sample in share:
                writer.write(sample)
    with pytest.raises(gf.StoreNotFoundError, match=r"unfinished.*commit_samples"):
        gf.SampleStore(url)
    with pytest.raises(gf.StoreError, match="would drop part 3"):
        gf.commit_samples(url, parts=3)
    gf.commit_samples(url, parts=4)
    assert list(gf.SampleStore(url)) == list("abcabd")


def test_parts_keep_their_epochs_and_replace_a_store_only_on_commit(tmp_path):
    gf.write_samples(tmp_path, ["old"])
    with pytest.raises(gf.StoreExistsError):
        gf.SampleWriter(tmp_path, part=0)
    for part in range(2):
        with gf.SampleWriter(tmp_path, part, overwrite=True) as writer:
            for epoch in range(2):
                writer.write((epoch, part))
                writer.next_epoch()
    assert list(gf.SampleStore(tmp_path)) == ["old"]
    gf.commit_samples(tmp_path, parts=2)
    store = gf.SampleStore(tmp_path)
    assert (store.num_epochs, list(store.epoch(1))) == (2, [(1, 0), (1, 1)])


def test_a_part_from_an_earlier_job_does_not_stand_in_for_one_that_died(tmp_path):
    with gf.SampleWriter(tmp_path, part=0) as writer:
        writer.write("stale")
    gf.SampleWriter(tmp_path, part=0).abort()
    with pytest.raises(gf.StoreError, match="not finished"):
        gf.commit_samples(tmp_path, parts=1)


def test_of_two_racing_writers_the_loser_commits_nothing(tmp_path):
    slow = gf.SampleWriter(tmp_path, overwrite=True, samples_per_shard=1)
    slow.write("slow")
    gf.write_samples(tmp_path, ["quick"])
    with pytest.raises(gf.StoreError, match="another job"):
        slow.close()
    assert list(gf.SampleStore(tmp_path)) == ["quick"]


def failing():
    yield from range(5)
    raise KeyError("the sampler failed")


def test_a_failed_write_leaves_the_old_store_or_an_unfinished_one(url):
    with pytest.raises(gf.StoreNotFoundError, match="there is no sample store"):
        gf.SampleStore(url)
    with pytest.raises(KeyError):
        gf.write_samples(url, failing(), samples_per_shard=2)
    with pytest.raises(gf.StoreNotFoundError, match="unfinished"):
        gf.SampleStore(url)
    gf.write_samples(url, ["old"])
    with pytest.raises(KeyError):
        gf.write_samples(url, failing(), samples_per_shard=2, overwrite=True)
    assert list(gf.SampleStore(url)) == ["old"]


def test_a_full_disk_cannot_lead_to_a_store_with_a_gap(tmp_path, monkeypatch):
    def full(self, data):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    writer = gf.SampleWriter(tmp_path)
    writer.write(1)
    with monkeypatch.context() as patch:
        patch.setattr(Draft, "write", full)
        with pytest.raises(OSError, match="space"):
            writer.write(2)
    with pytest.raises(gf.StoreError, match="abandoned"):
        writer.close()
    assert not files(tmp_path)
    gf.write_samples(tmp_path, ["old"])
    with monkeypatch.context() as patch:
        patch.setattr(Draft, "write", full)
        with pytest.raises(OSError, match=f"{tmp_path.name}' is full") as raised:
            gf.write_samples(tmp_path, ["new"], overwrite=True)
    assert (raised.value.errno, list(gf.SampleStore(tmp_path))) == (errno.ENOSPC, ["old"])


def test_a_refused_sample_leaves_the_writer_usable(tmp_path):
    loop, wild = [], ring()
    loop.append(loop)
    wild.edge_index[0, 0] = 5
    with gf.SampleWriter(tmp_path) as writer:
        for sample, words in (
            (object(), "object cannot be stored"),
            (torch.eye(2).to_sparse(), "sparse"),
            (loop, "nested at most"),
            (torch.zeros(1).expand(limits.DECODED_BYTES), "at most"),
            (wild, "only 5 nodes"),
        ):
            with pytest.raises(gf.GraphfeedError, match=words):
                writer.write(sample)
            writer.write("fine")
    assert list(gf.SampleStore(tmp_path)) == ["fine"] * 5


def test_epochs_need_samples_that_can_be_read_again(tmp_path):
    class Once:
        items = iter([1, 2])

        def __iter__(self):
            return self.items

    with pytest.raises(ValueError, match="only once"):
        gf.write_samples(tmp_path, iter([1]), epochs=2)
    with pytest.raises(gf.StoreError, match="empty when read again"):
        gf.write_samples(tmp_path, Once(), epochs=2)


def test_the_writer_does_not_hold_samples(tmp_path):
    alive = []

    def samples():
        for _ in range(10):
            assert sum(ref() is not None for ref in alive) <= 2
            graph = ring()
            alive.append(weakref.ref(graph.edge_index))
            yield graph

    gf.write_samples(tmp_path, samples())
    assert len(alive) == len(gf.SampleStore(tmp_path)) == 10


KILLED_AT_EVERY_STEP = """
    import itertools, os, shutil, signal, sys
    import graphfeed as gf

    def write(path, parts):
        if not parts:
            return gf.write_samples(path, list("abcdefg"), samples_per_shard=2, overwrite=True)
        for part, share in enumerate(["abcd", "efg"]):
            with gf.SampleWriter(path, part, samples_per_shard=2, overwrite=True) as writer:
                for sample in share:
                    writer.write(sample)
        gf.commit_samples(path, parts=2)

    def die_at(step):
        count = itertools.count()
        def before_call(frame, event, function):
            name = getattr(function, "__name__", "")
            changes = name in ("open", "write", "fsync", "replace", "remove", "mkdir", "close")
            if event == "c_call" and changes and next(count) == step:
                os.kill(os.getpid(), signal.SIGKILL)
        sys.setprofile(before_call)

    gf.SampleWriter, gf.commit_samples
    for step in itertools.count():
        if os.path.exists("old"):
            shutil.copytree("old", f"runs/{step}")
        if not (child := os.fork()):
            die_at(step)
            write(f"runs/{step}", sys.argv[1] == "parts")
            os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status != -signal.SIGKILL:
            print(step)
            sys.exit(status)
"""


@pytest.mark.slow
@pytest.mark.parametrize(("how", "old"), [("whole", "abxyz"), ("parts", "abxyz"), ("whole", None)])
def test_a_writer_killed_at_any_step_leaves_the_old_store_or_the_new(tmp_path, how, old):
    if old:
        gf.write_samples(tmp_path / "old", list(old), samples_per_shard=2)
    steps = int(run_script(tmp_path, KILLED_AT_EVERY_STEP, how))
    gf.write_samples(tmp_path / "clean", list("new"))
    found = []
    for step in range(steps + 1):
        path = tmp_path / "runs" / str(step)
        try:
            found.append("".join(gf.SampleStore(path)))
        except gf.StoreNotFoundError:
            found.append(None)
        gf.write_samples(path, list("new"), overwrite=True)
        assert files(path) == files(tmp_path / "clean")
        shutil.rmtree(path)
    switch = found.index("abcdefg")
    assert found == [old] * switch + ["abcdefg"] * (len(found) - switch)
    assert switch > 30
