"""Wording errors from the system and the network."""

import errno
import os


def describe_error(error: BaseException) -> str:
    """Say what went wrong without Python's wrapping."""
    if isinstance(error, TimeoutError):
        return "no answer in time"
    if (
        isinstance(error, OSError)
        and error.errno
        and error.errno in errno.errorcode
        and "SSL" not in type(error).__name__
    ):
        return os.strerror(error.errno).lower()
    return str(error) or type(error).__name__
