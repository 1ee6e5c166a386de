"""Output files: checked before the work, and put in place only when whole."""

import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from ..connectors.atomic import replacing
from ..engine import InputError


def prepare(*paths: Path, keep: Iterable[str | Path | None] = ()) -> None:
    """Create the folders of these files, and fail now if they could not be written later.

    None of them may be one of the others, or of the inputs to `keep`.
    """
    taken = {Path(each).resolve() for each in keep if each}
    for path in paths:
        if path.resolve() in taken:
            raise InputError(f"cannot write {path}: this run also reads or writes that file, so choose another name")
        taken.add(path.resolve())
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
