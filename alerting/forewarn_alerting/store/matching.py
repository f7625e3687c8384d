"""Keeping an attempt to one row, though its records can differ in the id or the submit time that are its key."""

import sqlite3

from forewarn_common.slurm.jobs import STAND_IN_IDS, Job
from forewarn_common.slurm.repeated_hour import HOUR, is_repeated_hour, likeliest_times, readings

_FIELDS = ", ".join(Job._fields[:-1])
_VALUES = ", ".join((*Job._fields[2:], "certainty"))
_TASK = "jobs INDEXED BY jobs_by_task WHERE cluster = ?1 AND array_job_id = ?2 AND array_tasks = ?3 AND submit = ?4"
_KEY = "jobs WHERE cluster = ? AND job_id = ? AND submit = ?"


class Matcher:
    """Use one within a single transaction."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        nights = database.execute("SELECT DISTINCT clocks_back_at FROM jobs WHERE clocks_back_at IS NOT NULL")
        self._nights: list[int] = [turn for (turn,) in nights]

    def matched(self, cluster: str, job: Job) -> Job:
        """Give the job under the key of its stored row, or move that row to the job's key if this is the surer."""
        if job.clocks_back_at:
            job = self._with_stored_times(cluster, job, job.clocks_back_at)
        else:
            for turn in self._nights:
                self._correct_submit(cluster, job, turn)
            if job.elapsed is not None and is_repeated_hour(job.submit):
                self._correct_unmarked_guess(cluster, job)
        return job if job.array_job_id is None else self._with_raw_id(cluster, job)

    def _with_stored_times(self, cluster: str, job: Job, turn: int) -> Job:
        submits = dict.fromkeys((job.submit, *readings(job.submit, turn)))
        if (known := next(filter(None, (self._stored(cluster, job, submit) for submit in submits)), None)) is None:
            return job
        job = likeliest_times(job, known=known)
        is_settled = not known.clocks_back_at and (job.start, job.end) == (known.start, known.end)
        return job._replace(clocks_back_at=None) if is_settled else job

    def _correct_submit(self, cluster: str, job: Job, turn: int) -> None:
        if turn - HOUR <= job.submit < turn + HOUR and not self._stored(cluster, job, job.submit):
            for submit in readings(job.submit, turn):
                if (guess := self._stored(cluster, job, submit)) and guess.clocks_back_at:
                    self._move(cluster, guess[:2], (guess.job_id, job.submit))

    def _correct_unmarked_guess(self, cluster: str, job: Job) -> None:
        """forewarn 0.1.0 took every local time for the earlier hour, and stored no Elapsed."""
        guess = None if self._stored(cluster, job, job.submit) else self._stored(cluster, job, job.submit - HOUR)
        if guess and guess.elapsed is None and (not guess.end or job.end in (guess.end, guess.end + HOUR)):
            self._move(cluster, guess[:2], (guess.job_id, job.submit))

    def _with_raw_id(self, cluster: str, job: Job) -> Job:
        """An array task goes under its raw id as soon as any record gives that."""
        task = cluster, job.array_job_id, job.array_tasks, job.submit
        for (stored_id,) in self._database.execute(f"SELECT job_id FROM {_TASK}", task).fetchall():
            if stored_id < STAND_IN_IDS <= job.job_id:
                return job._replace(job_id=stored_id)
            if job.job_id < STAND_IN_IDS <= stored_id:
                self._move(cluster, (stored_id, job.submit), job[:2])
        return job

    def _stored(self, cluster: str, job: Job, submit: int) -> Job | None:
        row = self._database.execute(f"SELECT {_FIELDS} FROM {_KEY}", (cluster, job.job_id, submit)).fetchone()
        if row is None and job.array_job_id is not None:
            task = cluster, job.array_job_id, job.array_tasks, submit
            row = self._database.execute(f"SELECT {_FIELDS} FROM {_TASK}", task).fetchone()
        return Job(*row) if row else None

    def _move(self, cluster: str, old: tuple[int, int], new: tuple[int, int]) -> None:
        copy = f"INSERT OR IGNORE INTO jobs (cluster, job_id, submit, {_VALUES}) SELECT cluster, ?, ?, {_VALUES}"
        self._database.execute(f"{copy} FROM {_KEY}", (*new, cluster, *old))
        self._database.execute(f"DELETE FROM {_KEY}", (cluster, *old))
