"""The `foretrace` command. Commands import what is heavy only when they run, so that help comes at once."""

from typing import Annotated

import typer

from .demo import demo
from .errors import reporting_errors
from .options import examples
from .replay import REPLAY_EXAMPLES, replay

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # a rich traceback can show local variables, and with them patient data
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    epilog=examples("foretrace demo", 'foretrace replay ward.csv --outcome "ICU admission" --out out/'),
)
app.command()(demo)
app.command(epilog=REPLAY_EXAMPLES)(replay)


# A plain flag, because typer would import pydantic for one with a callback.
@app.callback(invoke_without_command=True)
def _foretrace(version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False) -> None:
    """Predict what happens next in running cases, after every event."""
    if version:
        from importlib import metadata

        typer.echo(f"foretrace {metadata.version('foretrace')}")
        raise typer.Exit


def main() -> None:
    with reporting_errors():
        app(prog_name="foretrace")
