"""Output files: checked before the work, and put in place only when whole."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

from ..connectors.atomic import replacing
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


def write_together(contents: dict[Path, bytes]) -> None:
    """Replace no file until all are complete, so that a failure does not mix two runs."""
    prepare(*contents)
    with ExitStack() as drafts:
        for path, content in contents.items():
            file = drafts.enter_context(replacing(path))
            file.write(content)
            file.flush()
