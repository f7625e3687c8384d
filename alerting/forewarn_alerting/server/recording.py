"""Saving readings of the source in the background, where a failure is only logged."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator

from forewarn_alerting.series.source import QueryError
from forewarn_alerting.store.database import StoreError
from forewarn_common.logs import log_error_change


async def keep_recording(
    log: logging.Logger, what: str, pauses: Iterator[float], record: Callable[[], Awaitable[None]]
) -> None:
    """Record after each pause. `what` begins the log's lines."""
    error = ""
    for pause in pauses:
        await asyncio.sleep(pause)
        before, error = error, ""
        try:
            await record()
        except (QueryError, StoreError) as failure:
            error = str(failure)
        except Exception as failure:  # Alerts must go on, whatever the series hold.
            error = f"{type(failure).__name__}: {failure}"
        failed, recovered = f"{what} is not being recorded", f"{what} is recorded again"
        log_error_change(log, before, error, failed=failed, recovered=recovered)
