"""Output files: checked before the work, and put in place only when whole."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..engine import InputError


def prepare(*paths: Path) -> None:
    """Create the folders of these files, and fail now if they could not be written later."""
    for path in paths:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=path.parent).close()
        except FileExistsError:
            raise InputError(f"cannot write to {path.parent}: it is a file, not a folder") from None
        except OSError as error:
            raise InputError(f"cannot write to {path.parent}: {error.strerror}") from None
        if path.is_dir():
            raise InputError(f"cannot write {path}: it is a folder")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
