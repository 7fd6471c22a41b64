"""The thread pools of NumPy and PyTorch, which `threads` limits while a function is in use."""

import contextlib
import importlib.util
import sys


class Pools:
    def __init__(self) -> None:
        self.threads = 0
        self._undo = contextlib.ExitStack()

    @staticmethod
    def reaches_numpy() -> bool:
        return importlib.util.find_spec("threadpoolctl") is not None

    def limit(self, threads: int) -> None:
        """Takes a millisecond, but nothing if that is the limit already."""
        if threads == self.threads:
            return
        self.restore()
        self.threads = threads
        if torch := sys.modules.get("torch"):
            self._undo.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(threads)
        if self.reaches_numpy():
            import threadpoolctl

            self._undo.enter_context(threadpoolctl.threadpool_limits(threads))

    def restore(self) -> None:
        self._undo.close()
        self.threads = 0


POOLS = Pools()  # they belong to the process
