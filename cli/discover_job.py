"""The work behind `discover`."""

from pathlib import Path
from typing import cast

from ..connectors.logs import LogOptions
from ..connectors.models import discover, write_model
from ..connectors.models.files import PICTURE_SUFFIX, output_suffix
from ..connectors.models.tasks import Watcher
from ..engine import InputError
from ..models.stochastic.measures import conformance_of
from ..replay.outputs import prepare
from .config import Config
from .errors import ctrl_c_kills
from .model_summary import print_discovery
from .progress import Display, progress_display


class _Status(Watcher):
    """The spinner formats this anew for each frame, so an evaluation costs no drawing."""

    def __init__(self, display: Display) -> None:
        self._display, self._text = display, ""

    def stage(self, description: str) -> None:
        self._text = description
        self._display.stage(cast(str, self))

    def evaluated(self, evaluations: int, loss: float) -> None:
        self._text = f"Fitting: evaluation {evaluations:,}, loss {loss:.4f}"

    def __str__(self) -> str:
        return self._text


def run_discover(source: str, config: Config) -> None:
    if config.out is None:
        raise InputError("say where the model goes, such as with --out model.slpn")
    output_suffix(config.out)
    if config.svg is not None and config.svg.suffix.lower() != PICTURE_SUFFIX:
        raise InputError(f"cannot write {config.svg}: a picture's extension is {PICTURE_SUFFIX}")
    prepare(config.out, *filter(None, [config.svg]))
    with progress_display() as display, ctrl_c_kills():
        found = discover(
            source,
            config.out,
            net=config.net,
            kind=config.kind,
            objective=config.objective,
            optimiser=config.optimiser,
            noise=config.noise,
            restarts=config.restarts,
            seed=config.seed,
            options=config.part(LogOptions),
            watcher=_Status(display),
        )
        if config.svg is not None:
            display.stage("Drawing")
            write_model(found.model, config.svg)
        measures = conformance_of(found.language, found.fit.log_probabilities, with_remd=config.objective == "remd")
    print_discovery(Path(source).name, found, measures)
    print(f"\nModel:   {config.out}")
    if config.svg is not None:
        print(f"Picture: {config.svg}")
