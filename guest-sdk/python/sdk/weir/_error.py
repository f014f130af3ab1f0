"""Failures, and the words in which the host is told of them."""

import os

_SDK = os.path.dirname(os.path.dirname(__file__))


class Error(Exception):
    """Fails one event, or a bind, with just this message."""


def explain(error: BaseException) -> str:
    """The message of an `Error`; for any other exception, also its type and the author's line."""
    try:
        text = str(error)
    except Exception:
        text = "(no message)"
    if not isinstance(error, Error):
        text = f"{type(error).__name__}: {text}{_place(error)}"
    # A lone surrogate cannot cross to the host, and would trap the whole batch.
    return text.encode(errors="backslashreplace").decode()


def _place(error: BaseException) -> str:
    place, frame = "", error.__traceback__
    while frame is not None:
        path = frame.tb_frame.f_code.co_filename
        if not path.startswith(_SDK + os.sep) and not (place and path.startswith(os.path.dirname(os.__file__))):
            place = f" ({os.path.basename(path)}, line {frame.tb_lineno})"
        frame = frame.tb_next
    return place
