"""One partition's checkpoints, fenced against a worker that has lost the partition and does not know it yet.

An owner claims the next epoch by creating `EPOCH.claim`, which only one can do, and saves `EPOCH-COUNT.checkpoint`.
Names sort by age. So an earlier owner cannot write a later one's names, and whatever it writes ranks below them.
"""

import io
import logging
import re
from collections.abc import Callable
from typing import IO, TypeVar

from ...engine.live.processors import SettingsChangedError
from ...models.errors import InputError
from .folder import Folder, StorageError

_NAME = re.compile(r"\.?(\d{10})(\.claim|-\d{10}\.checkpoint)")  # or a draft's

State = TypeVar("State")
log = logging.getLogger(__name__)


class FencedError(Exception):
    """Another worker has claimed the partition."""


class Checkpoints:
    """Making one claims the partition. Everything raises StorageError."""

    def __init__(self, folder: Folder, label: str) -> None:
        self._folder, self._label, self._count = folder, label, 0
        self._sound: str | None = None  # the latest that was restored or saved
        self.damaged = 0  # that `restore` passed over
        self.epoch = self._latest_epoch() + 1
        while not folder.create(f"{self.epoch:010}.claim"):
            self.epoch += 1

    def restore(self, read: Callable[[IO[bytes]], State]) -> State | None:
        """The latest that `read` finds sound, or None."""
        names = [name for name in self._names() if name.endswith(".checkpoint")]
        for name in reversed(names):
            if (content := self._folder.read(name)) is None:
                raise StorageError("a checkpoint was replaced while it was being read")
            try:
                state = read(io.BytesIO(content))
            except SettingsChangedError:
                raise
            except InputError:
                log.warning("a checkpoint is damaged", extra={"partition": self._label, "file": name})
                self.damaged += 1
                continue
            self._sound = name
            return state
        return None

    def save(self, content: bytes) -> None:
        """Keep this and the sound one before it. Raises FencedError."""
        if self._latest_epoch() > self.epoch:
            raise FencedError
        self._count += 1
        name = f"{self.epoch:010}-{self._count:010}.checkpoint"
        self._folder.write(name, content)
        before, self._sound = self._sound, name
        for other in self._names():
            # Only what ranks lower: a claim may have come since the check above, and its files are not ours to drop.
            if other.lstrip(".") < name and other != before:
                self._folder.remove(other)

    def _names(self) -> list[str]:
        return [name for name in self._folder.names() if _NAME.match(name)]

    def _latest_epoch(self) -> int:
        return max((int(name.lstrip(".")[:10]) for name in self._names()), default=0)
