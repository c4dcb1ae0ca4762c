"""Messages and progress, on standard error."""

import functools
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

Item = TypeVar("Item")


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that a file's name cannot steer the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def say(message: str) -> None:
    """Tell the user something that is not a result."""
    print(printable(message), file=sys.stderr)


def with_progress(items: Iterable[Item], total: int, description: str) -> Iterator[Item]:
    """The items, with a bar if there are several and someone is watching. The bars of nested steps stack."""
    if total < 2 or not sys.stderr.isatty():
        yield from items
        return
    bars = _bars()
    task = bars.add_task(printable(description), total=total)
    bars.start()
    try:
        for item in items:
            yield item
            bars.advance(task)
    finally:
        bars.remove_task(task)
        if not bars.tasks:
            bars.stop()


def stop_progress() -> None:
    """Give the terminal back, even if an error left a step unfinished."""
    if _bars.cache_info().currsize:
        _bars().stop()


@functools.cache
def _bars() -> "Progress":
    from rich import progress
    from rich.console import Console

    columns = progress.TextColumn("{task.description}", markup=False), *progress.Progress.get_default_columns()[1:]
    console = Console(stderr=True, soft_wrap=True)
    return progress.Progress(
        *columns, progress.MofNCompleteColumn(), console=console, transient=True, redirect_stdout=sys.stdout.isatty()
    )
