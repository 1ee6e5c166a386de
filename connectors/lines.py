"""JSON Lines in a file or a pipe, as a live source or a sink."""

import logging
import os
import sys
import threading
import zlib
from collections.abc import Iterator
from io import FileIO
from os import PathLike
from pathlib import Path

import msgspec

from ..engine import InputError
from ..engine.live.ports import Delivery, Messages, SinkGoneError
from ..engine.live.wire import MAX_RECORD_BYTES
from .atomic import open_private, write_all

_READ_BYTES = 1 << 20
_POLL = 0.05  # seconds
_FINGERPRINT_BYTES = 1024

log = logging.getLogger(__name__)


class _Lines:
    """Cuts a stream into records. A line that is too long is kept only far enough to be refused."""

    def __init__(self, source: str, offset: int = 0, line: int = 0) -> None:
        self.source, self.offset, self.line = source, offset, line  # up to the last line end
        self._rest, self._rest_size = b"", 0

    def feed(self, chunk: bytes) -> Delivery:
        first, *others = chunk.split(b"\n")
        lines = [(self._rest + first)[: MAX_RECORD_BYTES + 1], *others]
        self._rest_size += len(chunk)
        if others:
            self.offset, self._rest_size = self.offset + self._rest_size - len(others[-1]), len(others[-1])
        self._rest = lines.pop()
        filled = {number: line for number, line in enumerate(lines, self.line + 1) if line.strip(b" \t\r\xef\xbb\xbf")}
        self.line += len(lines)
        return Delivery(self.source, list(filled), list(filled.values()))


class StandardInput:
    """A pipe cannot be read again, so what is in flight during a crash is the sender's to send again."""

    name = "stdin"

    def read(self, resume: bytes, stop: threading.Event) -> Iterator[Delivery]:
        lines, chunk = _Lines(self.name), b"start"
        while chunk and not stop.is_set():
            chunk = os.read(sys.stdin.fileno(), _READ_BYTES)
            if (delivery := lines.feed(chunk or b"\n")).records:
                yield delivery


class _Place(msgspec.Struct, array_like=True):
    offset: int = 0
    line: int = 0
    fingerprint: int = 0  # of the file's first bytes. An inode would change with a restored backup, and be reused


class FollowedFile:
    """Reads a file from its start, and then each line as it is completed. It follows the name across rotations."""

    name = "file"  # not its path, or a folder that was moved would have all its events applied again

    def __init__(self, path: str | PathLike[str]) -> None:
        self._path = Path(path).absolute()  # not resolved: a link that is pointed elsewhere is a rotation
        if not self._path.is_file():
            raise InputError(f"cannot follow {path}: there is no such file")

    def read(self, resume: bytes, stop: threading.Event) -> Iterator[Delivery]:
        place = msgspec.msgpack.decode(resume, type=_Place) if resume else _Place()
        while not stop.is_set():
            try:
                file = FileIO(self._path)
            except FileNotFoundError:  # between the two steps of a rotation
                stop.wait(_POLL)
                continue
            with file:
                if not _continues(file, place):
                    log.warning("the followed file is not the one that was read before, so it is read from its start")
                    place = _Place()
                yield from self._follow(file, place, stop)
            place = _Place()

    def _follow(self, file: FileIO, place: _Place, stop: threading.Event) -> Iterator[Delivery]:
        """Until the name stands for another file, or this one has been emptied."""
        lines, position, replaced = _Lines(self.name, place.offset, place.line), place.offset, False
        while not stop.is_set() and _continues(file, place) and position <= os.fstat(file.fileno()).st_size:
            file.seek(position)
            chunk = file.read(_READ_BYTES)
            position += len(chunk)
            if not chunk and not replaced:
                # Noted first and acted on after one more read, so that the old file's last lines are not missed.
                replaced = self._path.exists() and not os.path.samestat(self._path.stat(), os.fstat(file.fileno()))
                stop.wait(_POLL)
                continue
            delivery = lines.feed(chunk or b"\n")
            offset = min(lines.offset, position)
            place = _Place(offset, lines.line, _fingerprint(file, offset))
            if delivery.records:
                yield msgspec.structs.replace(delivery, resume=msgspec.msgpack.encode(place))
            if not chunk:
                return


def _fingerprint(file: FileIO, offset: int) -> int:
    file.seek(0)
    return zlib.crc32(file.read(min(offset, _FINGERPRINT_BYTES)))


def _continues(file: FileIO, place: _Place) -> bool:
    return place.offset <= os.fstat(file.fileno()).st_size and _fingerprint(file, place.offset) == place.fingerprint


class LinesSink:
    """Appends to a file, or with `-` writes to standard output. A file may be moved away at any time."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self.name, self._path = ("stdout", None) if path == "-" else ("file", Path(path))
        if self._path:
            try:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                open_private(self._path, "ab").close()
            except OSError as error:
                raise InputError(f"cannot write {path}: {error.strerror}") from None

    def write(self, messages: Messages) -> None:
        data = b"\n".join([*messages.values, b""])
        if self._path is None:
            try:
                with FileIO(sys.stdout.fileno(), "wb", closefd=False) as output:
                    return write_all(output, data)
            except BrokenPipeError as error:
                raise SinkGoneError(*error.args) from None
        with open_private(self._path, "a+b") as file:
            _mend_last_line(file)
            write_all(file, data)
            os.fsync(file.fileno())

    def close(self) -> None:
        pass


def _mend_last_line(file: FileIO) -> None:
    """A crash or a full disk can cut a message short. It comes again whole, so the stump goes. Other text stays."""
    size = file.seek(0, os.SEEK_END)
    file.seek(max(size - 1, 0))
    if file.read(1) in (b"", b"\n"):
        return
    file.seek(max(size - 2 * MAX_RECORD_BYTES, 0))  # no message is longer
    last = file.readall().rpartition(b"\n")[2]
    if any(last[: len(start)] == start[: len(last)] for start in (b'{"id":"', b'{"type":"')):
        file.truncate(size - len(last))
    else:
        file.write(b"\n")
