"""Exceptions as the user should see them, without the package's own frames."""

import functools
import os
import re
import traceback
from collections.abc import Callable
from types import FrameType, TracebackType
from typing import ParamSpec, TypeVar

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_INSTALLED = r"/(site|dist)-packages/"  # in the path of a library's file


def is_ours(frame: FrameType) -> bool:
    return os.path.dirname(frame.f_code.co_filename) == os.path.dirname(__file__)


def users_frames(error: BaseException) -> TracebackType | None:
    """Those after the last of ours."""
    first = entry = error.__traceback__
    while entry:
        first = entry.tb_next if is_ours(entry.tb_frame) else first
        entry = entry.tb_next
    return first


def describe(error: BaseException) -> str:
    """The exception itself comes first, since a table has room for one line."""
    *place, message = traceback.format_exception_only(error)  # a SyntaxError has a place
    frames = traceback.extract_tb(users_frames(error))
    own = [frame for frame in frames if not re.search(_INSTALLED, frame.filename)]
    lines = [f"  {frame.filename}:{frame.lineno}: `{frame.line}`\n" for frame in own]
    text = "".join([message, *place, *lines]).rstrip()
    return text.encode(errors="replace").decode()


def hides_our_frames(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    @functools.wraps(function)
    def public(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        try:
            return function(*arguments, **keywords)
        except Exception as error:
            error.__traceback__ = users_frames(error)
            raise

    return public
