"""How functions become machine code.

Kernels are serial and release the GIL; `threads.parallel_map` supplies the cores. Numba's own `prange`
aborts the process when two threads enter it under the `workqueue` layer.
"""

import functools
import logging
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import caching, event
from numba.core.runtime import rtsys
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])
Array = TypeVar("Array", bound=NDArray[Any])

_PACKAGE = __name__.partition(".")[0] + "."
_INTERNAL = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}

plain = cast(Callable[[int], int], np.int64)
"""In a kernel, makes an int64. Numba compiles a routine again for each literal or other integer type it gets."""


class _QuickCache(caching.FunctionCache):  # type: ignore[misc]
    """Numba readies its whole compiler before it looks in its cache, which is a third of a short command's time.

    Compiled code needs only the runtime. After a miss, the compiler readies itself.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, on first use, and keep the result on disk."""
    # Numba's cache misses an edit to a callee in another file, so those files go into the cache's name.
    function.__qualname__ += f"_{_fingerprint(function.__module__):08x}"
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    try:
        compiled._cache = _QuickCache(function)
    except RuntimeError:  # Neither the package's folder nor the user's cache folder can be written.
        logging.getLogger(__name__).debug("no folder in which to cache %s", function.__name__)
    return cast(Function, compiled)


def routine(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, numba.njit(**_INTERNAL)(function))


def inline(function: Function) -> Function:
    """Compile a function that only kernels call, into its callers."""
    return cast(Function, numba.njit(forceinline=True, **_INTERNAL)(function))


def frozen(array: Array) -> Array:
    """A read-only view. Kernels take users' arrays so, as Numba compiles again for writable ones."""
    view = array.view()
    view.flags.writeable = False
    return view


@functools.cache
def _fingerprint(module: str) -> int:
    """A checksum of the module and of all of this package that it takes functions or modules from."""
    seen, waiting = {module}, [module]
    while waiting:
        for value in list(vars(sys.modules[waiting.pop()]).values()):
            name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
            if isinstance(name, str) and name.startswith(_PACKAGE) and name not in seen:
                seen.add(name)
                waiting.append(name)
    return zlib.crc32(b"".join(Path(str(sys.modules[name].__file__)).read_bytes() for name in sorted(seen)))


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Logs, once, why the first run is slow."""

    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith(_PACKAGE):
            self.said = True
            logging.getLogger(__name__).info("Compiling for this processor. This happens only once.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
