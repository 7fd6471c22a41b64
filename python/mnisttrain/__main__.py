"""The `mnisttrain` command, which here also takes --gemm FILE.py[:FUNCTION]."""

import io
import sys
from typing import Any

from . import _core


def _kernel_file(path: str, function: str) -> Any:
    from .kernels import KernelFile  # only now, so that other commands do not wait for NumPy

    return KernelFile(path, function)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # a kernel's process ends without flushing
    sys.exit(_core.main(sys.argv[1:], _kernel_file))


if __name__ == "__main__":
    main()
