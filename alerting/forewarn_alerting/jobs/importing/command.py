"""`forewarn import`: reading every file, reporting its bad lines, and fitting its jobs to those in the store."""

import os
import pickle
import re
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

from forewarn_alerting.jobs.importing.attempts import LenientReader
from forewarn_alerting.jobs.importing.rows import RUN_SACCT, Line, check_needed, column_name, read_lines, read_rows
from forewarn_alerting.store.database import StoreError
from forewarn_alerting.store.store import FILE_NAME, Store, write_store
from forewarn_common.config.settings import Config
from forewarn_common.durations import format_rounded
from forewarn_common.files import STDIN
from forewarn_common.privacy import Mentions, Pseudonymizer, load_pseudonymizer
from forewarn_common.problems import BadValueError, InputError, LineError, Problem, describe_error, in_file
from forewarn_common.progress import progress_bar, warn, with_progress
from forewarn_common.slurm.jobs import ENDINGS, STAND_IN_IDS, Job, stand_in_id
from forewarn_common.slurm.repeated_hour import is_repeated_hour
from forewarn_common.slurm.sacct import Attempt
from forewarn_common.slurm.steps import NO_TOTALS
from forewarn_common.text import counted, printable, shorten

BAD_INPUT = 2
BATCH = 2000
CLOCK_SKEW = 600

_SET_ZONE = "set TZ to the cluster's zone, or run sacct with SLURM_TIME_FORMAT=%s"

SHOWN_PER_FILE = 20
MAX_BAD_AT_START = 1000

MIN_SHIFTED_JOBS = 10
_TRIED_PER_BATCH = 100
_ZONE_STEP = 900
_MAX_SHIFT = 26 * 3600

_STEP_ID = re.compile(r"(?<![\d:])(\d{1,10})(?:[_+]\d{1,7})?\.\w")


class FileReport:
    """Counts what one file held, and prints its bad lines."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.clusters: Counter[str] = Counter()
        self.bad_lines = 0
        self.is_whole = True
        self._lost_steps_of: set[str] = set()

    def lost_a_step_of(self, job: Job) -> bool:
        """Return whether a bad line was one of this job's steps. Call it for each job as it is read."""
        ids, self._lost_steps_of = self._lost_steps_of, set()
        return bool(ids) and not ids.isdisjoint(map(str, (job.job_id, job.array_job_id, job.het_job_id)))

    def reject(self, line: Line, error: BadValueError) -> None:
        self._lost_steps_of.update(_STEP_ID.findall(line.text))
        self.bad_lines += 1
        if self.bad_lines <= SHOWN_PER_FILE:
            warn(Problem(self.name, line.number, error.cause, error.fix))
            warn(f"  line: {printable(shorten(line.text, 200))}")
        if self.bad_lines >= MAX_BAD_AT_START and not self.clusters:
            cause = f"not read further, after {self.bad_lines:,} bad lines and no job"
            raise LineError(line.number, cause, "see the first of them, above")

    def __str__(self) -> str:
        text = f"{printable(self.name)}: {counted(self.clusters.total(), 'job')}, {counted(self.bad_lines, 'bad line')}"
        return text if self.is_whole else f"{text}, not read to its end"


def import_files(
    files: Sequence[str | Path], db_path: Path, config: Config, columns_format: str | None, cluster: str | None
) -> int:
    """Import the files into the store at `db_path`, print a summary, and return the exit status."""
    pseudonymize = load_pseudonymizer(config)  # Names must be those that the event feed gives.
    names = None
    if columns_format:
        names = [column_name(item) for item in re.findall(r"[^|,\s]+", columns_format)]
        with in_file("--format"):
            check_needed(names, None)
    try:
        # Where the jobs belong depends on all the clusters that the files name, and a pipe cannot be read twice.
        with tempfile.TemporaryFile() as spool:
            users: set[str] = set()
            reports = [_read_file(str(file), names, users, spool) for file in files]
            cells = sum((report.clusters for report in reports), Counter[str]())
            summary = _store(spool, cells, db_path, config, cluster, _name_hider(pseudonymize, users)) if cells else []
    except OSError as error:
        cause = f"cannot hold a temporary file: {describe_error(error)}; nothing was imported"
        raise InputError(Problem(tempfile.gettempdir(), None, cause, "set TMPDIR to a folder with room")) from None
    if not cells:
        if all(report.is_whole and not report.bad_lines for report in reports):
            warn(Problem(reports[0].name, None, "has no jobs", RUN_SACCT))
        return BAD_INPUT
    print(*reports, *summary, sep="\n")
    return 0 if all(report.is_whole for report in reports) else BAD_INPUT


def _read_file(name: str, names: list[str] | None, users: set[str], spool: IO[bytes]) -> FileReport:
    report = FileReport("standard input" if name == STDIN else name)
    batch = []
    try:
        attempts = LenientReader().read(read_rows(read_lines(name), names, report.reject), report.reject)
        for cell, read in with_progress(attempts, f"Reading {Path(report.name).name}"):
            job = read._replace(**NO_TOTALS) if report.lost_a_step_of(read) else read
            report.clusters[cell] += 1
            users.add(job.user)
            batch.append((cell, job))
            if len(batch) == BATCH:
                pickle.dump(batch, spool)
                batch.clear()
    except LineError as error:
        report.is_whole = False
        warn(Problem(report.name, error.line, error.cause, error.fix))
    pickle.dump(batch, spool)
    if report.bad_lines:
        shown = f"; the first {SHOWN_PER_FILE} are shown" if report.bad_lines > SHOWN_PER_FILE else ""
        warn(f"{printable(report.name)}: warning: {counted(report.bad_lines, 'bad line')} left out{shown}")
    return report


