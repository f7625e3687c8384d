"""The job models in a running alerter: rounds of scoring in the background, and answering hints."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Iterator
from typing import cast, get_args

from prometheus_client.core import GaugeMetricFamily

from forewarn_alerting.models.files import ModelFile
from forewarn_alerting.models.interface import LiveModel, ModelContext
from forewarn_alerting.models.job_risk import last_round, scoring
from forewarn_alerting.models.job_risk.estimate import Hint, Sizing
from forewarn_alerting.models.job_risk.last_round import LastRound
from forewarn_alerting.models.job_risk.model import DEFAULT_THRESHOLD, JobKind, JobModel, JobModels
from forewarn_alerting.models.job_risk.scoring import Outlooks, Risks, TrackRecord
from forewarn_alerting.models.job_series.model import KIND as JOB_SERIES
from forewarn_alerting.rules.model import Score
from forewarn_alerting.series.gauges import Gauge
from forewarn_alerting.series.source import QueryError, Source
from forewarn_alerting.store.database import StoreError
from forewarn_alerting.store.jobs import GivenRisk
from forewarn_alerting.store.store import Store, read_store
from forewarn_alerting.turns import Turns
from forewarn_common.config.settings import AlerterConfig, JobRiskConfig
from forewarn_common.durations import format_duration
from forewarn_common.privacy import load_pseudonymizer
from forewarn_common.problems import BadValueError
from forewarn_common.service import wait_at_most
from forewarn_common.slurm.jobs import Job

log = logging.getLogger(__name__)

CPU_SHARE = 0.015
"""Of one core. On a large cluster, rounds are spaced out to keep to it, but no further than MAX_REST."""
MAX_REST = 900
CHEAP_ROUND = 0.1
SAVED_AT_ONCE = 2000
MAX_HINTS_WAITING = 4
FIRST_WAIT = 5.0
"""Seconds for which the rules wait for the first scores, once. Every other rule waits with them."""
STALLED_AFTER = 900.0
MIN_JOBS_TO_TRAIN = 500

SizeRequest = Callable[[Store, str, Job, str], Sizing]
"""Judges a request, given its cluster and its option for memory. That is insights' work, which the CLI hands in."""

JUDGED_JOBS = Gauge(
    "forewarn_job_risk_judged_jobs", "Jobs among the last 10,000 to end that were scored at submit or start.", ("at",)
)
PRECISION = Gauge(
    "forewarn_job_risk_precision_ratio",
    "Share of the recent jobs with a risk over the alert threshold that then failed.",
    ("at",),
)
RECALL = Gauge(
    "forewarn_job_risk_recall_ratio", "Share of the recently failed jobs whose risk was over the threshold.", ("at",)
)
TRAINED_UNTIL = Gauge(
    "forewarn_model_trained_until_timestamp_seconds",
    "The end of the history that the current model was trained on. 0 for a shipped model.",
    ("model",),
)
GAUGES = (JUDGED_JOBS, PRECISION, RECALL, TRAINED_UNTIL)


