"""`foretrace lift`."""

from typing import Annotated, Any

import typer

from .options import CONFIG_OPTION, examples, option, with_options

LIFT_EXAMPLES = examples(
    "foretrace lift mimic-iv --from mimic-iv-demo/ --out mimic.parquet --audit audit.csv",
    "foretrace lift cdsl --template > ward.toml",
    "foretrace lift ward.toml --from exports/ --out ward.xes.gz",
)
MappingArgument = Annotated[str, typer.Argument(metavar="MAPPING", help="A TOML file, or mimic-iv, divine or cdsl.")]
_OPTIONS = {
    "tables": Annotated[
        str | None, typer.Option("--from", "--tables", metavar="DIR", help="The folder of the tables. Required.")
    ],
    "out": option(str, "LOG", "The log, as .csv, .tsv, .jsonl, .parquet or .xes, gzipped or not. Required."),
    "audit": option(str, "FILE", "List each changed time and each row left out here: .csv, .tsv or .parquet."),
    "template": Annotated[
        bool | None, typer.Option("--template", help="Print the built-in mapping, as a start for your own.")
    ],
}


@with_options(_OPTIONS, CONFIG_OPTION)
def lift(mapping: MappingArgument, **options: Any) -> None:
    """Turn relational tables into an event log, by a mapping."""
    from .config import load_config
    from .lift_job import run_lift

    run_lift(mapping, load_config(options))