def _name_hider(pseudonymize: Pseudonymizer | None, users: set[str]) -> Callable[[Job], Job]:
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
    """Store the spooled jobs, and return the lines of the summary."""
    is_own = path.resolve() == (config.alerter.data_dir / FILE_NAME).resolve()
    now = time.time()
    total = cells.total()
    counts = Counter[str]()
    with write_store(path) as store, progress_bar("Storing jobs", total) as bar:
        # The names in the alerter's feeds, or else the one that it is expected to use.
        live = store.history.live_clusters() or ({config.cluster} if is_own else set())
        has_alerter = is_own or bool(live) or path.name == FILE_NAME
        names = _choose_names(store, cells, live, config.cluster) if cluster is None else dict.fromkeys(cells, cluster)
        if shift := _zone_shift(store, _batches(spool), names):
            apart = f"{format_rounded(abs(shift))} {'earlier' if shift > 0 else 'later'}"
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
        where = _describe_cluster(cell if cluster is None else "", names[cell], live)
        summary.append(f"{counted(count, 'job')} {where}")
    if counts["stand_ins"]:
        summary.append(
            f"{counted(counts['stand_ins'], 'array task')} had no JobIDRaw; where the store does not know it either, "
            f"a task such as 123_4 has the id {stand_in_id(123, '4')}"
        )
    if counts["old"]:
        summary.append(
            f"{counted(counts['old'], 'job')} ended more than {format_rounded(config.alerter.retention)} ago, and an "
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
    """Say which jobs were kept. Each batch is a transaction, as one for them all would lock the alerter out."""
    kept = f"none of the {counted(total, 'job')} was imported"
    if done := counts["done"]:
        kept = f"the first {done:,} of {total:,} jobs were kept ({_tally(counts)})"
        kept += f", and the last {total - done:,} were not"
    fix = "see that the disk has room, and run the same import again; it stores no job twice"
    return Problem(str(path), None, f"cannot be written: {describe_error(error)}; {kept}", fix)


def _last_event(job: Job) -> int:
    """Return a job's last certain time. A waiting job's Start and a running one's End can be estimates."""
    return job.end if job.end and job.state in ENDINGS else job.submit


def _choose_names(store: Store, cells: Collection[str], live: set[str], default: str) -> dict[str, str]:
    """Map each Cluster cell to a name in the store, and remember that, so that a later import does the same.

    Slurm's name for a cluster need not be the site's `cluster`, which is often unset. So the files' only cluster is
    taken to be the alerter's only cluster, unless an earlier import has shown that to be another.
    """
    only = next(iter(live)) if len(live) == 1 else None
    names = set(cells) - {""}
    chosen = store.history.imported_clusters()
    for name in names - chosen.keys():
        chosen[name] = only if only is not None and len(names) == 1 and only not in chosen.values() else name
    store.history.add_imported_clusters(chosen)
    return {cell: chosen[cell] if cell else default or only or "" for cell in cells}


def _describe_cluster(cell: str, name: str, live: set[str]) -> str:
    """Say where the jobs went, and how to have it otherwise."""
    text = f"under {_cluster_phrase(name)}"
    if name in live:
        text += ", with the alerter's own jobs"
        if cell and cell != name:
            text += f" (Slurm calls it `{cell}`; if that is another cluster, it needs --cluster {cell})"
    elif live:
        other = min(live)
        text += f", apart from the alerter's jobs under {_cluster_phrase(other)}"
        text += f" (to join them, use --cluster '{other}')"
    return printable(text)


def _cluster_phrase(name: str) -> str:
    return f"the cluster `{name}`" if name else "no cluster name"


def _zone_shift(store: Store, batches: Iterable[list[Attempt]], names: Mapping[str, str]) -> int:
    """Return the seconds by which the files' times are later than those that the store has for the same jobs, or 0."""
    if not store.jobs.clusters():
        return 0
    shifted_ids = defaultdict[int, set[int]](set)
    for batch in batches:
        for cell, job in batch[:: len(batch) // _TRIED_PER_BATCH + 1]:
            if shift := _shift_of(store, names[cell], job):
                shifted_ids[shift].add(job.job_id)
                if len(shifted_ids[shift]) == MIN_SHIFTED_JOBS:
                    return shift
    return 0


def _shift_of(store: Store, cluster: str, job: Job) -> int:
    if job.clocks_back_at or is_repeated_hour(job.submit):
        return 0
    # With several attempts it may be scrontab's, which does run again at such steps.
    match store.jobs.last_attempts(cluster, job.job_id, 2):
        case [Job(submit=submit, end=int(end), clocks_back_at=None)] if job.end:
            shift = job.submit - submit
            if job.end - end == shift and shift % _ZONE_STEP == 0 and abs(shift) <= _MAX_SHIFT:
                return shift
    return 0
