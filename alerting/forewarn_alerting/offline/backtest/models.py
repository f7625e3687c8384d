"""The built-in models in a backtest: scoring the past with each, or saying why that cannot be done."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from forewarn_alerting.inference import read_model
from forewarn_alerting.models.files import shipped_path
from forewarn_alerting.models.interface import ModelContext, ModelKind
from forewarn_alerting.models.registry import KINDS, kind_for_rule
from forewarn_alerting.rules.model import Model, Score, Scorer
from forewarn_alerting.series.source import Source
from forewarn_alerting.store.store import FILE_NAME, Store
from forewarn_common.config.settings import Config
from forewarn_common.problems import InputError, Problem


class ReplayedModels:
    """Rules are loaded first, so that their mistakes are reported before any series is read. Then call `start`."""

    def __init__(self) -> None:
        self._scorers: dict[str, tuple[Scorer, Source]] = {}
        self._have_scored: set[str] = set()

    def resolve(self, config: Config, name: str) -> Model:
        return kind_for_rule(name).for_rules(partial(self._scores, name), config)

    def start(self, names: Iterable[str], config: Config, source: Source, start: float, end: float) -> dict[str, str]:
        """Load the models. Return, by name, why those that cannot be replayed cannot."""
        reasons = {}
        for name in names:
            try:
                self._scorers[name] = _scorer(KINDS[name], config, start, end), source
            except InputError as error:
                problem = error.problems[0]
                reasons[name] = f"{problem.file}: {problem.cause}; {problem.fix}"
        return reasons

    def unscored(self, *, has_every_series: bool) -> dict[str, str]:
        """Return a reason for each model that found nothing to score. That it raised no alert proves nothing."""
        idle = [KINDS[name] for name in self._scorers if name not in self._have_scored]
        return {
            kind.name: f"there was nothing to score: it needs {kind.needs}"
            for kind in idle
            if not (has_every_series and kind.may_score_nothing)
        }

    async def _scores(self, name: str, _: Source, now: float) -> list[Score]:
        """Models read a source of their own. The rules' hides the past, since forecasts are shown it step by step."""
        scorer, source = self._scorers[name]
        scores = await scorer(source, now)
        if scores:
            self._have_scored.add(name)
        return scores


def not_replayable() -> dict[str, str]:
    """Return, by name, why some models can never be replayed."""
    return {name: kind.no_replay for name, kind in KINDS.items() if kind.no_replay}


def _scorer(kind: ModelKind, config: Config, start: float, end: float) -> Scorer:
    """Raises InputError."""
    file = kind.file_in(config.alerter.data_dir)
    if not shipped_path(kind.name).exists():
        _require_site_model(kind, file.path)
    if kind.replay:
        return kind.replay(file.current(), config, start, end)
    assert kind.live
    return kind.live(file, ModelContext(config, Store(config.alerter.data_dir / FILE_NAME))).scores


def _require_site_model(kind: ModelKind, path: Path) -> None:
    try:
        path.stat()
    except OSError as error:
        fix = f"give the alerter's config with --config, or write the model there with `forewarn train {kind.name}`"
        raise InputError(Problem(str(path), None, str(error.strerror).lower(), fix)) from None
    read_model(path, kind.load_model)
