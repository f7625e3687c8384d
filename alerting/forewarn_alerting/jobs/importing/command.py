"""Reading every file, and then storing its jobs."""

import os
import pickle
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO

from forewarn_alerting.jobs.importing.attempts import read_attempts
from forewarn_alerting.jobs.importing.clusters import choose_names, describe, live_clusters
from forewarn_alerting.jobs.importing.layout import RUN_SACCT, check_needed, column_name
from forewarn_alerting.jobs.importing.report import FileReport
from forewarn_alerting.jobs.importing.rows import read_lines, read_rows
from forewarn_alerting.jobs.importing.zones import zone_shift
from forewarn_alerting.store.database import StoreError
from forewarn_alerting.store.store import FILE_NAME, write_store
from forewarn_common.config.settings import Config
from forewarn_common.durations import format_duration
from forewarn_common.files import STDIN
from forewarn_common.privacy import Mentions, Pseudonymizer, load_pseudonymizer
from forewarn_common.problems import InputError, LineError, Problem, describe_error, in_file
from forewarn_common.progress import progress_bar, warn, with_progress
from forewarn_common.slurm.jobs import ENDINGS, STAND_IN_IDS, Job, stand_in_id
from forewarn_common.slurm.sacct import Attempt
from forewarn_common.slurm.steps import NO_TOTALS
from forewarn_common.text import counted, printable

BAD_INPUT = 2
BATCH = 2000
CLOCK_SKEW = 600

_SET_ZONE = "set TZ to the cluster's zone, or run sacct with SLURM_TIME_FORMAT=%s"


def import_files(
    files: Sequence[str | Path],
    db_path: Path,
    config: Config,
    columns_format: str | None,
    cluster: str | None,
) -> int:
    pseudonymize = load_pseudonymizer(config)  # Names must be those that the event feed gives.
    names = _column_names(columns_format) if columns_format else None
    try:
        # Where the jobs belong depends on all the clusters that the files name, and a pipe cannot be read twice.
        with tempfile.TemporaryFile() as spool:
            users: set[str] = set()
            reports = [_read_file(str(file), names, users, spool) for file in files]
            cells = sum((report.clusters for report in reports), Counter[str]())
            summary = _store(spool, cells, db_path, config, cluster, _hider(pseudonymize, users)) if cells else []
    except OSError as error:
        cause = f"cannot hold a temporary file: {describe_error(error)}; nothing was imported"
        raise InputError(Problem(tempfile.gettempdir(), None, cause, "set TMPDIR to a folder with room")) from None
    if not cells:
        if all(report.is_whole and not report.bad_lines for report in reports):
            warn(Problem(reports[0].name, None, "has no jobs", RUN_SACCT))
        return BAD_INPUT
    print(*reports, *summary, sep="\n")
    return 0 if all(report.is_whole for report in reports) else BAD_INPUT


def _column_names(columns_format: str) -> list[str]:
    names = [column_name(item) for item in columns_format.replace("|", ",").replace(",", " ").split()]
    with in_file("--format"):
        check_needed(names, None)
    return names


def _read_file(name: str, names: list[str] | None, users: set[str], spool: IO[bytes]) -> FileReport:
    report, batch = FileReport("standard input" if name == STDIN else name), []
    try:
        attempts = read_attempts(read_rows(read_lines(name), names, report.reject), report.reject)
        for cell, read in with_progress(attempts, f"Reading {Path(report.name).name}"):
            job = read._replace(**NO_TOTALS) if report.lost_a_step_of(read) else read
            report.clusters[cell] += 1
            users.add(job.user)
            batch.append((cell, job))
            if len(batch) == BATCH:
                pickle.dump(batch, spool)
                batch.clear()
    except LineError as error:
        report.stop(error)
    pickle.dump(batch, spool)
    report.finish()
    return report


def _hider(pseudonymize: Pseudonymizer | None, users: set[str]) -> Callable[[Job], Job]:
    if pseudonymize is None:
        return lambda job: job
    mentions = Mentions(pseudonymize)
    mentions.learn(users)
    return lambda job: job._replace(user=pseudonymize(job.user), account=mentions.hide(job.account))


