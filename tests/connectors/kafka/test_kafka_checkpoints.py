"""Checkpoints and their fencing, on a folder and on S3."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from foretrace.connectors.kafka.checkpoints import Checkpoints, FencedError
from foretrace.connectors.kafka.folder import Folder, StorageError
from foretrace.engine import InputError


@pytest.fixture
def folder(state):
    return Folder.at(state) / "0"


def read(file):
    if (content := file.read()) == b"damaged":
        raise InputError("damaged")
    return content


def kept(folder):
    return [folder.read(name) for name in folder.names() if name.endswith(".checkpoint")]


def test_the_two_latest_are_kept_and_nothing_piles_up(folder):
    for content in (b"1", b"2", b"3"):
        owner = Checkpoints(folder, "0")
        owner.restore(read)
        folder.write(f".{owner.epoch:010}-0000000000.checkpoint.77", b"a draft, left by a crash")
        owner.save(content)
    assert kept(folder) == [b"2", b"3"]
    assert len(folder.names()) == 3
    assert Checkpoints(folder, "0").restore(read) == b"3"


def test_a_damaged_one_is_passed_over_and_not_kept_as_the_spare(folder):
    first = Checkpoints(folder, "0")
    first.save(b"1")
    first.save(b"damaged")
    second = Checkpoints(folder, "0")
    assert (second.restore(read), second.damaged) == (b"1", 1)
    second.save(b"2")
    assert kept(folder) == [b"1", b"2"]


def test_a_replaced_owner_cannot_save(folder):
    old = Checkpoints(folder, "0")
    old.save(b"1")
    Checkpoints(folder, "0")
    with pytest.raises(FencedError):
        old.save(b"stale")
    assert kept(folder) == [b"1"]


def test_an_owner_that_is_replaced_in_mid_save_neither_outranks_nor_removes(folder, state, monkeypatch):
    old, write = Checkpoints(folder, "0"), folder.write
    for count in range(5):
        old.save(b"old %d" % count)

    def stall(name, content):
        new = Checkpoints(Folder.at(state) / "0", "0")
        new.restore(read)
        new.save(b"new 1")
        new.save(b"new 2")
        write(name, content)

    monkeypatch.setattr(folder, "write", stall)
    old.save(b"stale")
    assert kept(folder) == [b"stale", b"new 1", b"new 2"]
    assert Checkpoints(folder, "0").restore(read) == b"new 2"


def test_two_who_saw_the_same_claims_get_different_epochs(folder, monkeypatch):
    monkeypatch.setattr(folder, "names", list)
    assert [Checkpoints(folder, "0").epoch for _ in range(3)] == [1, 2, 3]


def test_claims_at_the_same_moment_get_different_epochs(tmp_path):
    with ThreadPoolExecutor(8) as threads:
        epochs = threads.map(lambda _: Checkpoints(Folder.at(str(tmp_path)), "0").epoch, range(40))
        assert sorted(epochs) == list(range(1, 41))


def test_a_file_that_cannot_be_read_is_not_taken_for_a_damaged_one(tmp_path):
    (tmp_path / "0000000001-0000000001.checkpoint").mkdir()
    with pytest.raises(StorageError, match="directory"):
        Checkpoints(Folder.at(str(tmp_path)), "0").restore(read)


def test_an_unknown_kind_of_storage_is_refused():
    with pytest.raises(InputError, match="nowhere://"):
        Folder.at("nowhere://state")
