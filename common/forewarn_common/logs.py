"""Logging to standard error, one line per record."""

import logging
import os
import warnings

from forewarn_common.text import printable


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


class _OneLineFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        return printable(super().formatMessage(record))


def set_up_logging() -> None:
    handler = logging.StreamHandler()
    layout = "%(message)s" if _goes_to_journal() else "%(asctime)s %(message)s"
    handler.setFormatter(_OneLineFormatter(layout, "%Y-%m-%d %H:%M:%S"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    for library in ("asyncssh", "matplotlib"):
        logging.getLogger(library).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", module="asyncssh")  # Of its own use of cryptography; no user can act on them.
    # aiohttp logs a traceback for each malformed request, which any port scanner can send.
    logging.getLogger("aiohttp.server").addFilter(lambda record: not _is_bad_request(record))


def _goes_to_journal() -> bool:
    """Check whether standard error is systemd's journal, which adds the time itself. See systemd.exec(5)."""
    try:
        stream = os.fstat(2)
    except OSError:
        return False
    return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"


def _is_bad_request(record: logging.LogRecord) -> bool:
    return isinstance(record.exc_info, tuple) and type(record.exc_info[1]).__module__ == "aiohttp.http_exceptions"
