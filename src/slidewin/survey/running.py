"""Tasks, and running them in order on this machine."""

import abc
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar, NamedTuple, TypeAlias

from slidewin.core.errors import SlidewinError
from slidewin.core.threads import parallel_stream
from slidewin.io.files import RunError
from slidewin.io.headers import share_of
from slidewin.survey.journal import Journal, Key, Record
from slidewin.survey.search import Search


class Task(abc.ABC):
    """A piece of work that can be sent to another process."""

    carries_pixels: ClassVar[bool] = False

    @property
    @abc.abstractmethod
    def area(self) -> int:
        """The pixels that it loads."""

    @property
    def share(self) -> float:
        """Of the memory for the tasks in hand."""
        return share_of(self.area)

    @abc.abstractmethod
    def load(self, search: Search) -> Any:
        """Read the pixels. Any thread may do this."""

    @abc.abstractmethod
    def finish(self, search: Search, loaded: Any) -> Record:
        """Call the model."""


Item: TypeAlias = Task | SlidewinError | None
Outcome: TypeAlias = Record | SlidewinError | None
Runner = Callable[[Iterable[Item]], Iterator[Outcome]]
"""Gives each task's record or error, in order, and passes on what is no task."""


class Done(NamedTuple):
    key: Key
    row: int | None
    outcome: Record | SlidewinError


def run_task(search: Search, item: Item) -> Outcome:
    return _finished(search, *_loaded(search, item))


def run_here(search: Search, items: Iterable[Item]) -> Iterator[Outcome]:
    """A `Runner`. Even if the model must stay on this thread, the next pixels are read meanwhile."""

    def share(item: Item) -> float:
        return item.share if isinstance(item, Task) else 0

    if search.concurrent:
        return parallel_stream(lambda item: run_task(search, item), items, share)
    return (_finished(search, *pair) for pair in parallel_stream(lambda item: _loaded(search, item), items, share))


def recorded(journal: Journal, runner: Runner, entries: Iterable[tuple[Key, Item]]) -> Iterator[Done]:
    """Run tasks, and store each record as it comes. An entry with no task stands for a record that is stored."""
    keys: deque[Key] = deque()

    def items() -> Iterator[Item]:
        for key, item in entries:
            keys.append(key)
            yield item

    for outcome in runner(items()):
        key = keys.popleft()
        if isinstance(outcome, RunError):
            raise outcome
        if isinstance(outcome, SlidewinError):
            yield Done(key, None, outcome)
        else:
            row = journal.put(key, outcome) if outcome else journal.find(key) or 0
            yield Done(key, row, outcome or journal.record(row))


def _loaded(search: Search, item: Item) -> tuple[Item, Any]:
    try:
        return item, item.load(search) if isinstance(item, Task) else None
    except SlidewinError as error:
        return error, None


def _finished(search: Search, item: Item, loaded: Any) -> Outcome:
    try:
        return item.finish(search, loaded) if isinstance(item, Task) else item
    except SlidewinError as error:
        return error
