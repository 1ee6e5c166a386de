"""Turns what users can mend into one line and an exit status."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def reporting_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        sys.exit(f"Error: {error.filename}: {error.strerror}" if error.filename else f"Error: {error}")
    except ValueError as error:
        from ..engine import InputError

        if not isinstance(error, InputError):
            raise
        sys.exit(f"Error: {error}")


@contextmanager
def ctrl_c_kills() -> Iterator[None]:
    """For work that leaves nothing to clean up. numba swallows a KeyboardInterrupt that arrives while it compiles."""
    previous = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
