"""Keeping the jobs' scores current, beside the alerter's evaluations, and answering hints."""

import asyncio
import logging
import math
import time
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from forewarn_alerting.models.job_risk.estimate import Estimate
from forewarn_alerting.models.job_risk.outlook import Outlooks, Risks, UserOutlook
from forewarn_alerting.models.job_risk.track_record import TrackRecord, track_records
from forewarn_alerting.models.kinds import JobKind
from forewarn_alerting.rules.job_model import job_scores, risk_threshold
from forewarn_alerting.rules.rule import Group
from forewarn_alerting.series.source import QueryError
from forewarn_alerting.store.database import StoreError
from forewarn_alerting.store.jobs import GivenRisk
from forewarn_alerting.store.store import FILE_NAME, Store, read_store
from forewarn_common.config.settings import Config
from forewarn_common.durations import format_duration
from forewarn_common.privacy import load_pseudonymizer
from forewarn_common.problems import BadValueError
from forewarn_common.service import wait_at_most
from forewarn_common.slurm.jobs import Job

if TYPE_CHECKING:
    from forewarn_alerting.models.job_risk.model_folder import ModelFolder

log = logging.getLogger(__name__)

CPU_SHARE = 0.015
"""Of one core. On a large cluster, rounds are spaced out to keep to it, but no further than LONGEST_REST."""
LONGEST_REST = 600
CHEAP_ROUND = 0.1
MOST_HINTS_WAITING = 4
FIRST_WAIT = 5.0
"""Seconds for which the rules wait for the first scores, once. Every other rule waits with them."""
STALLED_AFTER = 900.0


class Scorer:
    """onnxruntime is imported only once there is a job to score."""

    def __init__(self, config: Config) -> None:
        self.records: list[TrackRecord] = []
        self.trained_until: dict[str, float] = {}
        self._config, self._data_dir = config, config.alerter.data_dir
        self.is_wanted, self._threshold = False, 1.0
        self._outlooks: Outlooks = {}
        self._error = self.store_error = ""
        self._has_waited, self._round_began = False, math.inf
        self._has_run, self._reconfigured = asyncio.Event(), asyncio.Event()
        self._hints, self._hints_waiting = asyncio.Lock(), 0

    def configure(self, config: Config, groups: Sequence[Group]) -> None:
        """Jobs are scored only if a rule reads the scores."""
        self._config, self.is_wanted, self._threshold = config, bool(job_scores(groups)), risk_threshold(groups)
        for condition in job_scores(groups):
            condition.outlooks = self.outlooks
        self._reconfigured.set()

    async def outlooks(self, kind: JobKind) -> list[UserOutlook]:
        """Without scores the rule fails, so that its alerts are held."""
        if not self._has_waited:
            await wait_at_most(FIRST_WAIT, self._has_run)
            self._has_waited = True
        if trouble := self._trouble():
            raise QueryError(f"cannot score jobs: {trouble}")
        return self._outlooks.get(kind, [])

    def risks(self) -> Risks:
        if not self.is_wanted:
            return Risks({}, "no rule in force reads the job models")
        return Risks({}, trouble) if (trouble := self._trouble()) else Risks(self._outlooks, "")

    def _trouble(self) -> str:
        if time.monotonic() - self._round_began > STALLED_AFTER:
            return f"a round of scoring has taken over {format_duration(STALLED_AFTER)}"
        return self._error if self._has_run.is_set() else "the first scores are still being worked out"

    async def run(self, store: Store) -> None:
        while True:
            self._reconfigured.clear()
            cost = 0.0
            if self.is_wanted:
                cost = await self.score(store, time.time())
            rest = min(cost / CPU_SHARE, LONGEST_REST) if cost > CHEAP_ROUND else 0
            await wait_at_most(max(self._config.alerter.interval, rest), self._reconfigured)

    async def score(self, store: Store, now: float) -> float:
        """Run one round. Give the CPU seconds that it took."""
        cost, self._round_began = 0.0, time.monotonic()
        try:
            given, cost = await asyncio.to_thread(self._round, store, now)
            self._error = ""
            self._save(store, given)
        except Exception as error:  # A model can fail in any way, and must cost only its own rules.
            log.debug("Scoring failed", exc_info=True)
            self._error = " ".join(str(error).split()) or type(error).__name__
        self._round_began = math.inf
        self._has_run.set()
        return cost

    def _save(self, store: Store, given: list[GivenRisk]) -> None:
        """The scores serve all the same, and the next round gives these risks again."""
        try:
            store.risks.save(given)
        except StoreError as error:
            if not self.store_error:
                log.warning("Cannot store the jobs' risks: %s", error)
            self.store_error = str(error)
        else:
            self.store_error = ""

    async def estimate(self, cluster: str, job: Job) -> Estimate:
        """Raises BadValueError if there is no answer."""
        if self._hints_waiting > MOST_HINTS_WAITING:
            raise BadValueError("too many hints are being asked for", "ask again later")
        self._hints_waiting += 1
        try:
            async with self._hints:
                return await asyncio.to_thread(self._estimate, cluster, job)
        except Exception as error:
            log.debug("A hint failed", exc_info=True)
            raise BadValueError(f"cannot score the job: {error}", "see the alerter's log") from None
        finally:
            self._hints_waiting -= 1

    @cached_property
    def _folder(self) -> "ModelFolder":
        from forewarn_alerting.models.job_risk.model_folder import ModelFolder

        return ModelFolder(self._data_dir)

    def _round(self, store: Store, now: float) -> tuple[list[GivenRisk], float]:
        with store.snapshot() as snapshot:
            if not snapshot.jobs.clusters():
                self._outlooks = {}
                return [], 0
            from forewarn_alerting.models.job_risk.cycle import score_round

            models, settings = self._folder.current(), self._config.alerter.job_risk
            series, started = self._folder.series.current(), time.thread_time()
            result = score_round(snapshot, models, settings, now, series, self._threshold)
            self.records = track_records(snapshot, settings.failure_states, self._threshold)
        self._outlooks = result.outlooks
        self.trained_until = {model.card.kind: model.card.trained_until for model in (*models, series) if model}
        return result.given, time.thread_time() - started

    def _estimate(self, cluster: str, job: Job) -> Estimate:
        from forewarn_alerting.models.job_risk.hinting import estimate_for

        if pseudonymize := load_pseudonymizer(self._config):
            job = job._replace(user=pseudonymize(job.user))
        with read_store(self._data_dir / FILE_NAME) as store:
            settings = self._config.alerter.job_risk
            return estimate_for(store, self._folder.current(), settings, cluster, job, time.time())
