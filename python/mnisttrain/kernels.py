"""A Python function as a kernel: what it is given, and how it is called."""

import hashlib
import inspect
import modulefinder
import re
import runpy
import site
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .arrays import View, library_for


class Kernel:
    """A function, and what `kernel` was told about it."""

    def __init__(self, function: Any, arrays: str, device: str, pad: str, name: str | None) -> None:
        self.function, self.arrays, self.device, self.pad = function, arrays, device, pad
        self.plain = getattr(function, "py_func", function)  # the function under Numba's decorators
        self.name = (
            re.sub(r"[^\w]+", "", name or str(getattr(self.plain, "__name__", ""))) or "function"
        )
        # Whatever it calls or reads may have changed, so a sweep never takes it for one it has run.
        self.sha256 = self.sha256_of_all = hashlib.sha256(uuid.uuid4().bytes).hexdigest()
        self.files: list[str] = []

    def open(self) -> "Caller":
        return Caller(self)


def kernel(
    function: Callable[..., Any] | Kernel,
    *,
    arrays: str | None = None,
    device: str | None = None,
    pad: int | str | None = None,
    name: str | None = None,
) -> Kernel:
    """Says how to call `function(a, b)`, which returns a · b, or `function(a, b, c)`, filling c.

    `arrays` is "numpy", "torch" or "cupy", and `device` is "cpu" or "cuda". With `pad`, all sizes
    are multiples of that number, or for "pow2" powers of two. A `numba.cuda.jit` kernel needs
    none of these, and gets a thread for each cell of c.
    """
    if isinstance(function, Kernel):
        arrays, device = arrays or function.arrays, device or function.device
        pad, name, function = pad or function.pad, name or function.name, function.function
    if not callable(function):
        raise TypeError(f"a kernel is a function, a backend's name or a path, not {function!r}")
    if type(function).__name__ == "CUDADispatcher":
        arrays = "numba"
    arrays = arrays or ("torch" if device == "cuda" else "numpy")
    device = device or ("cuda" if arrays in ("cupy", "numba") else "cpu")
    library_for(arrays, device)
    return Kernel(function, arrays, device, "" if pad is None else str(pad), name)


class Caller:
    """Calls a kernel on views of the program's matrices."""

    def __init__(self, described: Kernel) -> None:
        self.function, self.pad = described.function, described.pad
        self.library = library_for(described.arrays, described.device)()
        self.stream = self.library.stream_address
        self.fills = _required_arguments(described.plain) == 3
        self.launched = described.arrays == "numba"
        self.x_rows = self.strided = True
        # An experiment finds whether x runs along rows, and whether a GPU function minds strides.
        if self.launched:
            self.x_rows = self._is_right(transposed=False)
        elif described.device == "cuda":
            self.strided = self._is_right(transposed=True)
        form = "(a, b, c)" if self.fills else "(a, b)"
        layout = "views of any layout" if self.strided else "dense rows"
        self.convention = f"{described.name}{form} on {described.arrays} arrays, as {layout}"
        if self.launched:
            along = "rows" if self.x_rows else "columns"
            self.convention += (
                f"; launched a thread a cell in blocks of 16×16, with x along the {along}"
            )

    def __call__(self, *views: tuple[Any, ...]) -> None:
        with self.library.context():
            self._call(*(self.library.wrap(View(*view)) for view in views))

    def _call(self, a: Any, b: Any, c: Any) -> None:
        if self.launched:
            blocks = tuple(-(-size // 16) for size in c.shape[:: 1 if self.x_rows else -1])
            self.function[blocks, (16, 16), self.library.stream](a, b, c)
        elif self.fills:
            self.function(a, b, c)
        else:
            result = self.function(a, b)
            if tuple(np.shape(result)) != tuple(c.shape):
                got = "None" if result is None else f"the shape {tuple(np.shape(result))}"
                raise ValueError(f"the function returned {got}, not a matrix of {tuple(c.shape)}")
            c[...] = result

    def _is_right(self, transposed: bool) -> bool:
        a, b = np.random.default_rng(0).integers(-4, 5, (2, 256, 256)).astype(np.float32)
        a, b = a[:256, :128], b[:128, :128]
        put = self.library.upload
        with self.library.context():
            operands = [put(x.T.copy()).T if transposed else put(x.copy()) for x in (a, b)]
            room = put(np.zeros((512, 128), np.float32))  # for a kernel that writes too far
            try:
                self._call(operands[0], operands[1], room[:256])
            except Exception:  # as from a function that insists on dense rows
                return False
            return np.array_equal(self.library.download(room)[:256], a @ b)


def _required_arguments(function: Any) -> int:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # a built-in, such as torch.matmul
        return 2
    return sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)


_GPU_CODE = rb"^[^#\n]*(cuda\.jit|(import|from)\s+cupy|=\s*.cupy|device\s*=\s*.cuda)"

_kernel_modules: list[str] = []  # that the last file brought from its own folders


class KernelFile:
    """A .py file on the command line. It is run only when opened, which a worker process does."""

    def __init__(self, path: str, function: str) -> None:
        self.path, self.wanted, self.name = path, function, path
        source = Path(path).read_bytes()
        self.sha256 = self.sha256_of_all = hashlib.sha256(source).hexdigest()
        self.files = [path]
        on_gpu = re.search(_GPU_CODE, source, re.MULTILINE)
        self.device = "cuda" if on_gpu else "cpu"

    def _run(self) -> dict[str, Any]:
        """Runs the file with its own modules, and not another kernel's of the same names."""
        for name in _kernel_modules:
            sys.modules.pop(name, None)
        _kernel_modules.clear()
        folders, modules = set(sys.path), set(sys.modules)
        home = str(Path(self.path).resolve().parent)
        sys.path.insert(0, home)
        names = runpy.run_path(self.path, run_name="kernel")

        # This also finds what a function imports only when it is called.
        installed = (sys.prefix, sys.base_prefix, site.getusersitepackages())
        own = [f for f in sys.path if f == home or not (f in folders and f.startswith(installed))]
        finder = modulefinder.ModuleFinder(own, excludes=["mnisttrain"])
        finder.run_script(self.path)
        files = {name: vars(module)["__file__"] for name, module in finder.modules.items()}
        _kernel_modules.extend(n for n, file in files.items() if file and n not in modules)
        self.files = [file for _, file in sorted(files.items()) if file]
        contents = b"".join(hashlib.sha256(Path(file).read_bytes()).digest() for file in self.files)
        self.sha256_of_all = hashlib.sha256(contents).hexdigest()
        return names

    def open(self) -> Caller:
        names = self._run()
        described = [name for name, value in names.items() if isinstance(value, Kernel)]
        defined = [
            name
            for name, value in names.items()
            if getattr(getattr(value, "py_func", value), "__module__", "") == "kernel"
            and inspect.isfunction(plain := getattr(value, "py_func", value))
            and _required_arguments(plain) in (2, 3)
        ]
        found = (
            [self.wanted] if self.wanted in names else [] if self.wanted else described or defined
        )
        if len(found) != 1:
            choices = "".join(f"\n  --gemm {self.path}:{name}" for name in described + defined)
            need = f"a function '{self.wanted}'" if self.wanted else "one function"
            raise ValueError(f"{self.path} must have {need} of two or three matrices{choices}")
        chosen = kernel(names[found[0]])
        if chosen.device != self.device:
            raise ValueError(
                f"{self.path} looks like code for {self.device}, and {found[0]} is not"
            )
        return chosen.open()
