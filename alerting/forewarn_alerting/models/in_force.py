"""Which model of a kind is in force: the site's own if it works, and otherwise the shipped one, if there is one."""

import logging
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Generic

from forewarn_alerting.models import health
from forewarn_alerting.models.kinds import shipped_path, site_model_path
from forewarn_alerting.models.trained import ModelT, read_model
from forewarn_alerting.series.source import QueryError
from forewarn_common.problems import InputError

log = logging.getLogger(__name__)


class InForce(Generic[ModelT]):
    def __init__(self, data_dir: Path, kind: str, load: Callable[[bytes], ModelT]) -> None:
        self._kind, self._load = kind, load
        self._path, self._shipped = site_model_path(data_dir, kind), shipped_path(kind)
        self._stamp: object = None
        self._model: ModelT | None = None
        self._own: ModelT | None = None
        self._lock = threading.Lock()

    def current(self) -> ModelT | None:
        """A file that has changed is loaded again."""
        with self._lock:
            stamp = self._path.exists() and (self._path.stat().st_mtime_ns, self._path.stat().st_size)
            if stamp != self._stamp:
                self._model, self._stamp = self._read(), stamp
            return self._model

    def check(self) -> None:
        """Raise QueryError if a bad file is why there is no model. Its alerts are then held, and do not resolve."""
        if self._model is None and self._stamp:
            raise QueryError(f"the {self._kind} model's file cannot be used")

    def _read(self) -> ModelT | None:
        own, is_usable = None, True
        try:
            if self._path.exists():
                own = read_model(self._path, self._load)
        except InputError as error:
            # Another model would score otherwise, and could end alerts that still hold.
            own, is_usable = self._own, False
            which = "the last good" if own else "the shipped" if self._shipped.exists() else "no"
            log.warning("Using %s %s model: %s", which, self._kind, " ".join(str(error).split()))
        self._own, health.usable[self._kind] = own, is_usable
        return own or (read_model(self._shipped, self._load) if self._shipped.exists() else None)
