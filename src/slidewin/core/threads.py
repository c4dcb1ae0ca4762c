"""The one thread pool, and each thread's scratch memory."""

import itertools
import operator
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import DTypeLike, NDArray

from slidewin.core.errors import check_whole

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_NAME = "slidewin"
_AHEAD = 4  # A stream's items in hand, for each thread. With fewer, threads wait for the reader.
_MAX_THREADS = 1024
_MAX_KEPT_BYTES = 64 * 2**20
_CACHE_LINE = 64


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _renew_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(_count, thread_name_prefix=_NAME)


_count = _cores()
_pool: ThreadPoolExecutor
_renew_pool()
_local = threading.local()
_locks: WeakValueDictionary[int, Any] = WeakValueDictionary()
_locks_lock = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_pool)  # A child inherits the pool but not its threads.


def set_threads(count: int | None = None) -> None:
    """Use at most `count` threads a call; None means every core. Results do not depend on it."""
    global _count
    wanted = _cores() if count is None else check_whole("threads", count, 1, _MAX_THREADS)
    if wanted != _count:
        _count = wanted
        _renew_pool()


def get_threads() -> int:
    """The number of threads that a call may use."""
    return _count


def parallel_map(function: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
    """`[function(item) for item in items]`, on the pool.

    The caller works too and never waits for a helper that has not started, so calls may nest.
    """
    if _is_alone() or len(items) < 2:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting = iter(range(len(items)))

    def work() -> None:
        try:
            for index in waiting:
                results[index] = function(items[index])
        finally:
            for _ in waiting:  # After an error or Ctrl-C, leave the other threads nothing to start.
                pass

    helpers = [_pool.submit(work) for _ in range(min(_count, len(items)) - 1)]
    try:
        work()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return results


def parallel_stream(
    function: Callable[[Item], Outcome], items: Iterable[Item], weigh: Callable[[Item], float]
) -> Iterator[Outcome]:
    """`map(function, items)` on the pool, a few items ahead of the reader.

    The weights of the items in hand stay under 1, unless one alone is heavier. A thread with no item helps
    with the others' `parallel_map`. Closing the stream waits for the calls under way, which may be writing files.
    """
    if not (count := operator.length_hint(items)):
        first = deque(itertools.islice(items := iter(items), _count))
        count, items = len(first), itertools.chain((first.popleft() for _ in range(len(first))), items)
    if _is_alone() or count < 2 or _is_in_pool():
        yield from map(function, items)
        return

    def work(item: Item, crowded: bool) -> Outcome:
        _local.crowded = crowded
        try:
            return function(item)
        finally:
            _local.crowded = False

    in_hand: deque[tuple[Future[Outcome], float]] = deque()
    try:
        for item in items:
            weight = weigh(item)
            while in_hand and (len(in_hand) >= _AHEAD * _count or weight + sum(w for _, w in in_hand) > 1):
                yield in_hand.popleft()[0].result()
            in_hand.append((_pool.submit(work, item, 2 * min(count, 1 / max(weight, 1e-9)) > _count), weight))
        while in_hand:
            yield in_hand.popleft()[0].result()
    finally:
        started = [future for future, _ in in_hand if not future.cancel()]
        if not _is_in_pool():  # The garbage collector may close a stream on any thread.
            wait(started)


def _is_in_pool() -> bool:
    """A thread of the pool must not wait for the pool."""
    return threading.current_thread().name.startswith(_NAME)


def spare_threads() -> int:
    """The threads that a library may use for this call: one, if a stream keeps the others busy."""
    return 1 if _is_alone() or getattr(_local, "crowded", False) else _count


@contextmanager
def alone() -> Iterator[None]:
    """Do the block's work on this thread only, because something else shares out the cores."""
    _local.alone = True
    try:
        yield
    finally:
        _local.alone = False


def _is_alone() -> bool:
    return _count == 1 or getattr(_local, "alone", False)


def lock_for(function: Callable[..., Any]) -> AbstractContextManager[Any]:
    """The lock that everything which wraps this function shares."""
    key = id(getattr(function, "__self__", function))  # Each look-up of a method makes a new object.
    with _locks_lock:
        lock: AbstractContextManager[Any] = _locks.setdefault(key, threading.RLock())
    return lock


def scratch(name: str, count: int, dtype: DTypeLike) -> NDArray[Any]:
    """At least `count` elements of this thread's own memory, with any content, aligned to a cache line.

    The same name gives the same memory again, which saves the page faults of a fresh array.
    """
    array: NDArray[Any] | None = vars(_local).get(name)
    if array is None or array.size < count:
        size = count * np.dtype(dtype).itemsize
        memory = np.empty(size + _CACHE_LINE, np.uint8)
        start = -memory.ctypes.data % _CACHE_LINE
        array = memory[start : start + size].view(dtype)
        if size <= _MAX_KEPT_BYTES:
            vars(_local)[name] = array
    return array


@contextmanager
def borrowed(name: str, count: int, dtype: DTypeLike) -> Iterator[NDArray[Any]]:
    """`scratch` that is safe to hold while a user's function runs, which may call slidewin again."""
    array = scratch(name, count, dtype)
    kept = vars(_local).pop(name, None)
    try:
        yield array
    finally:
        vars(_local)[name] = kept
