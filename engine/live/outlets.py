"""Takes outputs to their sinks, in order and at least once, without making the engine wait for any."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence

from .ports import Messages, Outputs, Sink, SinkGoneError

MAX_BACKLOG_BYTES = 32 << 20
"""A sink that is this far behind stops the intake."""
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 10.0  # seconds between tries

log = logging.getLogger(__name__)


class _Outlet:
    """One sink, and the thread that feeds it."""

    def __init__(self, sink: Sink, failed: Callable[[str], None]) -> None:
        self.sink, self.failing, self.backlog, self.given, self.written = sink, False, 0, 0, 0
        self.gone = False
        self.changed = threading.Condition()
        self._queue: deque[tuple[Messages, int]] = deque()
        self._failed, self._closed = failed, False
        self._thread = threading.Thread(target=self._feed, name=f"sink {sink.name}", daemon=True)
        self._thread.start()

    def put(self, messages: Messages) -> None:
        size = sum(map(len, messages.values))
        with self.changed:
            self._queue.append((messages, size))
            self.backlog += size
            self.given += 1
            self.changed.notify_all()

    def close(self) -> None:
        with self.changed:
            self._closed = True
            self.changed.notify_all()
        self._thread.join(timeout=1)

    def _feed(self) -> None:
        pause = _FIRST_PAUSE
        while batch := self._next():
            keys = [key for messages, _ in batch for key in messages.keys]
            try:
                self.sink.write(Messages(keys, [value for messages, _ in batch for value in messages.values]))
            except Exception as error:  # whatever it is, the messages must not be lost
                # Only its class and the system's own words: a library's message may quote a record or a secret.
                cause = getattr(error, "strerror", None) or type(error).__name__
                log.warning("a sink failed, and will be tried again", extra={"sink": self.sink.name, "cause": cause})
                self.failing, self.gone = True, isinstance(error, SinkGoneError)
                self._failed(self.sink.name)
                with self.changed:
                    self.changed.wait_for(lambda: self._closed, pause)
                pause = min(2 * pause, _LONGEST_PAUSE)
                continue
            with self.changed:
                self.backlog -= sum(self._queue.popleft()[1] for _ in batch)
                self.written += len(batch)
                self.failing, pause = False, _FIRST_PAUSE
                self.changed.notify_all()
        self.sink.close()

    def _next(self) -> list[tuple[Messages, int]]:
        """All that waits, or after a failure only the oldest, so that little is sent twice. Empty once closed."""
        with self.changed:
            self.changed.wait_for(lambda: self._queue or self._closed)
            return [] if self._closed else [self._queue[0]] if self.failing else list(self._queue)


class Outlets:
    """`failed` is told the name of a sink each time that it fails."""

    def __init__(
        self,
        predictions: Iterable[Sink] = (),
        alerts: Iterable[Sink] = (),
        dead_letters: Iterable[Sink] = (),
        failed: Callable[[str], None] = lambda name: None,
    ) -> None:
        self._by_kind = [[_Outlet(sink, failed) for sink in sinks] for sinks in (predictions, alerts, dead_letters)]
        self._all = [outlet for outlets in self._by_kind for outlet in outlets]

    def put(self, outputs: Outputs) -> None:
        """Never blocks. Look at `congested` before taking more input."""
        for messages, outlets in zip(outputs, self._by_kind, strict=True):
            for outlet in outlets if messages.values else ():
                outlet.put(messages)

    @property
    def congested(self) -> bool:
        return any(outlet.backlog > MAX_BACKLOG_BYTES for outlet in self._all)

    @property
    def failing(self) -> list[str]:
        return [outlet.sink.name for outlet in self._all if outlet.failing]

    @property
    def behind(self) -> list[str]:
        return [outlet.sink.name for outlet in self._all if outlet.backlog]

    @property
    def gone(self) -> bool:
        return any(outlet.gone for outlet in self._all)

    def mark(self) -> list[int]:
        """Stands for all that has been put so far."""
        return [outlet.given for outlet in self._all]

    def flushed(self, mark: Sequence[int], timeout: float) -> bool:
        """Wait until all up to `mark` is safely in its sinks, giving each at most `timeout` seconds."""
        for outlet, given in zip(self._all, mark, strict=True):
            with outlet.changed:
                if not outlet.changed.wait_for(lambda: outlet.written >= given, timeout):  # noqa: B023
                    return False
        return True

    def close(self) -> None:
        """Drops what has not been written. No checkpoint covers that, so it comes again after a restart."""
        for outlet in self._all:
            outlet.close()
