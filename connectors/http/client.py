"""Posts events to a running service."""

import time
from collections import Counter
from collections.abc import Callable, Iterator

import httpx
import msgspec

from ...engine.live.ports import Messages
from ...models.errors import InputError
from . import limits
from .access import TOKEN_VARIABLE
from .bodies import JSON_LINES, read_answer

PATIENCE_SECONDS = 120
"""For one request to get through. It covers a restart of the service, with compiling."""
_PATH = "/v1/events"
_RECORDS = 2000  # a request. More would be little faster, and would hold up the service's other clients
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 2.0
_PASSING = {408, 429, 502, 503, 504}


class EventPoster:
    """A `Sink` for events. They need ids, since a request whose answer was lost is sent again.

    `outcomes` counts the answers by type, and `reasons` the dead letters. `waiting` is told why a request is retried.
    """

    name = "http"

    def __init__(self, url: str, token: str | None, waiting: Callable[[str], None] = lambda why: None) -> None:
        try:
            given = httpx.URL(url)
        except httpx.InvalidURL:
            raise InputError("the service's address is not a valid URL") from None
        if not given.host:
            raise InputError("the service's address names no host: write http://HOST:PORT")
        self._url = given.copy_with(path=given.path.rstrip("/").removesuffix(_PATH) + _PATH)
        headers = {"Content-Type": JSON_LINES} | ({"Authorization": f"Bearer {token}"} if token else {})
        self._client = httpx.Client(headers=headers, timeout=httpx.Timeout(60, connect=5))
        self._waiting = waiting
        self.outcomes: Counter[str] = Counter()
        self.reasons: Counter[str] = Counter()

    def write(self, messages: Messages) -> None:
        for records in _requests(messages.values):
            lines = self._post(b"\n".join(records)).splitlines()
            try:
                answers = [read_answer(line) for line in lines]
            except (msgspec.DecodeError, UnicodeDecodeError):
                answers = []
            if len(answers) != len(records):
                raise InputError(f"{self._url.netloc.decode()} did not answer each event: is it a Foretrace service?")
            self.outcomes.update(answer.type for answer in answers)
            self.reasons.update(answer.reason for answer in answers if answer.reason)

    def close(self) -> None:
        self._client.close()

    def _post(self, body: bytes) -> bytes:
        place, deadline, pause = self._url.netloc.decode(), time.monotonic() + PATIENCE_SECONDS, _FIRST_PAUSE
        while True:
            try:
                response = self._client.post(self._url, content=body)
            except httpx.TransportError as error:
                trouble = f"{place} cannot be reached: {str(error) or type(error).__name__}"
            else:
                if response.is_success:
                    return response.content
                trouble = f"{place} answered {response.status_code}: {_detail(response)}"
                if response.status_code not in _PASSING:
                    raise InputError(trouble)
            if time.monotonic() > deadline:
                raise InputError(f"{trouble}. Gave up after {PATIENCE_SECONDS} s")
            self._waiting(trouble)
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)


def _requests(records: list[bytes]) -> Iterator[list[bytes]]:
    part, size = [], 0
    for record in records:
        if part and (len(part) == _RECORDS or size + len(record) > limits.MAX_BODY_BYTES):
            yield part
            part, size = [], 0
        part.append(record[: limits.MAX_BODY_BYTES])  # too long either way, but as a dead letter it stops nothing
        size += len(record) + 1
    if part:
        yield part


def _detail(response: httpx.Response) -> str:
    if response.status_code == httpx.codes.UNAUTHORIZED:
        return f"set {TOKEN_VARIABLE} to the service's token"
    try:
        return str(response.json()["detail"])
    except (ValueError, TypeError, KeyError):  # a proxy's page
        return response.reason_phrase
