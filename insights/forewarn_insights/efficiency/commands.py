"""`explain`, `trajectory` and `report`."""

import grp
import pwd
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from forewarn_alerting.store.store import Store, read_store, store_path
from forewarn_alerting.store.usage import JobRecord
from forewarn_common.config.settings import Config
from forewarn_common.privacy import load_pseudonymizer
from forewarn_common.problems import InputError, Problem
from forewarn_common.progress import warn, with_progress
from forewarn_common.text import printable, shorten
from forewarn_insights.efficiency.explanation import Explanation, explain_found, explain_stored
from forewarn_insights.efficiency.lookup import JobId, from_sacct, parse_job
from forewarn_insights.efficiency.printing import print_explanations, print_report, print_trajectory
from forewarn_insights.efficiency.summary import ReportSettings, Summary, summarise


class Selection(NamedTuple):
    """At most one is set. With none, the report is of everyone."""

    account: str | None = None
    group: str | None = None
    users: str | None = None


def explain(job: str, db: Path | None, config: Config, cluster: str | None, output: str) -> None:
    wanted, path = parse_job(job), store_path(db, config)
    missing = Problem(str(path), None, f"has no job {wanted}", "check the id; `forewarn jobs` lists them")
    is_readable, explanations = False, []
    try:
        with read_store(path) as store:
            is_readable = True
            explanations = _explain_in_one_cluster(store, wanted, cluster)
    except InputError as error:
        if db or is_readable:
            raise
        (missing,) = error.problems
    if not explanations and not db:
        try:
            explanations = explain_found(from_sacct(wanted, cluster))
        except InputError as error:
            raise InputError(missing, *error.problems) from None
        missing = Problem("sacct", None, f"shows you no job {wanted}", "check the id, and that the job is yours")
    if not explanations:
        raise InputError(missing)
    print_explanations(explanations, output)


def _explain_in_one_cluster(store: Store, wanted: JobId, cluster: str | None) -> list[Explanation]:
    names = store.jobs.clusters()
    if cluster is not None and names != [""]:  # An alerter with no `cluster` set has no name to compare.
        names = [cluster]
    found = {name: explanations for name in names if (explanations := explain_stored(store, name, wanted))}
    if len(found) > 1:
        cause = f"is a job of several clusters: {', '.join(map(repr, found))}"
        raise InputError(Problem(str(wanted), None, cause, "name one with --cluster"))
    return next(iter(found.values()), [])


def trajectory(user: str, db: Path, config: Config, start: float, output: str) -> None:
    summary = _summary(db, config, start, f"user {user}", None, _stored_names([user], config))
    print_trajectory(user, summary.users[0].trends, output)


def report(selection: Selection, db: Path, config: Config, start: float, output: str) -> None:
    subject, users = "all users", None
    if selection.account is not None:
        subject = f"account {selection.account}"
    elif selection.group is not None:
        subject, users = f"group {selection.group}", _members(selection.group, db)
    elif selection.users is not None:
        users = selection.users.replace(",", " ").split()
        subject = shorten(f"users {', '.join(users)}")
    names = None if users is None else _stored_names(users, config)
    summary = _summary(db, config, start, subject, selection.account, names)
    if absent := sorted(set(users or ()) - {row.user or "" for row in summary.users}):
        warn(printable(f"warning: no job of {shorten(', '.join(absent), 300)}"))
    print_report(subject[0].upper() + subject[1:], summary, output)


def _summary(
    db: Path, config: Config, start: float, subject: str, account: str | None, names: dict[str, str] | None
) -> Summary:
    accounts = None
    if account is not None:
        # An account that is named after its user is stored under the user's stand-in.
        stand_in = (load_pseudonymizer(config) or str)(printable(account))
        accounts = [printable(account), stand_in] if stand_in else [printable(account)]
    with read_store(db) as store:
        records = _named(store.usage.records_running_or_ended_since(start, accounts, names), names or {})
        known_until = store.history.recorded_until(), store.jobs.last_end()
        summary = summarise(records, ReportSettings(config.alerter.job_risk.failure_states, start, *known_until))
    if not summary.users:
        fix = "check the name and --since; `forewarn jobs` lists the jobs"
        raise InputError(Problem(str(db), None, f"has no ended job, and none running, for {subject}", fix))
    return summary


def _named(records: Iterable[JobRecord], names: dict[str, str]) -> Iterator[JobRecord]:
    for record in with_progress(records, "Scoring jobs"):
        name = names.get(record.job.user, record.job.user)
        yield record if name == record.job.user else record._replace(job=record.job._replace(user=name))


def _stored_names(users: Iterable[str], config: Config) -> dict[str, str]:
    """Map what the store may call each user to the name that was given, which can itself be a stand-in."""
    if config.exporter.user_labels == "none":
        cause, fix = "user_labels is `none`, so the store names no user", "use `forewarn report --account`"
        raise InputError(config.problem(("exporter", "user_labels"), cause, fix))
    pseudonymize = load_pseudonymizer(config) or str
    return {stored: user for user in map(printable, users) for stored in (user, pseudonymize(user))}


def _members(group: str, db: Path) -> list[str]:
    try:
        entry = grp.getgrnam(group)
    except (KeyError, ValueError):
        fix = "check it with `getent group`, or use --users"
        raise InputError(Problem(group, None, "is not a Unix group on this machine", fix)) from None
    # A group's entry leaves out those whose primary group it is, and a directory seldom lists all its users.
    accounts = pwd.getpwall()
    with read_store(db) as store:
        for user in store.jobs.users():
            with suppress(KeyError, ValueError):
                accounts.append(pwd.getpwnam(user))
    return [*entry.gr_mem, *(account.pw_name for account in accounts if account.pw_gid == entry.gr_gid)]
