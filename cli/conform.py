"""`foretrace conform`."""

from typing import Annotated, Any

import typer

from .discover import LogArgument
from .options import CONFIG_OPTION, LOG_OPTIONS, examples, with_options

CONFORM_EXAMPLES = examples(
    "foretrace conform helpdesk.xes.gz helpdesk.slpn",
    "foretrace conform february.csv january.csv",
    "foretrace conform ward.csv ward.pnml --json",
)


@with_options(CONFIG_OPTION, LOG_OPTIONS)
def conform(
    log: LogArgument,
    model: Annotated[str, typer.Argument(metavar="MODEL", help=".slpn, .pnml, .bpmn, .ptml, .json, or a second log.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the measures as one JSON object.")] = False,
    **options: Any,
) -> None:
    """Measure how closely a stochastic model, or a second log, matches a log."""
    from .config import load_config
    from .conform_job import run_conform

    run_conform(log, model, load_config(options), as_json=as_json)
