"""The state folder of a service without Kafka: a lock, the two latest checkpoints and the journal since the older."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import IO, Self

from filelock import FileLock, Timeout

from ..engine import InputError
from ..engine.live.ports import Entry
from ..engine.snapshot import Snapshot
from .atomic import replacing
from .journal import Journal


class StateFolder:
    """A `Storage`. Enter it to take the lock, which the system frees if the process is killed."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path)
        self._lock = FileLock(self.path / "lock", blocking=False, thread_local=False)
        self._journal = Journal(self.path)
        self._sound: int | None = None  # the latest checkpoint that is known to be

    def __enter__(self) -> Self:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock.acquire()
        except Timeout:
            raise InputError(f"another process is using the state folder {self.path}") from None
        except OSError as error:
            raise InputError(f"cannot use {self.path} as the state folder: {error.strerror}") from None
        for draft in self.path.glob(".*.checkpoint.*"):  # of a process that was killed
            draft.unlink()
        return self

    def __exit__(self, *_: object) -> None:
        self._journal.close()
        self._lock.release()

    def checkpoints(self) -> Iterator[tuple[int, IO[bytes]]]:
        saved = self._checkpoints()
        if not saved and (self._journal.segments() or self._journal.promised()):
            raise InputError(f"{self.path} has a journal but no checkpoint: restore it from a backup, or use another")
        for mark in sorted(saved, reverse=True):
            with saved[mark].open("rb") as file:
                yield mark, file

    def rely_on(self, mark: int) -> None:
        self._sound = mark

    def entries(self, start: int) -> Iterator[Entry]:
        return self._journal.entries(start)

    def append(self, entry: Entry) -> None:
        self._journal.append(entry)

    def mark(self) -> int:
        self._journal.close()
        return self._journal.length

    def save(self, mark: int, snapshot: Snapshot) -> None:
        with replacing(self.path / f"{mark:020}.checkpoint") as file:
            snapshot.write(file)
        before, self._sound = mark if self._sound is None else self._sound, mark
        for other, path in self._checkpoints().items():
            if other not in (before, mark):
                path.unlink()
        self._journal.drop_before(before)

    def _checkpoints(self) -> dict[int, Path]:
        return {int(path.stem): path for path in self.path.glob("[0-9]" * 20 + ".checkpoint")}
