"""Runs ONNX graphs on ONNX Runtime or OpenVINO, with their telemetry off."""

import functools
import importlib
import importlib.util
import os
import sys
import threading
from collections.abc import Iterable
from typing import Any, Protocol

import llvmlite.binding
import numpy as np
from numpy.typing import NDArray

from slidewin.core.errors import SlidewinError
from slidewin.core.threads import get_threads

Tensor = NDArray[Any]


class Engine(Protocol):
    """A graph with one input, ready to run from several threads."""

    name: str

    def run(self, tensor: Tensor, threads: int) -> list[Tensor]:
        """The graph's outputs, none of them float16, valid until this thread's next call.

        One thread means one stream of several.
        """


@functools.cache
def _onnxruntime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read when the library is loaded.
    module = importlib.import_module("onnxruntime")
    module.disable_telemetry_events()
    return module


@functools.cache
def _openvino() -> Any:
    # OpenVINO reports its own import through this module, and uses a stub where that cannot be imported.
    modules: dict[str, Any] = sys.modules
    blocked = modules.setdefault("openvino_telemetry", None) is None
    try:
        return importlib.import_module("openvino")
    finally:
        if blocked:
            del modules["openvino_telemetry"]


def has_openvino() -> bool:
    return importlib.util.find_spec("openvino") is not None


def has_bf16() -> bool:
    """Whether this processor has bfloat16 arithmetic that OpenVINO uses. Asking OpenVINO would take half a second."""
    return bool(llvmlite.binding.get_host_cpu_features().get("avx512bf16"))


def _widened(outputs: Iterable[Tensor]) -> list[Tensor]:
    return [each.astype(np.float32) if each.dtype == np.float16 else each for each in outputs]


class OnnxRuntime:
    """On the CPU, results are the same bit for bit with any number of threads."""

    def __init__(self, graph: bytes, gpu: int | None = None) -> None:
        self.name = "onnxruntime" if gpu is None else "onnxruntime-cuda"
        self._graph, self._gpu = graph, gpu
        self._sessions: dict[int, Any] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._graph, self._gpu)

    def run(self, tensor: Tensor, threads: int) -> list[Tensor]:
        with self._lock:
            threads = threads if self._gpu is None else 1
            if threads not in self._sessions:
                self._sessions[threads] = self._start(threads)
        session = self._sessions[threads]
        return _widened(session.run(None, {session.get_inputs()[0].name: tensor}))

    def _start(self, threads: int) -> Any:
        runtime = _onnxruntime()
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if self._gpu is None:
            return runtime.InferenceSession(self._graph, options, ["CPUExecutionProvider"])
        cuda = "CUDAExecutionProvider"
        if cuda in runtime.get_available_providers():
            runtime.preload_dlls()  # Finds the CUDA libraries that pip installed.
            # The default search for the best convolutions takes seconds for each new shape.
            settings = {"device_id": self._gpu, "cudnn_conv_algo_search": "HEURISTIC"}
            session = runtime.InferenceSession(self._graph, options, [(cuda, settings), "CPUExecutionProvider"])
            if cuda in session.get_providers():
                return session
        raise SlidewinError(
            "ONNX Runtime cannot use CUDA here; it needs an NVIDIA GPU and "
            "`pip uninstall onnxruntime && pip install onnxruntime-gpu`"
        )


class OpenVino:
    def __init__(self, graph: bytes, precision: str) -> None:
        self.name = f"openvino-{precision}"
        self._core, self._graph, self._precision = _openvino().Core(), graph, precision
        self._model = self._core.read_model(graph)
        self._compiled: dict[tuple[int, int], tuple[Any, threading.local]] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._graph, self._precision)

    def run(self, tensor: Tensor, threads: int) -> list[Tensor]:
        shape = (get_threads(), get_threads()) if threads == 1 else (1, threads)
        with self._lock:
            if shape not in self._compiled:
                self._compiled[shape] = self._compile(*shape), threading.local()
        compiled, local = self._compiled[shape]
        if not hasattr(local, "request"):
            local.request = compiled.create_infer_request()
        return _widened(local.request.infer(tensor, share_inputs=True, share_outputs=True).to_tuple())

    def _compile(self, streams: int, threads: int) -> Any:
        settings = {
            "NUM_STREAMS": streams,
            "INFERENCE_NUM_THREADS": threads,
            "INFERENCE_PRECISION_HINT": self._precision,
            "ENABLE_CPU_PINNING": False,
        }
        return self._core.compile_model(self._model, "CPU", settings)
