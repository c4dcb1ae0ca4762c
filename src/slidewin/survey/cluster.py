"""Runs tasks on the workers of a Dask cluster."""

import concurrent.futures
import contextlib
import functools
import logging
import threading
import time
import uuid
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from PIL import Image

from slidewin.core.errors import SlidewinError, need
from slidewin.core.threads import alone
from slidewin.core.version import VERSION
from slidewin.io.files import RunError
from slidewin.survey.running import Item, Outcome, Runner, Task, run_task
from slidewin.survey.search import Search

distributed = need("distributed", extra="cluster")
_pickle = need("distributed.protocol.pickle")

_SECONDS_TO_CONNECT = 10
_BATCH = 8, 2_000_000  # The most tasks and pixels that are sent as one: a message costs what a small photo does.
_AHEAD = 4  # Batches in hand for each of the workers' threads.
_CARRIED_PIXELS = 200_000_000  # In the tasks in hand that were read here.

_loading = threading.Lock()


class _Model(distributed.WorkerPlugin):  # type: ignore[name-defined,misc]
    """Dask gives it to each worker, also to one that joins later. The first task there loads it."""

    def __init__(self, search: Search) -> None:
        try:
            self._pickled: bytes = _pickle.dumps(search)
        except Exception as error:  # Whatever an object's own methods raise.
            raise SlidewinError(f"the model cannot be sent to the workers: {error}") from error
        self._version, self._most_pixels = VERSION, Image.MAX_IMAGE_PIXELS

    @functools.cached_property
    def search(self) -> Search:
        if self._version != VERSION:
            raise SlidewinError(f"it has slidewin {VERSION}; install {self._version} there")
        Image.MAX_IMAGE_PIXELS = self._most_pixels
        loaded: Search = _pickle.loads(self._pickled)
        return loaded


class _Batch:
    """Dask would look inside a list for tasks of its own."""

    def __init__(self, model: str, items: list[Item]) -> None:
        self._model, self._items = model, items

    def __call__(self) -> list[Outcome]:
        with _loading:
            search = distributed.get_worker().plugins[self._model].search
        with alone():
            return [run_task(search, item) for item in self._items]


@contextlib.contextmanager
def on_cluster(search: Search, client: Any) -> Iterator[Runner]:
    """A `Runner` on a Dask client, or on the scheduler at an address."""
    name, model = f"slidewin-{uuid.uuid4().hex}", _Model(search)
    with contextlib.ExitStack() as stack:
        if isinstance(client, str):
            client = stack.enter_context(_connected(client))
        elif not isinstance(client, distributed.Client):
            raise SlidewinError(f"a {type(client).__name__} is not a Dask client; give one, or a scheduler's address")
        with _failures():
            client.register_plugin(model, name)
        try:
            yield functools.partial(_run, client, name)
        finally:
            if client.status == "running":
                with contextlib.suppress(Exception):  # A lost cluster must not hide why the run ended.
                    client.unregister_worker_plugin(name)


def _connected(address: str) -> Any:
    try:
        return distributed.Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SlidewinError(
            f"no Dask scheduler answers at {address} ({error}); start one with `dask scheduler`"
        ) from error


def _run(client: Any, model: str, items: Iterable[Item]) -> Iterator[Outcome]:
    in_hand: deque[tuple[Any, int]] = deque()
    threads, asked = 0, -float("inf")
    for batch in _batches(items):
        with _failures():
            if time.monotonic() > asked + 5:
                threads, asked = sum(client.nthreads().values()), time.monotonic()
                if not threads:
                    logging.getLogger(__name__).info(
                        "Waiting for a worker; start one with `dask worker %s`.", client.scheduler.address
                    )
            tasks = [item for item in batch if isinstance(item, Task)]
            with need("dask").config.set({"distributed.admin.large-graph-warning-threshold": "4GB"}):
                sent = client.submit(_Batch(model, batch), key=f"slidewin-{uuid.uuid4().hex}") if tasks else batch
        in_hand.append((sent, sum(task.area for task in tasks if task.carries_pixels)))
        while len(in_hand) > _AHEAD * max(threads, 1) or sum(area for _, area in in_hand) > _CARRIED_PIXELS:
            yield from _outcomes(in_hand.popleft()[0])
    while in_hand:
        yield from _outcomes(in_hand.popleft()[0])


def _batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    batch, area = list[Item](), 0
    for item in items:
        batch.append(item)
        area += item.area if isinstance(item, Task) else 0
        if len(batch) >= _BATCH[0] or area >= _BATCH[1]:
            yield batch
            batch, area = [], 0
    yield from filter(None, [batch])


def _outcomes(sent: Any) -> list[Outcome]:
    with _failures():
        return sent if isinstance(sent, list) else list(sent.result())


@contextlib.contextmanager
def _failures() -> Iterator[None]:
    try:
        yield
    except distributed.KilledWorker as error:
        raise RunError("workers keep dying on one task; give them more memory, or fewer threads") from error
    except (OSError, concurrent.futures.CancelledError, distributed.client.ClosedClientError) as error:
        raise RunError(f"the connection to the Dask cluster was lost ({type(error).__name__})") from error
    except (ImportError, SlidewinError) as error:
        raise RunError(f"a worker cannot load the model: {error}") from error
