"""Makes a service's processors, new or from checkpoints. They share one background process."""

from collections.abc import Callable
from typing import IO

from ...models.errors import InputError
from ..engine import Engine
from ..settings import Settings
from ..worker import Worker
from .processor import Place, Processor
from .settings import LiveSettings


class SettingsChangedError(InputError):
    """A checkpoint is sound, but the settings have changed. An earlier one would be no better."""


class Processors:
    """`trained` loads the live engine that a new processor starts as. Without it, it starts knowing nothing,
    with `settings`, and with discovery on unless they say otherwise. A saved engine must agree with those that are set.
    """

    def __init__(self, settings: Settings, live: LiveSettings, trained: Callable[[], Engine] | None = None) -> None:
        self.settings, self.live, self._trained = settings, live, trained
        self._worker = Worker(settings)
        self._fresh = Settings.model_validate(
            {"discovery": True} | {key: getattr(settings, key) for key in settings.model_fields_set}
        )

    def new(self, name: str) -> Processor:
        engine = self._trained() if self._trained else Engine(self._fresh, live=True)
        inherited = engine.counters | {"open_cases": 0}
        processor = Processor(engine, Place(name, inherited=inherited, drifts_sent=inherited.get("drifts", 0)))
        self._adopt(processor, "the model")
        self.retune(processor)
        return processor

    def restore(self, file: IO[bytes], *, retune: bool = True) -> Processor:
        """Raises SettingsChangedError, or InputError if the checkpoint is damaged."""
        processor = Processor.restore(file)
        self._adopt(processor, "the saved state")
        if retune:
            self.retune(processor)
        return processor

    def retune(self, processor: Processor) -> bool:
        """Apply the alert threshold, if one is set, and say whether that was a change."""
        threshold, before = self.live.alert_threshold, processor.engine.alert_threshold
        processor.engine.alert_at(threshold or before)
        return threshold not in (None, before)

    def warm_up(self) -> None:
        """Compile or load all that the first records would otherwise wait for."""
        processor = self.new("warm-up")
        processor.engine.warm_up()

    def close(self) -> None:
        self._worker.stop()

    def _adopt(self, processor: Processor, origin: str) -> None:
        engine = processor.engine
        try:
            engine.adjust(self.settings)
        except InputError as error:
            raise SettingsChangedError(f"{origin} was made with {error}") from None
        if self.live.alert_threshold and engine.settings.outcome is None:
            raise SettingsChangedError("alert_threshold is about the risk of an outcome, so it needs `outcome` too")
        if engine.discovery:
            engine.discovery.worker = self._worker
