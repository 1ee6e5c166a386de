"""Kafka's part of the configuration."""

from typing import Any, Literal

from pydantic import Field

from ...engine.settings import Options


class KafkaOptions(Options):
    """`kafka` has the client's own settings, in its own spelling. A value `env:NAME` comes from the environment."""

    kafka_client: Literal["kafka-python", "confluent-kafka"] = "kafka-python"
    kafka_group: str = Field(default="foretrace", pattern=r"^\w[\w.-]*$", max_length=249)  # it names a folder too
    kafka: dict[str, Any] = Field(default={}, repr=False)
