"""Runs PyTorch code on a device, one caller at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from slidewin.core.errors import SlidewinError, need
from slidewin.core.threads import lock_for


def device_name(gpu: int | None) -> str:
    if gpu is not None and gpu >= need("torch").cuda.device_count():
        raise SlidewinError(f"PyTorch sees no CUDA device {gpu}; it needs an NVIDIA GPU and a CUDA build of torch")
    return "cpu" if gpu is None else f"cuda:{gpu}"


@contextmanager
def torch_on(gpu: int | None, threads: int) -> Iterator[tuple[Any, str]]:
    """The module and the device, with no gradients and this many threads, which are then put back."""
    torch = need("torch")
    with lock_for(torch_on), torch.no_grad():
        before = torch.get_num_threads()
        torch.set_num_threads(threads)
        try:
            yield torch, device_name(gpu)
        finally:
            torch.set_num_threads(before)
