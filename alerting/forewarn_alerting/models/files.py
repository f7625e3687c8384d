"""Where models' files are, and which one is used."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Generic

from forewarn_alerting.inference import ModelT, read_model
from forewarn_alerting.series.source import QueryError
from forewarn_common.files import replacing
from forewarn_common.problems import InputError

log = logging.getLogger(__name__)

MODELS_FOLDER = "models"


def site_model_path(data_dir: Path, kind: str) -> Path:
    return data_dir / MODELS_FOLDER / f"{kind}.onnx"


def shipped_path(kind: str) -> Path:
    return Path(__file__).parent / "shipped" / f"{kind}.onnx"


class ModelFile(Generic[ModelT]):
    """The current model of one kind: the site's own if it works, and otherwise the shipped one, if there is one."""

    def __init__(self, data_dir: Path, kind: str, load: Callable[[bytes], ModelT]) -> None:
        self.path = site_model_path(data_dir, kind)
        self.is_usable: bool | None = None
        """False if the site's file is there but cannot be used. None until it has been looked for."""
        self._kind, self._load, self._shipped = kind, load, shipped_path(kind)
        self._stamp: object = None
        self._model: ModelT | None = None
        self._own: ModelT | None = None
        self._lock = threading.Lock()

    def current(self) -> ModelT | None:
        """Return the model, loading it again if the file has changed."""
        with self._lock:
            stamp = self.path.exists() and (self.path.stat().st_mtime_ns, self.path.stat().st_size)
            if stamp != self._stamp:
                self._model, self._stamp = self._read(), stamp
            return self._model

    def check(self) -> None:
        """Raise QueryError if a bad file is why there is no model. Its alerts are then held, and do not resolve."""
        if self._model is None and self._stamp:
            raise QueryError(f"the {self._kind} model's file cannot be used")

    def save_state(self, state: bytes) -> None:
        """Keep what spares a restart some work. It can safely be lost."""
        with suppress(OSError):
            self.path.parent.mkdir(exist_ok=True)
            with replacing(self.path.with_suffix(".state")) as partial:
                partial.chmod(0o600)  # It may name users.
                partial.write_bytes(state)

    def saved_state(self) -> bytes:
        with suppress(OSError):
            return self.path.with_suffix(".state").read_bytes()
        return b""

    def _read(self) -> ModelT | None:
        try:
            self._own = read_model(self.path, self._load) if self.path.exists() else None
            self.is_usable = True
        except InputError as error:
            # The last good one stays. Another model would score otherwise, and could end alerts that still hold.
            self.is_usable = False
            which = "the last good" if self._own else "the shipped" if self._shipped.exists() else "no"
            log.warning("Using %s %s model: %s", which, self._kind, " ".join(str(error).split()))
        return self._own or (read_model(self._shipped, self._load) if self._shipped.exists() else None)
