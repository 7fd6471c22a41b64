"""Turns keywords into a command of the program, runs it, and collects its events."""

import difflib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from . import _core
from .kernels import Kernel, KernelFile, kernel

Event = dict[str, Any]


def to_numpy(values: Any) -> np.ndarray:
    """Takes arrays, data frames, and tensors on any device."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.float() if values.is_floating_point() else values
    array = np.asarray(values.get() if hasattr(values, "__cuda_array_interface__") else values)
    # pandas keeps strings as objects. A missing one must not become the name "nan".
    strings = array.dtype == object and all(isinstance(item, str) for item in array.flat)
    return array.astype(str) if strings else array


def _text(value: Any) -> str:
    if isinstance(value, list | tuple | range | np.ndarray):
        return ",".join(map(_text, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def flag_texts(command: str, keywords: dict[str, Any]) -> dict[str, str]:
    """The keywords as flags. In a sweep, each item of a list is a value of its axis."""
    known = [name.replace("-", "_") for name in _core.flags(command)]
    flags = {}
    for name, value in keywords.items():
        if name not in known:
            near = "".join(
                f"; did you mean '{n}'?" for n in difflib.get_close_matches(name, known, 1)
            )
            raise TypeError(f"{command}() got an unexpected keyword argument '{name}'{near}")
        # hidden=[512, 256] is one model, as in a config file.
        axis = command == "sweep" and isinstance(value, list | tuple | range)
        axis = axis and not (name == "hidden" and all(isinstance(width, int) for width in value))
        if value is not None:
            flags[name.replace("_", "-")] = "\n".join(map(_text, value)) if axis else _text(value)
    return flags


class Command:
    """A command with a temporary folder, through which arrays and models reach the program."""

    def __init__(self, name: str, gemm: Any, keywords: dict[str, Any]) -> None:
        self.name = name
        self._temporary = tempfile.TemporaryDirectory(prefix="mnisttrain-")
        self.folder = Path(self._temporary.name)
        self.model = self.folder / "model.safetensors"
        self.kernels: list[Kernel] = []
        self.events: list[Event] = []
        self.last_notice = ""
        self._drawn_at = time.monotonic()
        self._bar_width = 0
        for flag, stem in (("data", "arrays"), ("test_data", "held_out")):
            if keywords.get(flag) is not None:
                keywords[flag] = self.file_of(keywords[flag], stem)
        if gemm is not None:
            listed = gemm if isinstance(gemm, list | tuple) else [gemm]
            keywords["gemm"] = [self._name_of(item) for item in listed]
        self.flags = flag_texts(name, keywords)
        ours = _core.backends()
        # A file can crash, so it gets a process of its own, unless a function needs this one.
        files = any(part not in ours for n in keywords.get("gemm", []) for part in n.split(","))
        self._isolated = not self.kernels and (files or name == "sweep")

    def __enter__(self) -> "Command":
        return self

    def __exit__(self, *exception: object) -> None:
        self._draw("")
        self._temporary.cleanup()

    def file_of(self, data: Any, stem: str) -> str:
        if isinstance(data, str | os.PathLike):
            return os.fspath(data)
        if hasattr(data, "to_csv"):
            data.rename(columns=lambda c: c if isinstance(c, str) else f"pixel{c}").to_csv(
                self.folder / f"{stem}.csv", index=False
            )
            return str(self.folder / f"{stem}.csv")
        if not isinstance(data, tuple | list) or len(data) != 2:
            raise TypeError("data must be a path, a data frame or a pair (images, labels)")
        name = getattr(data[1], "name", None)
        if isinstance(name, str) and name in getattr(data[0], "columns", []):
            raise ValueError(f"the images include the labels' column '{name}'; drop it")
        np.savez(self.folder / stem, images=to_numpy(data[0]), labels=to_numpy(data[1]))
        return str(self.folder / f"{stem}.npz")

    def _name_of(self, gemm: Any) -> str:
        if isinstance(gemm, str | os.PathLike):
            return os.fspath(gemm)
        function = kernel(gemm)
        while function.name in [*_core.backends(), *(other.name for other in self.kernels)]:
            function.name += "_"
        self.kernels.append(function)
        return function.name

    def run(self, operands: Sequence[str] = ()) -> list[Event]:
        """A sweep's failed runs are rows of its result, and no exception."""
        flags = self.flags | ({"json": "true"} if "json" in _core.flags(self.name) else {})
        try:
            if self._isolated:
                self._run_in_child(flags, operands)
            else:
                _core.run(self.name, flags, operands, self.kernels, KernelFile, self, self.model)
        except RuntimeError:
            if self.name != "sweep" or not self.events:
                raise
        return self.events

    def _run_in_child(self, flags: dict[str, str], operands: Sequence[str]) -> None:
        if self.name == "train":
            self.model = Path(flags.setdefault("save", str(self.model)))
        words = [f"--{name}={v}" for name, text in flags.items() for v in text.split("\n")]
        command = [sys.executable, "-m", "mnisttrain", self.name, *words, *operands]
        errors = ""
        with (self.folder / "events").open("w+") as events:
            with subprocess.Popen(
                command, stdout=events, stderr=subprocess.PIPE, errors="replace"
            ) as child:
                try:
                    for line in child.stderr or []:
                        if errors or line.startswith("mnisttrain: "):
                            errors += line.removeprefix("mnisttrain: ")
                        else:
                            self.notice(line.rstrip())
                except BaseException:
                    child.terminate()
                    raise
            events.seek(0)
            self.events = [json.loads(line) for line in events] if child.returncode >= 0 else []
        if child.returncode != 0 and not self.events and not errors:
            errors = f"its process ended with status {child.returncode}: {self.last_notice}"
        if "resume" in flags and not self.events:  # the run had done its epochs, so saved nothing
            self.model = Path(flags["resume"])
        if errors:
            raise (ValueError if child.returncode == 2 else RuntimeError)(errors.rstrip())

    # What _core.run calls.

    def line(self, text: str) -> None:
        if text.startswith("{"):
            self.events.append(event := json.loads(text))
            if event["event"] == "epoch":
                self.progress(f"epoch {event['epoch']}: {event['test_accuracy']:.2%} accuracy", 1)
            if event["event"] == "start" and "no_graph" in event["backend"]:
                self.notice(f"It runs without a CUDA graph, since {event['backend']['no_graph']}")

    def notice(self, text: str) -> None:
        self._draw("")
        self.last_notice = text
        print(text, file=sys.stderr)

    def progress(self, task: str, fraction: float) -> None:
        shown = sys.stderr.isatty() or "ipykernel" in sys.modules
        if shown and time.monotonic() - self._drawn_at > 0.2:
            self._drawn_at = time.monotonic()
            self._draw(f"{task[:48]} {'█' * round(20 * fraction):░<20} {fraction:4.0%}")

    def _draw(self, bar: str) -> None:
        if bar or self._bar_width:
            print(f"\r{bar:{self._bar_width}}", end="\r", file=sys.stderr, flush=True)
        self._bar_width = len(bar)
