"""Retraining the live models when they are due, in a child process. The alerter itself never loads scikit-learn."""

import asyncio
import logging
import pickle
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from forewarn_alerting.models.interface import LiveModel, ModelContext
from forewarn_common.config.settings import AlerterConfig
from forewarn_common.problems import describe_error

log = logging.getLogger(__name__)

TIMEOUT = 4 * 3600
REPLACE_BAD_MODEL_AFTER = 1800
"""Seconds since the last training. A bad file is replaced sooner than the usual interval, but only once."""


class Schedule:
    """When one model was last trained, and how that went."""

    def __init__(self, name: str, live: LiveModel[Any]) -> None:
        self.name, self.live = name, live
        self.error = ""
        self._data_dir = live.context.config.alerter.data_dir  # A reload does not move it.
        self._stamp = live.file.path.with_suffix(".last-training")
        self._tried_at = 0.0
        self._has_tried_to_replace = False

    @property
    def _has_bad_model(self) -> bool:
        return self.live.file.is_usable is False

    def is_due(self) -> bool:
        with suppress(OSError):
            self._tried_at = max(self._tried_at, self._stamp.stat().st_mtime)
        interval = self.live.retrain_interval() or 0
        self._has_tried_to_replace &= self._has_bad_model
        if self._has_bad_model and not self._has_tried_to_replace:
            interval = min(interval, REPLACE_BAD_MODEL_AFTER)
        return 0 < interval <= abs(time.time() - self._tried_at) and self.live.can_retrain()

    async def train(self) -> None:
        self._tried_at = time.time()
        self._has_tried_to_replace = self._has_bad_model
        self.error = await self._attempt(self.live.context.config.alerter)
        if self.error and (settings := self.live.fallback_settings()):
            log.warning("Training the %s model again, in a simpler way", self.name)
            await self._attempt(settings)

    async def _attempt(self, settings: AlerterConfig) -> str:
        """Return what went wrong, if anything."""
        try:
            self._remove_partial_files()
            error = await self._run_child(settings.model_copy(update={"data_dir": self._data_dir}))
        except OSError as failure:
            error = describe_error(failure)
        if error:
            log.warning("Training the %s model failed, so the current one stays: %s", self.name, error)
        return error

    def _remove_partial_files(self) -> None:
        """Delete what a training left when it was killed as it wrote."""
        self._stamp.parent.mkdir(exist_ok=True)
        for partial in self._stamp.parent.glob("*.partial"):
            with suppress(OSError):
                if time.time() - partial.stat().st_mtime > TIMEOUT:
                    partial.unlink()

    async def _run_child(self, settings: AlerterConfig) -> str:
        child = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", f"{__package__}.train", self.name),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            start_new_session=True,
        )
        assert child.stdin and child.stdout and child.stderr  # noqa: PT018
        child.stdin.write(pickle.dumps(settings))  # They may hold secrets, which other users could read in arguments.
        try:
            async with asyncio.timeout(TIMEOUT):
                stdout, stderr, status = await asyncio.gather(child.stdout.read(), child.stderr.read(), child.wait())
        except TimeoutError:
            return f"it took over {TIMEOUT // 3600} hours"
        finally:
            with suppress(ProcessLookupError):
                child.kill()
            await child.wait()
        self._stamp.touch()
        for line in stdout.decode(errors="replace").splitlines():
            log.info("Training: %s", line)
        last_line = stderr.decode(errors="replace").strip().rpartition("\n")[2]
        return (last_line or f"it ended with status {status}") if status else ""


async def keep_retraining(schedules: Iterable[Schedule], context: ModelContext) -> None:
    """Train one model at a time. The second alerter of a pair fetches the first's models instead."""
    while True:
        for schedule in schedules:
            try:
                if not context.config.alerter.models_from and schedule.is_due():
                    await schedule.train()
            except Exception:  # Alerts must go on. If it is the store that fails, its other users report that.
                log.debug("Cannot tell whether to train the %s model", schedule.name, exc_info=True)
        await asyncio.sleep(context.config.alerter.interval)
