"""Running a test in a time zone whose clocks change."""

import time
from contextlib import contextmanager

import pytest

from forewarn_alerting.jobs.importing.attempts import clocks_back_at, epoch_seconds


def _take_up_zone():
    time.tzset()
    epoch_seconds.cache_clear()
    clocks_back_at.cache_clear()


@contextmanager
def paris_time():
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
            _take_up_zone()
            yield
    finally:
        _take_up_zone()
