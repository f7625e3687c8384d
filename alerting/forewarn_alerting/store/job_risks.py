"""The risk that each job was given when it was submitted and when it started, to hold against how it ended."""

import sqlite3
from collections.abc import Iterable
from typing import NamedTuple


class GivenRisk(NamedTuple):
    cluster: str
    job_id: int
    submit: int
    at_submit: float | None
    at_start: float | None


def given_risks(database: sqlite3.Connection, cluster: str, job_id: int, submit: int) -> tuple[float | None, ...]:
    query = "SELECT at_submit, at_start FROM job_risks WHERE cluster = ? AND job_id = ? AND submit = ?"
    return database.execute(query, (cluster, job_id, submit)).fetchone() or (None, None)


def save_risks(database: sqlite3.Connection, risks: Iterable[GivenRisk]) -> None:
    """A risk that has been given is never changed."""
    with database:
        database.executemany(
            """
            INSERT INTO job_risks VALUES (?, ?, ?, ?, ?) ON CONFLICT (cluster, job_id, submit) DO UPDATE
            SET at_submit = coalesce(at_submit, excluded.at_submit), at_start = coalesce(at_start, excluded.at_start)
            """,
            risks,
        )


def latest_verdicts(database: sqlite3.Connection, cluster: str, count: int) -> list[tuple[str, float, float]]:
    """Of the last `count` jobs to end, give the state and both risks of those that were given any."""
    latest = "SELECT * FROM jobs WHERE cluster = ? AND end IS NOT NULL ORDER BY end DESC LIMIT ?"
    query = f"SELECT state, at_submit, at_start FROM ({latest}) CROSS JOIN job_risks USING (cluster, job_id, submit)"
    return database.execute(query, (cluster, count)).fetchall()