class LiveJobFailure(LiveModel[JobModel]):
    """Runs all the job models in rounds, in a thread. Jobs are scored only if a rule reads the scores."""

    def __init__(self, file: ModelFile[JobModel], context: ModelContext) -> None:
        super().__init__(file, context)
        self._records: list[TrackRecord] = []
        self._trained_until: dict[str, float] = {}
        self._outlooks: Outlooks = {}
        self._error = ""
        self._has_waited, self._round_began = False, math.inf
        self._has_run, self._reloaded = asyncio.Event(), asyncio.Event()
        self._hints, self._hints_waiting = asyncio.Lock(), 0

    @property
    def _is_wanted(self) -> bool:
        return any(kind in self.context.thresholds for kind in get_args(JobKind))

    @property
    def _settings(self) -> JobRiskConfig:
        return self.context.config.alerter.job_risk

    def on_reload(self) -> None:
        self._reloaded.set()

    async def scores(self, source: Source, now: float) -> list[Score]:
        return await self.scores_of("job-failure")

    async def scores_of(self, kind: JobKind) -> list[Score]:
        """Return the last round's scores. Without any the rule fails, so that its alerts are held."""
        if not self._has_waited:
            await wait_at_most(FIRST_WAIT, self._has_run)
            self._has_waited = True
        if reason := self._unknown_because():
            raise QueryError(f"cannot score jobs: {reason}")
        return [outlook.score() for outlook in self._outlooks.get(kind, [])]

    def risks(self) -> Risks:
        if not self._is_wanted:
            return Risks({}, "no loaded rule uses the job models")
        reason = self._unknown_because()
        return Risks({} if reason else self._outlooks, reason)

    def _unknown_because(self) -> str:
        if time.monotonic() - self._round_began > STALLED_AFTER:
            return f"a round of scoring has taken over {format_duration(STALLED_AFTER)}"
        return self._error if self._has_run.is_set() else "the first scores are still being worked out"

    async def run(self) -> None:
        self._reloaded.clear()
        if rest := await asyncio.to_thread(self._resume, time.time()):
            self._has_run.set()
            await wait_at_most(rest, self._reloaded)
        while True:
            self._reloaded.clear()
            await self.context.wait_for_blame()
            cost = await self.run_round(time.time()) if self._is_wanted else 0.0
            rest, interval = min(cost / CPU_SHARE, MAX_REST) if cost > CHEAP_ROUND else 0, self._interval
            if rest > 2 * interval:
                last = LastRound(
                    time.time(), rest, self._depends_on, self._outlooks, self._records, self._trained_until
                )
                await asyncio.to_thread(self._keep, last)
            await wait_at_most(max(interval, rest), self._reloaded)

    def _keep(self, last: LastRound) -> None:
        self.file.save_state(last_round.encoded(last))

    def _resume(self, now: float) -> float:
        """Take up the last round from before a restart, and return how long to wait for the next."""
        if not self._is_wanted or not (last := last_round.restore(self.file.saved_state(), self._depends_on, now)):
            return 0
        self._outlooks, self._records, self._trained_until = last.outlooks, last.records, last.trained_until
        return max(last.time + last.rest - now, self._interval)

    @property
    def _interval(self) -> float:
        return self.context.config.alerter.interval

    @property
    def _depends_on(self) -> str:
        return f"{self._settings.model_dump_json()} {self.context.thresholds.get('job-failure')}"

    async def run_round(self, now: float) -> float:
        """Return the CPU seconds that the round took."""
        cost, self._round_began = 0.0, time.monotonic()
        try:
            given, cost = await asyncio.to_thread(self._round, now)
            self._error = ""
            await self._save(given)
        except Exception as error:  # A model can fail in any way, and must cost only its own rules.
            log.debug("Scoring failed", exc_info=True)
            self._error = " ".join(str(error).split()) or type(error).__name__
        self._round_began = math.inf
        self._has_run.set()
        return cost

    async def _save(self, given: list[GivenRisk]) -> None:
        """If this fails, the scores are still used, and the next round gives these risks again."""
        turns = Turns()
        try:
            for first in range(0, max(len(given), 1), SAVED_AT_ONCE):
                await turns.give_way()
                self.context.store.risks.save(given[first : first + SAVED_AT_ONCE])
        except StoreError as error:
            if not self.store_error:
                log.warning("Cannot store the jobs' risks: %s", error)
            self.store_error = str(error)
        else:
            self.store_error = ""

    async def hint(self, size: SizeRequest | None, cluster: str, job: Job, memory_option: str) -> Hint:
        """Raises BadValueError if there is no answer."""
        if self._hints_waiting > MAX_HINTS_WAITING:
            raise BadValueError("too many hints are being asked for", "ask again later")
        self._hints_waiting += 1
        try:
            async with self._hints:
                return await asyncio.to_thread(self._hint, size, cluster, job, memory_option)
        except Exception as error:
            log.debug("A hint failed", exc_info=True)
            raise BadValueError(f"cannot score the job: {error}", "see the alerter's log") from None
        finally:
            self._hints_waiting -= 1

    def metrics(self) -> Iterator[GaugeMetricFamily]:
        records = self._records
        yield JUDGED_JOBS.values({record.at: record.jobs for record in records})
        yield PRECISION.values({record.at: record.precision for record in records if record.precision is not None})
        yield RECALL.values({record.at: record.recall for record in records if record.recall is not None})
        yield TRAINED_UNTIL.values(self._trained_until)

    def retrain_interval(self) -> float:
        return self._settings.retrain_interval

    def can_retrain(self) -> bool:
        return self._is_wanted and self.context.store.jobs.has_ended_jobs(MIN_JOBS_TO_TRAIN)

    def fallback_settings(self) -> AlerterConfig | None:
        """Leave out the deep models. torch may be missing, crash or run out of memory, and the rest do not need it."""
        if not self._settings.deep:
            return None
        without_deep = self._settings.model_copy(update={"deep": False})
        return self.context.config.alerter.model_copy(update={"job_risk": without_deep})

    def _models(self) -> JobModels:
        return JobModels._make(self.context.files[kind].current() for kind in get_args(JobKind))

    def _round(self, now: float) -> tuple[list[GivenRisk], float]:
        threshold = self.context.thresholds.get("job-failure", DEFAULT_THRESHOLD)
        with self.context.store.snapshot() as snapshot:
            if not snapshot.jobs.clusters():
                self._outlooks = {}
                return [], 0
            models, series = self._models(), self.context.files[JOB_SERIES].current()
            started = time.thread_time()
            planned = self.context.config.alerter.planned_reasons
            result = scoring.score_round(snapshot, models, self._settings, now, series, threshold, planned)
            self._records = scoring.track_records(snapshot, self._settings.failure_states, threshold)
        self._outlooks = result.outlooks
        self._trained_until = {model.card.kind: model.card.trained_until for model in (*models, series) if model}
        return result.given, time.thread_time() - started

    def _hint(self, size: SizeRequest | None, cluster: str, job: Job, memory_option: str) -> Hint:
        if pseudonymize := load_pseudonymizer(self.context.config):
            job = job._replace(user=pseudonymize(job.user))
        with read_store(self.context.store.path) as snapshot:
            estimate = scoring.estimate_for(snapshot, self._models(), self._settings, cluster, job, time.time())
            cluster = scoring.stored_name(snapshot, cluster)
            return Hint(estimate, size(snapshot, cluster, job, memory_option) if size else Sizing())


class LiveRuntime(LiveModel[JobModel]):
    async def scores(self, source: Source, now: float) -> list[Score]:
        return await job_scorer(self.context).scores_of("runtime")


def job_scorer(context: ModelContext) -> LiveJobFailure:
    return cast(LiveJobFailure, context.live["job-failure"])
