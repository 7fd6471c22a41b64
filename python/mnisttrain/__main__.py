"""The `mnisttrain` command, which here also takes --gemm FILE.py[:FUNCTION]."""

import io
import sys

from . import _core


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # a kernel's process ends without flushing
    sys.exit(_core.main(sys.argv[1:]))


if __name__ == "__main__":
    main()
