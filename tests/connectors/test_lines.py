import threading

import pytest

from foretrace.connectors.lines import FollowedFile, LinesSink
from foretrace.engine import InputError
from foretrace.engine.live.ports import Messages
from foretrace.engine.live.wire import MAX_RECORD_BYTES


def follow(path, resume=b""):
    return FollowedFile(path).read(resume, threading.Event())


def taken(delivery):
    return list(zip(delivery.positions, delivery.records, strict=True))


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


def test_a_line_is_delivered_once_it_is_complete_under_its_number(tmp_path):
    path = tmp_path / "events"
    path.write_bytes(b"one\r\n\r\n\ntwo\nthr")
    deliveries = follow(path)
    first = next(deliveries)
    assert taken(first) == [(1, b"one\r"), (4, b"two")]
    append(path, b"ee\n")
    assert taken(next(deliveries)) == taken(next(follow(path, first.resume))) == [(5, b"three")]


def test_an_endless_line_takes_bounded_memory_and_the_next_is_read(tmp_path):
    path = tmp_path / "events"
    path.write_bytes(b"x" * 5_000_000 + b"\nnext\n")
    delivery = next(follow(path))
    assert [len(record) for record in delivery.records] == [MAX_RECORD_BYTES + 1, 4]
    append(path, b"last\n")
    assert taken(next(follow(path, delivery.resume))) == [(3, b"last")]


def test_a_rotated_file_is_read_to_its_end_and_then_the_new_one(tmp_path):
    path = tmp_path / "events"
    path.write_bytes(b"one\n")
    deliveries = follow(path)
    next(deliveries)
    append(path.rename(tmp_path / "events.1"), b"two\nunfinished")
    path.write_bytes(b"new\n")
    assert [taken(next(deliveries)) for _ in range(3)] == [[(2, b"two")], [(3, b"unfinished")], [(1, b"new")]]


@pytest.mark.parametrize("content", [b"1\n", b"a longer first line\n"])
def test_a_file_that_was_written_anew_is_read_from_its_start(tmp_path, content):
    path = tmp_path / "events"
    path.write_bytes(b"one\ntwo\n")
    deliveries = follow(path)
    resume = next(deliveries).resume
    path.write_bytes(content)
    assert taken(next(deliveries)) == taken(next(follow(path, resume))) == [(1, content[:-1])]


def test_paths_that_cannot_be_used_are_refused_at_once(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        FollowedFile(tmp_path / "absent")
    with pytest.raises(InputError, match="cannot write"):
        LinesSink(tmp_path)


@pytest.mark.parametrize(
    ("before", "kept"),
    [
        (b'{"id":"1"}\n{"id":"2","ca', b'{"id":"1"}\n'),
        (b'{"', b""),
        (b"a note of the user's", b"a note of the user's\n"),
    ],
)
def test_a_sink_drops_its_own_stump_and_nothing_else(tmp_path, before, kept):
    path = tmp_path / "out.jsonl"
    path.write_bytes(before)
    LinesSink(path).write(Messages([None], [b'{"id":"2"}']))
    assert path.read_bytes() == kept + b'{"id":"2"}\n'


def test_a_link_that_is_pointed_elsewhere_is_followed(tmp_path):
    link = tmp_path / "current"
    for name in ("old", "new"):
        (tmp_path / name).write_text(f"{name}\n")
    link.symlink_to("old")
    deliveries = follow(link)
    next(deliveries)
    link.unlink()
    link.symlink_to("new")
    assert taken(next(deliveries)) == [(1, b"new")]