def _batches(spool: IO[bytes]) -> Iterator[list[Attempt]]:
    end = spool.seek(0, os.SEEK_END)
    spool.seek(0)
    while spool.tell() < end:
        yield pickle.load(spool)


def _store(
    spool: IO[bytes], cells: Counter[str], path: Path, config: Config, cluster: str | None, hide: Callable[[Job], Job]
) -> list[str]:
    """Give the lines of the summary."""
    is_own = path.resolve() == (config.alerter.data_dir / FILE_NAME).resolve()
    now, total, counts = time.time(), cells.total(), Counter[str]()
    with write_store(path) as store, progress_bar("Storing jobs", total) as bar:
        live = live_clusters(store, config.cluster if is_own else None)
        has_alerter = is_own or bool(live) or path.name == FILE_NAME
        names = choose_names(store, cells, live, config.cluster) if cluster is None else dict.fromkeys(cells, cluster)
        if shift := zone_shift(store, _batches(spool), names):
            apart = f"{format_duration(abs(shift))} {'earlier' if shift > 0 else 'later'}"
            cause = f"has these jobs already, but {apart}, as if in another time zone; nothing was imported"
            raise InputError(Problem(str(path), None, cause, f"{_SET_ZONE}; if the store is wrong, start a new one"))
        for batch in _batches(spool):
            began = time.monotonic()
            try:
                new, changed = store.history.add_imported([(names[cell], hide(job)) for cell, job in batch])
            except StoreError as error:
                raise InputError(_stopped(path, error, counts, total)) from None
            if has_alerter:  # SQLite has no queue for writers, so leave the alerter time to take its turn.
                time.sleep(min(time.monotonic() - began, 0.2))
            old = sum((job.end or now) < now - config.alerter.retention for _, job in batch)
            counts["future"] += sum(_last_event(job) > now + CLOCK_SKEW for _, job in batch)
            stand_ins = sum(job.job_id >= STAND_IN_IDS for _, job in batch)
            counts.update(done=len(batch), new=new, changed=changed, old=old, stand_ins=stand_ins)
            bar.update(len(batch))
    summary = [f"{printable(str(path))}: {_tally(counts)}"]
    for cell, count in sorted(cells.items()):
        summary.append(f"{counted(count, 'job')} {describe(cell if cluster is None else '', names[cell], live)}")
    if counts["stand_ins"]:
        summary.append(
            f"{counted(counts['stand_ins'], 'array task')} had no JobIDRaw; where the store does not know it either, "
            f"a task such as 123_4 has the id {stand_in_id(123, '4')}"
        )
    if counts["old"]:
        summary.append(
            f"{counted(counts['old'], 'job')} ended more than {format_duration(config.alerter.retention)} ago, and an "
            "alerter that uses this store deletes those; to keep them, raise `alerter.retention` and import again"
        )
    if counts["future"]:
        cause = f"now has {counted(counts['future'], 'job')} from the future, so the time zone may be wrong"
        warn(Problem(str(path), None, cause, f"{_SET_ZONE}, and import into a new store"))
    return summary


def _tally(counts: Counter[str]) -> str:
    same = counts["done"] - counts["new"] - counts["changed"]
    return f"{counts['new']:,} new, {counts['changed']:,} updated, {same:,} already there"


def _stopped(path: Path, error: StoreError, counts: Counter[str], total: int) -> Problem:
    """Each batch is stored whole or not at all. One transaction for them all would lock the alerter out."""
    kept = f"none of the {counted(total, 'job')} was imported"
    if done := counts["done"]:
        kept = (
            f"the first {done:,} of {total:,} jobs were kept ({_tally(counts)}), and the last {total - done:,} were not"
        )
    fix = "see that the disk has room, and run the same import again; it stores no job twice"
    return Problem(str(path), None, f"cannot be written: {describe_error(error)}; {kept}", fix)


def _last_event(job: Job) -> int:
    """A waiting job's Start and a running one's End can be estimates."""
    return job.end if job.end and job.state in ENDINGS else job.submit
