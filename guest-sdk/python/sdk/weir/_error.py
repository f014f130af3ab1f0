"""Failures, and the words in which the host is told of them."""

import os

_SDK = os.path.dirname(os.path.dirname(__file__))


class Error(Exception):
    """Fails one event, or a bind, with just this message."""


def checked_text(text: object, what: str) -> str:
    """Anything but well-formed text would trap on its way to the host, and take the batch with it."""
    if not isinstance(text, str):
        raise Error(f"{what} must be a str, not {type(text).__name__}")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise Error(f"{what} holds a lone surrogate, which UTF-8 cannot carry") from None
    return text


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
