"""Keeps Triton's own timings within bounds. It may tune for seconds on every new shape."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any
from unittest import mock

from . import _core

SECONDS_TO_TUNE = 120


@contextlib.contextmanager
def tuning(once: bool) -> Iterator[None]:
    """Tuning has a time limit of its own. If `once`, a kernel keeps its choice for other shapes."""
    if "triton.runtime.autotuner" not in sys.modules:
        yield
        return
    autotuner = sys.modules["triton.runtime.autotuner"].Autotuner
    usual_run = autotuner.run

    def run(tuner: Any, *arguments: Any, **keywords: Any) -> Any:
        configs = tuner.configs
        if once and hasattr(tuner, "best_config") and not tuner.early_config_prune:
            tuner.configs = [tuner.best_config]
        try:
            return _core.allow(lambda: usual_run(tuner, *arguments, **keywords), SECONDS_TO_TUNE)
        finally:
            tuner.configs = configs

    autotuner.run = run
    try:
        yield
    finally:
        autotuner.run = usual_run


@contextlib.contextmanager
def without_benchmarks(source: bytes) -> Iterator[None]:
    """For the import of a file that may end as Triton's tutorials do, with minutes of timing."""
    if b"perf_report" not in source:
        yield
        return
    with mock.patch("triton.testing.Mark.run"), tuning(once=True):
        yield
