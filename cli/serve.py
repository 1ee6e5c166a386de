"""`foretrace serve`."""

from typing import Annotated, Any

import typer

from .options import CONFIG_OPTION, KAFKA_OPTIONS, LOG_OPTIONS, TASK_OPTIONS, examples, option, with_options

SERVE_EXAMPLES = examples(
    "foretrace serve",
    "foretrace serve --model ward.model --alert-threshold 0.3 --to https://pager.example/hook",
    "foretrace serve --from kafka://localhost:9092/events --to kafka://localhost:9092/predictions",
    "foretrace serve --from - --port 0 < events.jsonl > predictions.jsonl",
)
_OPTIONS = {
    "from_": Annotated[
        str | None,
        typer.Option("--from", metavar="URL", help="Take events from kafka://…, a JSON Lines file to follow, or -."),
    ],
    "to": option(
        list[str],
        "URL",
        "Send predictions to kafka://…, a JSON Lines file or -. An http(s) address gets alerts and drifts. Repeatable.",
    ),
    "alerts_to": option(list[str], "URL", "Send alerts and drifts here. Default: alerts.jsonl in the state folder."),
    "dead_letters_to": option(
        list[str], "URL", "Send malformed records here. Default: dead_letters.jsonl in the state folder."
    ),
    "state": option(str, "DIR", "The folder for the journal and checkpoints. Default: foretrace-state."),
    "model": option(str, "FILE", "Without saved state, start from this snapshot, with its task options."),
    "port": option(int, "N", "The HTTP port, or 0 for any free one. Default: 8000."),
    "host": option(str, "HOST", "The address to listen on. Beyond loopback, set FORETRACE_TOKEN. Default: 127.0.0.1."),
    "alert_threshold": option(float, "P", "Raise an alert when a case's risk reaches this."),
    "checkpoint_every": option(str, "DURATION", "The time between checkpoints. Default: 30s."),
    "drain_timeout": option(str, "DURATION", "How long to wait for requests and sinks on the way out. Default: 20s."),
    "log_level": option(str, "LEVEL", "debug, info, warning or error. Default: info."),
    "timezone": LOG_OPTIONS["timezone"],
}


@with_options(_OPTIONS, CONFIG_OPTION, TASK_OPTIONS, KAFKA_OPTIONS)
def serve(**options: Any) -> None:
    """Predict on live events, from HTTP, Kafka, a file or standard input."""
    from .config import load_config
    from .serve_job import run_serve

    run_serve(load_config(options))
