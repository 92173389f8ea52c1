"""Publishing on file systems whose moves are not a disk's, and in folders that lead elsewhere."""

import json
import os
import shutil
import sys
import uuid

import fsspec
import numpy as np
import pytest
from fsspec.implementations.local import LocalFileSystem
from imports import files_in
from plans import check_rows, loader_in, planned, prepare, table
from publishers import KINDS, winners_of_a_race

import graphfeed as gf
from graphfeed.io.artifact import DATASET, STORE, TOPOLOGY
from graphfeed.io.folder import LocalFolder

each_kind = pytest.mark.parametrize("name", KINDS)
ARTIFACTS = {"store": STORE, "topology": TOPOLOGY, "dataset": DATASET}


class Odd(LocalFileSystem):
    """Local files under `odd://`, which are moved as a test says."""

    protocol = "odd"
    move = staticmethod(os.replace)

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(str(path).removeprefix("odd://"))

    def mv(self, source, target, **options):
        self.move(source, target)


@pytest.fixture
def moving(monkeypatch):
    fsspec.register_implementation("odd", Odd, clobber=True)
    return lambda move: monkeypatch.setattr(Odd, "move", staticmethod(move))


def only_to_new_names(source, target):
    """As WebHDFS does."""
    if not os.path.exists(target):
        os.rename(source, target)


@each_kind
def test_where_a_move_does_not_replace_an_overwrite_fails(tmp_path, moving, name):
    (write, read), url = KINDS[name], f"odd://{tmp_path}/out"
    moving(only_to_new_names)
    write(url, 1, tmp_path)
    write(url, 1, tmp_path, overwrite=True)
    with pytest.raises(gf.StoreError, match=r"\.json' was not replaced"):
        write(url, 2, tmp_path, overwrite=True)
    assert read(url) == 1
    assert not list((tmp_path / "out").glob(".graphfeed-tmp-*"))


@each_kind
def test_a_damaged_file_that_was_not_replaced_is_not_published_again(tmp_path, moving, name):
    write, url = KINDS[name][0], f"odd://{tmp_path}/out"
    moving(only_to_new_names)
    write(url, 1, tmp_path)
    file = next(f for f in (tmp_path / "out").rglob("*") if f.suffix in (".shard", ".array"))
    file.write_bytes(b"x" * file.stat().st_size)
    with pytest.raises(gf.StoreError, match=f"{file.name}' was not replaced"):
        write(url, 1, tmp_path, overwrite=True)


@each_kind
@pytest.mark.parametrize("earlier", [False, True])
def test_a_copy_that_stops_halfway_spoils_nothing(tmp_path, moving, name, earlier):
    (write, read), out = KINDS[name], tmp_path / "out"
    write(tmp_path / "earlier", 1, tmp_path)

    def copy(source, target):
        shutil.copy(source, target)
        if next(countdown, None) == 0:
            os.truncate(target, os.path.getsize(target) // 2)
            raise OSError("the copy stopped")
        os.unlink(source)

    moving(copy)
    for step in range(12):
        countdown = iter(range(step, -1, -1))
        shutil.rmtree(out, ignore_errors=True)
        if earlier:
            shutil.copytree(tmp_path / "earlier", out)
        try:
            write(f"odd://{out}", 2, tmp_path, overwrite=True)
        except gf.RemoteError:
            assert read(out) == 1 if earlier else not list(out.glob("*.json"))
        else:
            assert read(out) == 2
    assert read(out) == 2


def test_a_part_that_was_not_moved_is_not_finished(tmp_path, moving):
    moving(lambda old, new: os.unlink(old) if "part-" in new else os.replace(old, new))
    writer = gf.SampleWriter(f"odd://{tmp_path}", 0)
    writer.write("a")
    with pytest.raises(gf.StoreError, match=r"part-0\.json' cannot be written"):
        writer.close()


def test_a_lock_that_cannot_be_made_is_not_waited_for(tmp_path, moving):
    moving(lambda old, new: "-lock-" in new or os.replace(old, new))
    with pytest.raises(gf.StoreError, match=r"lock-.* was not replaced or made"):
        gf.write_samples(f"odd://{tmp_path}", ["a"])


@pytest.mark.slow
def test_a_pack_that_was_not_moved_serves_its_plan_and_is_made_again(tmp_path, monkeypatch):
    prepare(tmp_path)
    replace = os.replace
    monkeypatch.setattr(os, "replace", lambda a, b: str(b).endswith(".pack") or replace(a, b))
    for _ in range(2):
        loader = loader_in(tmp_path)
        assert not planned(loader, "kept", tmp_path).reused
        check_rows(loader, table())


@each_kind
def test_writers_race_in_memory(tmp_path, name):
    (write, read), interval = KINDS[name], sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        for _ in range(3):
            url = f"memory://{uuid.uuid4().hex}"
            assert winners_of_a_race(write, url, tmp_path) == [read(url)]
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.parametrize(("at", "told"), [(0, "already"), (2, "another job")])
def test_a_job_that_loses_takes_its_shards_and_receipts_away(tmp_path, at, told):
    class Overtaken(gf.SampleSource):
        identity = "overtaken"

        def __len__(self):
            return 4

        def __getitem__(self, index):
            if index == at:
                gf.write_samples(tmp_path / "out", [3, "mine"], samples_per_shard=1)
            return index

    gf.write_samples(tmp_path / "alone", [3, "mine"], samples_per_shard=1)
    with pytest.raises(gf.StoreError, match=told):
        gf.write_samples(tmp_path / "out", Overtaken(), samples_per_shard=1)
    assert files_in(tmp_path / "out") == files_in(tmp_path / "alone")


@each_kind
def test_an_old_file_that_cannot_be_removed_does_not_fail_its_successor(
    tmp_path, monkeypatch, caplog, name
):
    (write, read), remove = KINDS[name], LocalFolder.remove

    def in_use(folder, name):
        if "-lock-" not in name:
            raise PermissionError("it is open")
        remove(folder, name)

    write(tmp_path / "out", 1, tmp_path)
    monkeypatch.setattr(LocalFolder, "remove", in_use)
    write(tmp_path / "out", 2, tmp_path, overwrite=True)
    assert read(tmp_path / "out") == 2
    assert "an unused file stays" in caplog.text


@pytest.mark.parametrize("scheme", ["", "local://"])
@pytest.mark.parametrize(
    ("name", "link"), [("store", ".graphfeed-job"), ("dataset", f"topology-{'0' * 32}")]
)
def test_a_users_files_behind_a_link_stay(tmp_path, scheme, name, link):
    (tmp_path / "home").mkdir()
    (tmp_path / "home" / "thesis.txt").write_text("mine")
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / link).symlink_to(tmp_path / "home")
    KINDS[name][0](f"{scheme}{tmp_path}/out", 1, tmp_path)
    assert (tmp_path / "home" / "thesis.txt").read_text() == "mine"


