"""Runs a command in a new process, which unlike a notebook can fork workers for users' files."""

import contextlib
import signal
import subprocess
import sys
import types
from multiprocessing.connection import Connection, Pipe
from typing import Any

from . import _core

SECONDS_TO_SAVE = 20


class Request(types.SimpleNamespace):
    """What _core.run is to do."""

    command: str
    flags: dict[str, str]
    operands: list[str]
    data: dict[str, list[tuple[str, bytes]]]  # the files that stand behind a path, with their names
    model: bytes


def run_isolated(request: Request, output: Any) -> bytes:
    """As _core.run, with the same calls of `output`, the same result and the same exceptions."""
    ours, theirs = Pipe()
    with theirs:
        command = [sys.executable, "-m", __name__, str(theirs.fileno())]
        child = subprocess.Popen(command, pass_fds=[theirs.fileno()])
    try:
        ours.send(request)
        while (message := ours.recv())[0] != "ended":
            getattr(output, message[0])(*message[1:])
    except (EOFError, ConnectionError):
        raise RuntimeError(f"its process ended with status {child.wait()}") from None
    except BaseException:
        child.terminate()
        raise
    finally:
        ours.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(SECONDS_TO_SAVE)
        child.kill()
    if isinstance(message[1], BaseException):
        raise message[1]
    return message[1]


class Relay:
    """An `output` whose calls go to the parent."""

    def __init__(self, parent: Connection) -> None:
        self.parent = parent

    def __getattr__(self, method: str) -> Any:
        return lambda *arguments: self.parent.send((method, *arguments))


def _serve(parent: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what a Ctrl-C means
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    with contextlib.suppress(KeyboardInterrupt, EOFError, ConnectionError):
        request, relay = parent.recv(), Relay(parent)
        try:
            relay.ended(_core.run(request, [], relay, True))
        except Exception as error:
            relay.ended(error)


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
