"""What `forewarn train` was asked for, and what it gives back."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from forewarn_alerting.store.store import store_path
from forewarn_common.config.settings import Config
from forewarn_common.problems import InputError, Problem


@dataclass(frozen=True)
class TrainRequest:
    kind: str
    config: Config
    db: Path | None = None
    series: Path | None = None
    since: float | None = None
    """How far back to go in the config's source."""
    plot: Path | None = None
    deep: bool = False

    @property
    def store(self) -> Path:
        return store_path(self.db, self.config)


@dataclass(frozen=True)
class Trained:
    raw: bytes
    """The ONNX file."""
    report: list[str]
    """Lines for standard output."""


def require_torch(subject: str) -> None:
    if find_spec("torch") is None:
        fix = "install the extra `deep`, as with `pip install '.[deep]'` in forewarn's folder"
        raise InputError(Problem(subject, None, "training it needs torch", fix))
