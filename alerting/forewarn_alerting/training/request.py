"""What `forewarn train` was asked for, and what it gives back."""

from dataclasses import dataclass
from pathlib import Path

from forewarn_alerting.store.store import store_path
from forewarn_common.config.settings import Config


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
