"""Having a child process train on a schedule. The alerter itself never loads scikit-learn."""

import asyncio
import logging
import sys
import time
from contextlib import suppress
from pathlib import Path

from forewarn_alerting.models import health
from forewarn_alerting.models.kinds import MODELS_FOLDER
from forewarn_common.problems import describe_error

log = logging.getLogger(__name__)

TIMEOUT = 4 * 3600
REPLACE_BAD_MODEL_AFTER = 1800
"""Since the last training. This is within the hour for which the model's alerts are held."""


class Schedule:
    def __init__(self, data_dir: Path, name: str, module: str) -> None:
        """`module` is in `training`, and its main calls `training.child.run_as_child`."""
        self.name, self.error = name, ""
        self._data_dir, self._module = data_dir, f"forewarn_alerting.models.{module}"
        self._stamp = data_dir / MODELS_FOLDER / f"{name}.last-training"
        self._tried_at, self._has_tried_to_mend = 0.0, False

    @property
    def _has_bad_model(self) -> bool:
        return not health.usable.get(self.name, True)

    def is_due(self, interval: float) -> bool:
        """An interval of 0 means never."""
        with suppress(OSError):
            self._tried_at = max(self._tried_at, self._stamp.stat().st_mtime)
        self._has_tried_to_mend &= self._has_bad_model
        if self._has_bad_model and not self._has_tried_to_mend:
            interval = min(interval, REPLACE_BAD_MODEL_AFTER)
        return 0 < interval <= abs(time.time() - self._tried_at)

    async def train(self, settings: str) -> None:
        """The child is given the data folder and `settings`."""
        self._tried_at, self._has_tried_to_mend = time.time(), self._has_bad_model
        try:
            self.error = await self._run_child(settings)
        except OSError as error:
            self.error = describe_error(error)
        if self.error:
            log.warning("Training failed, and the models in force stay: %s", self.error)

    async def _run_child(self, settings: str) -> str:
        """Give what went wrong, if anything."""
        self._stamp.parent.mkdir(exist_ok=True)
        for partial in self._stamp.parent.glob("*.partial"):  # Left by a training that was killed as it wrote.
            with suppress(OSError):
                if time.time() - partial.stat().st_mtime > TIMEOUT:
                    partial.unlink()
        child = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", self._module, self._data_dir, settings),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            start_new_session=True,
        )
        assert child.stdout and child.stderr  # noqa: PT018
        try:
            async with asyncio.timeout(TIMEOUT):
                said, complaints, status = await asyncio.gather(child.stdout.read(), child.stderr.read(), child.wait())
        except TimeoutError:
            return f"it took over {TIMEOUT // 3600} hours"
        finally:
            with suppress(ProcessLookupError):
                child.kill()
            await child.wait()
        self._stamp.touch()
        for line in said.decode(errors="replace").splitlines():
            log.info("Training: %s", line)
        last_words = complaints.decode(errors="replace").strip().rpartition("\n")[2]
        return (last_words or f"it ended with status {status}") if status else ""