@pytest.mark.parametrize(("name", "link"), [("store", "shards"), ("dataset", "arrays")])
def test_another_folders_files_behind_a_link_stay(tmp_path, name, link):
    write, read = KINDS[name]
    write(tmp_path / "theirs", 1, tmp_path)
    (tmp_path / "ours").mkdir()
    (tmp_path / "ours" / link).symlink_to(tmp_path / "theirs" / link)
    write(tmp_path / "ours", 2, tmp_path)
    assert (read(tmp_path / "theirs"), read(tmp_path / "ours")) == (1, 2)


@each_kind
def test_a_folder_that_is_itself_a_link_is_tidied(tmp_path, name):
    write = KINDS[name][0]
    write(tmp_path / "real", 1, tmp_path)
    write(tmp_path / "alone", 2, tmp_path)
    (tmp_path / "link").symlink_to(tmp_path / "real")
    write(tmp_path / "link", 2, tmp_path, overwrite=True)
    assert files_in(tmp_path / "real") == files_in(tmp_path / "alone")


@each_kind
@pytest.mark.parametrize("absolute", [False, True])
def test_a_manifest_cannot_name_a_file_elsewhere(tmp_path, name, absolute):
    """Each name in turn is made to lead to a sound copy of its file, in another folder."""
    (write, read), artifact, out = KINDS[name], ARTIFACTS[name], tmp_path / "out"
    write(tmp_path / "other", 1, tmp_path)
    before = files_in(tmp_path / "other")
    text = (tmp_path / "other" / artifact.manifest).read_text()
    named = [path for path in before if f'"{path.name}"' in text]
    assert len(named) >= 2
    for path in named:
        shutil.copytree(tmp_path / "other", out, dirs_exist_ok=True)
        way = f"{tmp_path}/" if absolute else "../" * len(path.parts)
        fields = json.loads(text.replace(f'"{path.name}"', f'"{way}other/{path}"'))
        del fields["checksum"]
        (out / artifact.manifest).write_bytes(artifact.kind.seal(fields))
        with pytest.raises(gf.CorruptStoreError, match=r"is not the name of|names no topology"):
            read(out)
        write(out, 2, tmp_path, overwrite=True)
        assert files_in(tmp_path / "other") == before


@pytest.mark.slow
def test_a_link_among_the_packs_is_neither_used_nor_written_through(tmp_path):
    planned(loader_in(prepare(tmp_path)), "kept", tmp_path)
    [pack] = tmp_path.rglob("*.pack")
    pack.symlink_to(pack.rename(outside := tmp_path / "outside"))
    np.memmap(outside, mode="r+")[:64] = 7
    before = outside.read_bytes()
    loader = loader_in(tmp_path)
    assert not planned(loader, "kept", tmp_path).reused
    check_rows(loader, table())
    assert outside.read_bytes() == before
