"""A .py file as a kernel: its modules, and which of its functions is the matmul."""

import hashlib
import importlib.util
import inspect
import json
import modulefinder
import site
import sys
from pathlib import Path
from typing import Any

from .calls import Caller
from .experiment import ON_GPU, SIGNATURES, lacks_gpu
from .kernels import Kernel, kernel
from .tracebacks import describe

_JUDGES_NAMES = ("ModelNew", "custom_kernel", "solve")  # in KernelBench, GPU MODE and LeetGPU

_kernel_modules: list[str] = []  # that the last file brought from its own folders


class KernelFile:
    """It is run only when it is studied or opened, which a worker process does."""

    describe = staticmethod(describe)

    def __init__(self, path: str, function: str) -> None:
        self.path, self.wanted, self.name = path, function, path
        self.sha256 = self.sha256_of_all = hashlib.sha256(Path(path).read_bytes()).hexdigest()
        self.files = [path]

    def study(self) -> str:
        try:
            return self._choose(self._run()).study()
        except (Exception, SystemExit) as error:
            return json.dumps(ON_GPU._asdict()) if lacks_gpu(error) else ""

    def open(self, reading: str, threads: int) -> Caller:
        return self._choose(self._run()).open(reading, threads)

    def _run(self) -> dict[str, Any]:
        """Runs the file with its own modules, and not another kernel's of the same names."""
        for name in _kernel_modules:
            sys.modules.pop(name, None)
        _kernel_modules.clear()
        folders, modules = set(sys.path), set(sys.modules)
        home = str(Path(self.path).resolve().parent)
        sys.path.insert(0, home)
        names = self._import()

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

    def _import(self) -> dict[str, Any]:
        """As a module of its own name where that is free, which Numba's cache looks it up by."""
        name = Path(self.path).stem.replace(".", "_")
        while name in sys.modules:
            name += "_"
        spec = importlib.util.spec_from_file_location(name, self.path)
        assert spec is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        _kernel_modules.append(name)
        # From the source, since bytecode in __pycache__ misses an edit within the same second.
        exec(compile(Path(self.path).read_bytes(), self.path, "exec"), vars(module))
        return vars(module)

    def _choose(self, names: dict[str, Any]) -> Kernel:
        described = [name for name, value in names.items() if isinstance(value, Kernel)]
        counts = {name: _required_arguments(names[name], names["__name__"]) for name in names}
        defined = [name for name in names if counts[name] in SIGNATURES]
        plain = [name for name in defined if counts[name] in (2, 3)]
        judged = [name for name in defined if name in _JUDGES_NAMES]
        found = described or judged or plain or defined
        if self.wanted:
            found = [self.wanted] if self.wanted in names else []
        if len(found) != 1:
            choices = "".join(f"\n  --gemm {self.path}:{name}" for name in described + defined)
            need = f"a function '{self.wanted}'" if self.wanted else "one function"
            raise ValueError(f"{self.path} must have {need} that takes matrices{choices}")
        return kernel(names[found[0]])


def _required_arguments(value: Any, module: str) -> int:
    """Of a function that this module defines. Its nn.Module counts as 1, and all else as 0."""
    plain = getattr(value, "py_func", value)
    if getattr(plain, "__module__", "") != module:
        return 0
    if not inspect.isfunction(plain):
        return int(inspect.isclass(plain) and hasattr(plain, "forward"))
    parameters = inspect.signature(plain).parameters.values()
    return sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)
