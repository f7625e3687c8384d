"""Giving the rules on built-in models something to score the past with, or a reason why they cannot be replayed."""

from collections.abc import Callable

from forewarn_alerting.jobs.sampling.summaries import Summaries
from forewarn_alerting.models.application.past import PastApplications
from forewarn_alerting.models.application.watch import load as load_applications
from forewarn_alerting.models.kinds import WatchedKind, site_model_path
from forewarn_alerting.models.mining.watch import MiningWatch
from forewarn_alerting.models.node_anomaly.live import load as load_anomalies
from forewarn_alerting.models.node_anomaly.past import PastAnomalies
from forewarn_alerting.models.trained import ModelT, read_model
from forewarn_alerting.rules.watched import Judge, Verdict, WatchedScore
from forewarn_alerting.series.source import Source
from forewarn_alerting.store.store import FILE_NAME, Store, read_store
from forewarn_common.config.settings import Config
from forewarn_common.problems import InputError, Problem

_NEEDS: dict[WatchedKind, str] = {
    "application": "series such as `hpc_job_memory_bytes`, of a stored job that is named like a learnt application",
    "mining": "`hpc_job_mining_evidence` or `hpc_stray_process_mining_evidence`",
    "node-anomaly": "`hpc_node_memory_bytes` and the other series of a node that is in service",
}


class PastJudge:
    """Reads its own source: the replay's keeps the past from forecasts, which are shown it step by step."""

    def __init__(self, judge: Judge, source: Source) -> None:
        self._judge, self._source = judge, source
        self.expressions, self.history = judge.expressions, judge.history
        self.has_scored = False

    async def verdicts(self, source: Source, now: float) -> list[Verdict]:
        verdicts = await self._judge.verdicts(self._source, now)
        self.has_scored |= bool(verdicts)
        return verdicts


class PastModels:
    def __init__(self, config: Config, source: Source, start: float, end: float) -> None:
        self._config, self._source, self._span = config, source, (start, end)
        self._judges: dict[WatchedKind, PastJudge] = {}

    def attach(self, conditions: list[WatchedScore]) -> dict[WatchedKind, str]:
        """Give the reason for each model that cannot be had."""
        missing = {}
        for kind in dict.fromkeys(condition.kind for condition in conditions):
            try:
                self._judges[kind] = PastJudge(self._judge(kind), self._source)
            except InputError as error:
                problem = error.problems[0]
                missing[kind] = f"{problem.file}: {problem.cause}; {problem.fix}"
        for condition in conditions:
            if condition.kind in self._judges:
                condition.attach(self._judges[condition.kind])
        return missing

    def unscored(self) -> dict[WatchedKind, str]:
        """That a model with nothing to score raised no alert says nothing of its rules."""
        idle = (kind for kind, judge in self._judges.items() if not judge.has_scored)
        return {kind: f"there was nothing to score: it needs {_NEEDS[kind]}" for kind in idle}

    def _judge(self, kind: WatchedKind) -> Judge:
        config = self._config
        if kind == "mining":
            unopened = Store(config.alerter.data_dir / FILE_NAME)
            return MiningWatch(config, unopened, Summaries())
        if kind == "node-anomaly":
            return PastAnomalies(config, self._site_model(kind, load_anomalies))
        model = self._site_model(kind, load_applications)
        with read_store(config.alerter.data_dir / FILE_NAME, "it has the jobs' names") as store:
            return PastApplications(config, model, store.jobs.ran_between(*self._span))

    def _site_model(self, kind: WatchedKind, load: Callable[[bytes], ModelT]) -> ModelT:
        path = site_model_path(self._config.alerter.data_dir, kind)
        try:
            path.stat()
        except OSError as error:
            fix = f"give the alerter's config with --config, or write the model there with `forewarn train {kind}`"
            raise InputError(Problem(str(path), None, str(error.strerror).lower(), fix)) from None
        return read_model(path, load)
