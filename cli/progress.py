"""A spinner and a progress bar on standard error, if that is a terminal."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn


class Display:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._task = progress.add_task("Starting", total=None)

    def stage(self, description: str) -> None:
        """Start work of unknown length."""
        self._progress.remove_task(self._task)
        self._task = self._progress.add_task(description, total=None)

    def replayed(self, done: int, total: int) -> None:
        self._progress.update(self._task, description=f"{done:,} of {total:,} events", completed=done, total=total)


@contextmanager
def progress_display() -> Iterator[Display]:
    console = Console(stderr=True)
    columns = SpinnerColumn(), TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        console.show_cursor()  # rich hides it, and a killed process would leave it hidden
        yield Display(progress)
