"""The array libraries that a kernel can be written for. Each is imported only when it is used."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np


class View:
    """One of the program's matrices. An array made from it keeps it, and it keeps the memory."""

    def __init__(self, address: int, shape: Any, strides: Any, owner: object) -> None:
        self.owner = owner
        layout = {"shape": shape, "strides": strides, "typestr": "<f4", "version": 3}
        self.__array_interface__ = self.__cuda_array_interface__ = layout | {
            "data": (address, False)
        }


class Library:
    """NumPy, and what the others do differently."""

    stream: Any = None
    stream_address = 0
    upload: Callable[[Any], Any]
    download: Callable[[Any], np.ndarray]
    context: Callable[[], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext

    def __init__(self) -> None:
        self.wrap: Callable[[Any], Any] = np.asarray


class TorchOnCpu(Library):
    def __init__(self) -> None:
        import torch

        self.wrap = lambda view: torch.from_numpy(np.asarray(view))


# On a GPU, what a function allocates is frozen into a graph. So it comes from a pool that nothing
# else uses, and that lasts, with its stream, as long as the process.


class TorchOnGpu(Library):
    def __init__(self) -> None:
        import torch

        self.stream, pool = torch.cuda.Stream(), torch.cuda.MemPool()
        self.stream_address = self.stream.cuda_stream
        self.wrap = self.upload = lambda values: torch.as_tensor(values, device="cuda")
        self.download = lambda tensor: tensor.cpu().numpy()

        @contextlib.contextmanager
        def context() -> Iterator[None]:
            with torch.cuda.stream(self.stream), torch.cuda.use_mem_pool(pool), torch.no_grad():
                yield

        self.context = context


class CuPy(Library):
    def __init__(self) -> None:
        import cupy

        self.stream, pool = cupy.cuda.Stream(non_blocking=True), cupy.cuda.MemoryPool()
        self.stream_address = self.stream.ptr
        self.wrap = self.upload = cupy.asarray
        self.download = cupy.asnumpy

        @contextlib.contextmanager
        def context() -> Iterator[None]:
            with self.stream, cupy.cuda.using_allocator(pool.malloc):
                yield

        self.context = context


class NumbaCuda(Library):
    def __init__(self) -> None:
        from numba import cuda

        self.stream = cuda.stream()
        self.stream_address = int(self.stream.__cuda_stream__()[1])
        self.wrap = lambda view: cuda.as_cuda_array(view, sync=False)
        self.upload = cuda.to_device
        self.download = lambda array: array.copy_to_host()


_LIBRARIES: dict[tuple[str, str], Callable[[], Library]] = {
    ("numpy", "cpu"): functools.cache(Library),
    ("torch", "cpu"): functools.cache(TorchOnCpu),
    ("torch", "cuda"): functools.cache(TorchOnGpu),
    ("cupy", "cuda"): functools.cache(CuPy),
    ("numba", "cuda"): functools.cache(NumbaCuda),
}


def library_for(arrays: str, device: str) -> Callable[[], Library]:
    if (arrays, device) not in _LIBRARIES:
        choices = ", ".join(f"{name} on {place}" for name, place in _LIBRARIES)
        raise ValueError(f"there are no {arrays} arrays on {device}; choose from {choices}")
    return _LIBRARIES[arrays, device]
