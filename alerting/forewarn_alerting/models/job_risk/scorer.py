"""Keeping the jobs' scores current, beside the alerter's evaluations, and answering hints."""

import asyncio
import logging
import math
import sqlite3
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from forewarn_alerting.models.job_risk.estimate import Estimate
from forewarn_alerting.models.job_risk.outlook import Outlooks, Risks, UserOutlook
from forewarn_alerting.models.job_risk.track_record import TrackRecord, track_records
from forewarn_alerting.models.kinds import JobKind
from forewarn_alerting.rules.job_model import job_scores, risk_threshold
from forewarn_alerting.rules.rule import Group
from forewarn_alerting.series.source import QueryError
from forewarn_alerting.store.database import FILE_NAME
from forewarn_alerting.store.job_risks import GivenRisk, save_risks
from forewarn_alerting.store.job_slices import clusters
from forewarn_alerting.store.snapshot import read_snapshot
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

    def lack_history(self) -> None:
        """Have the rules fail until the next round, so that their alerts are held."""
        self._error = "the history has yet to be copied from a damaged store"
        self._has_run.set()

    async def run(self, database: sqlite3.Connection, lacks_history: Callable[[], object]) -> None:
        while True:
            self._reconfigured.clear()
            cost = 0.0
            if lacks_history():
                self.lack_history()
            elif self.is_wanted:
                cost = await self.score(database, time.time())
            rest = min(cost / CPU_SHARE, LONGEST_REST) if cost > CHEAP_ROUND else 0
            await wait_at_most(max(self._config.alerter.interval, rest), self._reconfigured)

    async def score(self, database: sqlite3.Connection, now: float) -> float:
        """Run one round. Give the CPU seconds that it took."""
        cost, self._round_began = 0.0, time.monotonic()
        try:
            given, cost = await asyncio.to_thread(self._round, now)
            self._error = ""
            self._save(database, given)
        except Exception as error:  # A model can fail in any way, and must cost only its own rules.
            log.debug("Scoring failed", exc_info=True)
            self._error = " ".join(str(error).split()) or type(error).__name__
        self._round_began = math.inf
        self._has_run.set()
        return cost

    def _save(self, database: sqlite3.Connection, given: list[GivenRisk]) -> None:
        """The scores serve all the same, and the next round gives these risks again."""
        try:
            save_risks(database, given)
        except sqlite3.Error as error:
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

    def _round(self, now: float) -> tuple[list[GivenRisk], float]:
        with read_snapshot(self._data_dir / FILE_NAME) as database:
            if not list(clusters(database)):
                self._outlooks = {}
                return [], 0
            from forewarn_alerting.models.job_risk.cycle import score_round

            models, settings = self._folder.current(), self._config.alerter.job_risk
            series, started = self._folder.series.current(), time.thread_time()
            result = score_round(database, models, settings, now, series, self._threshold)
            self.records = track_records(database, settings.failure_states, self._threshold)
        self._outlooks = result.outlooks
        self.trained_until = {model.card.kind: model.card.trained_until for model in (*models, series) if model}
        return result.given, time.thread_time() - started

    def _estimate(self, cluster: str, job: Job) -> Estimate:
        from forewarn_alerting.models.job_risk.hinting import estimate_for

        if pseudonymize := load_pseudonymizer(self._config):
            job = job._replace(user=pseudonymize(job.user))
        with read_snapshot(self._data_dir / FILE_NAME) as database:
            settings = self._config.alerter.job_risk
            return estimate_for(database, self._folder.current(), settings, cluster, job, time.time())
