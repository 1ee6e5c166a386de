import json
import subprocess
import sys
from datetime import datetime
from textwrap import dedent

PRELUDE = """
import logging, threading, warnings
from foretrace.engine.live import logs
log, library = logging.getLogger("foretrace.engine.live.loop"), logging.getLogger("kafka.conn")
private = "patient-4711"
def fail():
    try:
        raise OSError(28, private)
    except OSError as error:
        raise ValueError(private) from error
"""


def logged(program):
    """In a process of its own, as `configure` changes all of a process's logging."""
    command = [sys.executable, "-c", PRELUDE + dedent(program)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.stdout == ""
    assert "patient-4711" not in done.stderr
    return [json.loads(line, parse_constant=AssertionError) for line in done.stderr.splitlines()]


def test_a_line_has_its_fields_and_libraries_are_quiet_below_warning():
    first, debug, warning, error = logged("""
        logs.configure("info")
        logs.configure("info")
        log.debug("too fine")
        log.info("took %d\\nlines", 2, extra={"entries": 3, "level": "x", "odd": [float("nan"), {1: b"a"}]})
        logs.configure("debug")
        log.debug("fine")
        for name in ("kafka", "uvicorn.access", "httpx", "botocore"):
            logging.getLogger(name).setLevel("DEBUG")
            logging.getLogger(name).info("GET /v1/cases/" + private)
        library.warning("node %d refused %s", 3, private, extra={"record": private})
        logs.configure(logging.ERROR)
        library.warning("no")
        log.warning("no")
        log.error("yes")
    """)
    assert datetime.fromisoformat(first.pop("time")).tzinfo
    assert first == {
        "level": "info",
        "logger": "foretrace.engine.live.loop",
        "message": "took 2\nlines",
        "entries": 3,
        "odd": [None, {"1": "b'a'"}],
    }
    assert [line["message"] for line in (debug, warning, error)] == ["fine", "node 3 refused <str>", "yes"]


def test_an_exception_is_logged_by_class_and_place_however_it_comes():
    caught, formatted, bare, multiline, warned, in_thread, unraisable, uncaught = logged("""
        logs.configure("info")
        try:
            fail()
        except ValueError as error:
            log.exception("it failed")
            log.error("it failed: %s", error, extra={"cause": error})
            library.error(error)
            library.error(f"Task failed\\nfuture: {error}")
        warnings.warn(private, RuntimeWarning)
        thread = threading.Thread(target=fail, name="sink")
        thread.start()
        thread.join()
        type("Doomed", (), {"__del__": lambda self: fail()})()
        fail()
    """)
    for line in (caught, bare, in_thread, unraisable, uncaught):
        exception = line["exception"]
        assert exception["class"] == "ValueError"
        assert exception["at"][0] == "<string>:10 in fail"
        assert (exception["cause"]["class"], exception["cause"]["errno"]) == ("OSError", 28)
    assert (formatted["message"], formatted["cause"]) == ("it failed: ValueError", "ValueError")
    assert multiline["message"] == "Task failed"
    assert warned["category"] == "RuntimeWarning"
    assert in_thread["in_thread"] == "sink"
