"""Messages to a topic, in order, each on the partition that Java's murmur2 gives its key."""

from ...engine.live.ports import Messages
from .client import Producer, client_for
from .options import KafkaOptions


class KafkaSink:
    """`url` is `kafka://host:port[,host:port]/topic`. It connects at the first write."""

    name = "kafka"

    def __init__(self, url: str, options: KafkaOptions) -> None:
        self._client = client_for(url, options)
        self._producer: Producer | None = None

    def write(self, messages: Messages) -> None:
        self._producer = self._producer or self._client.producer()
        try:
            self._producer.send(messages)
        except Exception:
            self.close()  # or what it still holds could arrive after the second try, out of order
            raise

    def close(self) -> None:
        if self._producer:
            self._producer.close()
            self._producer = None
