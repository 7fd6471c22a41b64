"""The package's functions, most of which are commands of the program."""

import functools
import os
import threading
from typing import Any

import numpy as np

from . import _core
from .commands import Command, flag_texts, to_numpy
from .model import Model
from .results import Check, Report, Run


def check(gemm: Any, **flags: Any) -> Check:
    """Holds one function, file or backend to float64. The result explains a failure."""
    with Command("check", gemm, flags) as command:
        events = command.run()
    if len(events) != 1:
        raise RuntimeError(command.last_notice or "check takes one kernel; use sweep for several")
    return Check(events[0])


def bench(gemm: Any = "all", **flags: Any) -> Report:
    """Times functions, files or backends on single products, as in shapes="digits"."""
    with Command("bench", gemm, flags) as command:
        return Report(command.run())


def train(gemm: Any = None, **flags: Any) -> Run:
    """Trains a model. `data` and `test_data` are a path, a data frame or (images, labels)."""
    with Command("train", gemm, flags) as command:
        return Run(command.run(), Model(command.model.read_bytes()))


def sweep(gemm: Any = None, config: str | os.PathLike[str] | None = None, **flags: Any) -> Report:
    """Trains with each backend and setting, where a list is an axis. `out` keeps the results."""
    with Command("sweep", gemm, flags) as command:
        command.flags.setdefault("out", str(command.folder / "results"))
        if command.kernels and config is None:
            command.flags.setdefault("repeats", "1")
        return Report(command.run([] if config is None else [os.fspath(config)]))


_multiplying = threading.Lock()  # a backend makes one product at a time


@functools.lru_cache(maxsize=4)
def _backend(flags: tuple[tuple[str, str], ...]) -> _core.Backend:
    return _core.Backend(dict(flags))


def matmul(a: Any, b: Any, gemm: str = "auto", **flags: Any) -> Any:
    """Returns a · b in float32, made by one of our backends.

    PyTorch tensors on a GPU stay there. Anything else gives a NumPy array.
    """
    if np.ndim(a) != 2 or np.ndim(b) != 2 or np.shape(a)[1] != np.shape(b)[0]:
        raise ValueError(f"cannot multiply {tuple(np.shape(a))} by {tuple(np.shape(b))}")
    if gemm not in _core.backends():
        raise ValueError(f"matmul takes the name of a built-in backend, not {gemm!r}")
    (m, k), n = np.shape(a), np.shape(b)[1]
    backend = _backend(tuple(flag_texts("train", {"gemm": gemm, **flags}).items()))
    if backend.device == "cuda" and all(getattr(x, "is_cuda", False) for x in (a, b)):
        import torch

        a, b = a.float().contiguous(), b.float().contiguous()
        c = a.new_empty(m, n)
        torch.cuda.synchronize()
        with _multiplying:
            backend.multiply([x.data_ptr() for x in (a, b, c)], m, n, k, True)
        return c
    arrays = [np.ascontiguousarray(to_numpy(x), np.float32) for x in (a, b)]
    arrays.append(np.empty((m, n), np.float32))
    with _multiplying:
        backend.multiply([x.ctypes.data for x in arrays], m, n, k, backend.device == "cpu")
    return arrays[2]
