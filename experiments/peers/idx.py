"""MNIST's files, read without mnisttrain."""

import gzip
from pathlib import Path
from typing import Any

import numpy as np


def read_split(folder: Path, split: str, inputs: int) -> tuple[Any, Any]:
    """The pixels, as rows of bytes, and the labels of "train" or "t10k"."""

    def read(pattern: str, header_bytes: int) -> Any:
        path = next(folder.glob(pattern), None)
        if path is None:
            raise SystemExit(f"{folder} has no file like {pattern}")
        raw = path.read_bytes()
        raw = gzip.decompress(raw) if raw[:2] == b"\x1f\x8b" else raw
        return np.frombuffer(bytearray(raw), np.uint8, offset=header_bytes)

    pixels = read(f"{split}-images*", 16).reshape(-1, inputs)
    return pixels, read(f"{split}-labels*", 8).astype(np.int64)
