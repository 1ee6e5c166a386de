"""A webhook for alerts and drifts."""

import os

import httpx
import msgspec

from ..engine import InputError
from ..engine.live.ports import Messages

_TIMEOUT = 10.0  # seconds


class WebhookSink:
    """Posts each message as JSON, with its id as `Idempotency-Key`, until the answer is a success.

    FORETRACE_WEBHOOK_TOKEN, if set, goes along as a bearer token. Redirects are not followed, since they would take
    patient data to an address that nobody configured.
    """

    name = "webhook"

    def __init__(self, url: str) -> None:
        try:
            self._url = httpx.URL(url)
        except httpx.InvalidURL:
            raise InputError("the webhook's address is not a valid URL") from None
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise InputError("the webhook's address must start with http:// or https:// and name a host")
        token = os.environ.get("FORETRACE_WEBHOOK_TOKEN", "").strip()  # a secret from a file tends to end in a newline
        if not (token.isascii() and token.isprintable()):
            raise InputError("FORETRACE_WEBHOOK_TOKEN must be printable ASCII")
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
        self._client = httpx.Client(headers=headers, timeout=_TIMEOUT)
        self._taken: set[bytes] = set()  # by the receiver, of messages that may come again after a failure

    def write(self, messages: Messages) -> None:
        for value in messages.values:
            if value in self._taken:
                self._taken.remove(value)
                continue
            key = msgspec.json.decode(value)["id"]
            try:
                with self._client.stream("POST", self._url, content=value, headers={"Idempotency-Key": key}) as answer:
                    if not answer.is_success:
                        raise OSError(0, f"the webhook answered {answer.status_code}")
            except (OSError, httpx.HTTPError):
                self._taken.update(messages.values[: messages.values.index(value)])
                raise

    def close(self) -> None:
        self._client.close()
