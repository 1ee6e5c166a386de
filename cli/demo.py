"""`foretrace demo`."""

from pathlib import Path
from typing import Annotated

import typer


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the log and its report.")] = Path("out/demo"),
) -> None:
    """Generate a synthetic hospital ward and replay it."""
    from ..connectors import ward
    from ..connectors.logs import write_log
    from ..replay.outputs import prepare
    from .config import Config
    from .replay_job import run_replay

    log = out / "synthetic_ward.csv"
    prepare(log)
    write_log(ward.synthetic_ward(), log)
    typer.echo(f"Wrote a synthetic ward, with no real patients, to {log}\n")
    run_replay(log, Config(out=out, outcome=ward.OUTCOME, ends=(ward.DISCHARGE,), anchor=ward.ADMISSION))
