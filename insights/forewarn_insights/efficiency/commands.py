"""`explain`, `trajectory` and `report`."""

import grp
import json
import pwd
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from forewarn_alerting.progress import warn, with_progress
from forewarn_alerting.store.database import read_database, store_path
from forewarn_common.config import Config
from forewarn_common.privacy import load_disguise
from forewarn_common.problems import InputError, Problem
from forewarn_common.text import printable, shorten
from forewarn_insights.efficiency.advice import Ceiling
from forewarn_insights.efficiency.explanation import ceiling_for, explain_attempts
from forewarn_insights.efficiency.lookup import from_sacct, from_store, parse_job
from forewarn_insights.efficiency.printing import print_explanation, print_report, print_trajectory
from forewarn_insights.efficiency.records import Record, read_records
from forewarn_insights.efficiency.summary import Summary, summarise


class Whom(NamedTuple):
    """At most one is set. With none, the report is of everyone."""

    account: str | None = None
    group: str | None = None
    users: str | None = None


def explain(job: str, db: Path | None, config: Config, cluster: str | None, output: str) -> None:
    wanted, path = parse_job(job), store_path(db, config)
    missing = Problem(str(path), None, f"has no job {wanted}", "check the id; `forewarn jobs` lists them")
    is_readable, attempts, ceiling = False, [], Ceiling()
    try:
        with read_database(path) as database:
            is_readable = True
            if attempts := from_store(database, wanted, cluster):
                ceiling = ceiling_for(database, attempts[-1])
    except InputError as error:
        if db or is_readable:
            raise
        (missing,) = error.problems
    if not attempts and not db:
        try:
            attempts = from_sacct(wanted, cluster)
        except InputError as error:
            raise InputError(missing, *error.problems) from None
        missing = Problem("sacct", None, f"shows you no job {wanted}", "check the id, and that the job is yours")
    if not attempts:
        raise InputError(missing)
    print_explanation(explain_attempts(attempts, ceiling), output)


def trajectory(user: str, db: Path, config: Config, start: float, output: str) -> None:
    summary = _summary(db, start, f"user {user}", None, _stored_names([user], config))
    print_trajectory(user, summary.users[0].trends, output)


def report(whom: Whom, db: Path, config: Config, start: float, output: str) -> None:
    subject, users = "all users", None
    if whom.account is not None:
        subject = f"account {whom.account}"
    elif whom.group is not None:
        subject, users = f"group {whom.group}", _members(whom.group)
    elif whom.users is not None:
        users = whom.users.replace(",", " ").split()
        subject = shorten(f"users {', '.join(users)}")
    summary = _summary(db, start, subject, whom.account, None if users is None else _stored_names(users, config))
    if absent := sorted(set(users or ()) - {row.user or "" for row in summary.users}):
        warn(printable(f"warning: no ended job of {shorten(', '.join(absent), 300)}"))
    print_report(subject[0].upper() + subject[1:], summary, output)


def _summary(db: Path, start: float, subject: str, account: str | None, names: dict[str, str] | None) -> Summary:
    conditions: dict[str, object] = {"jobs.end >= ?": start}
    if account is not None:
        conditions["jobs.account = ? COLLATE NOCASE"] = printable(account)
    if names is not None:
        conditions["jobs.user IN (SELECT value FROM json_each(?))"] = json.dumps(list(names))
    with read_database(db) as database:
        records = read_records(database, " AND ".join(conditions), list(conditions.values()))
        summary = summarise(_named(records, names or {}))
    if not summary.users:
        fix = "check the name and --since; `forewarn jobs` lists the jobs"
        raise InputError(Problem(str(db), None, f"has no ended job for {subject}", fix))
    return summary


def _named(records: Iterable[Record], names: dict[str, str]) -> Iterator[Record]:
    for record in with_progress(records, "Scoring jobs"):
        name = names.get(record.job.user, record.job.user)
        yield record if name == record.job.user else record._replace(job=record.job._replace(user=name))


def _stored_names(users: Iterable[str], config: Config) -> dict[str, str]:
    """Map what the store may call each user to the name that was given, which can itself be a stand-in."""
    if config.exporter.user_labels == "none":
        cause, fix = "user_labels is `none`, so the store names no user", "use `forewarn report --account`"
        raise InputError(config.problem(("exporter", "user_labels"), cause, fix))
    disguise = load_disguise(config) or str
    return {stored: user for user in map(printable, users) for stored in (user, disguise(user))}


def _members(group: str) -> list[str]:
    with suppress(KeyError, ValueError):
        entry = grp.getgrnam(group)
        # A group's entry leaves out those whose primary group it is.
        return [*entry.gr_mem, *(user.pw_name for user in pwd.getpwall() if user.pw_gid == entry.gr_gid)]
    raise InputError(Problem(group, None, "is no Unix group here", "check it with `getent group`, or use --users"))
