"""Logging for work that is retried for as long as the process runs."""

import logging


def log_error_change(log: logging.Logger, before: str, error: str, *, failed: str, recovered: str) -> None:
    """Log an error once when it appears or changes, and once when it is over. An empty string means no error.

    The line is `failed`, a colon and the error, or else `recovered`.
    """
    if error == before:
        return
    if error:
        log.warning("%s: %s", failed, error)
    else:
        log.warning("%s", recovered)
