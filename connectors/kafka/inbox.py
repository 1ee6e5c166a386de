"""One partition's records between the consumer and the engine."""

import time
from collections import deque

from .client import Records

_FULL_BYTES = 8 << 20
_RECORD_BYTES = 200  # that Python needs to hold one, beside its value


def _size(records: Records) -> int:
    return _RECORD_BYTES * len(records.values) + sum(map(len, filter(None, records.values)))


class Inbox:
    """`next` is the offset after the last record that it was given."""

    def __init__(self, offset: int) -> None:
        self.next = offset
        self._waiting = Records([], [], [])
        self._arrivals: deque[tuple[int, float]] = deque()  # the last offset of each poll, and its time
        self._bytes, self._full = 0, False

    def __len__(self) -> int:
        return len(self._waiting.offsets)

    @property
    def full(self) -> bool:
        """It stays so until half is gone, because a pause makes the client throw away what it has fetched ahead."""
        self._full = self._bytes > (_FULL_BYTES // 2 if self._full else _FULL_BYTES)
        return self._full

    def put(self, records: Records) -> None:
        """Drops any that it has had: a client may fetch some again after a rebalance."""
        offsets, rows = records.offsets, []
        if offsets == list(range(self.next, self.next + len(offsets))):
            self.next += len(offsets)
        else:
            for row, offset in enumerate(offsets):
                if offset >= self.next:
                    rows.append(row)
                    self.next = offset + 1
            records = Records._make([column[row] for row in rows] for column in records)
        if records.offsets:
            self._waiting.offsets.extend(records.offsets)
            self._waiting.keys.extend(records.keys)
            self._waiting.values.extend(records.values)
            self._arrivals.append((records.offsets[-1], time.monotonic()))
            self._bytes += _size(records)

    def take(self, most: int) -> tuple[Records, float]:
        """The oldest, of which there must be one, and when the first arrived."""
        records, arrived = Records._make(column[:most] for column in self._waiting), self._arrivals[0][1]
        for column in self._waiting:
            del column[:most]
        while self._arrivals and self._arrivals[0][0] <= records.offsets[-1]:
            self._arrivals.popleft()
        self._bytes -= _size(records)
        return records, arrived
