"""The anonymous data set: job fingerprints, failure patterns and the distributions of scores.

It holds none of the store's text, and no exact amount.
"""

import hmac
import json
import math
import secrets
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple

from forewarn_alerting.store.store import Store, read_store
from forewarn_alerting.store.usage import JobRecord
from forewarn_common.config.settings import Config
from forewarn_common.files import read_bytes
from forewarn_common.problems import InputError
from forewarn_common.progress import with_progress
from forewarn_common.slurm.jobs import ENDINGS, Job
from forewarn_insights.attempts import seconds_between
from forewarn_insights.efficiency.facts import memory_share
from forewarn_insights.efficiency.scores import Scores, score_job

VERSION = 1
MIN_USERS = 5
MIN_KEY = 16
_DAY = 86400
# No user's name has a NUL, so no label of a metric gives away any of the derived key.
_PURPOSE = b"\0forewarn community export"

_STATES = ENDINGS | {"REQUEUED", "RESIZING"}
_SHARES = ("cpu_efficiency", "memory_share", "io_wait", "gpu_utilization")
_RATES = tuple(f"{way}_bytes_per_second" for way in ("read", "written", "local", "network"))


def export_key(config: Config) -> bytes:
    path = config.exporter.user_hash_key_file
    if path is None:
        return secrets.token_bytes(32)
    if len(secret := read_bytes(path, 1 << 20).strip()) < MIN_KEY:
        cause = f"user_hash_key_file: {path} has under {MIN_KEY} bytes, so anyone could guess it and test names"
        fix = "export with a config that has no such file, or one from `openssl rand -hex 32`"
        raise InputError(config.problem(("exporter", "user_hash_key_file"), cause, fix))
    return hmac.digest(secret, _PURPOSE, "sha256")


@dataclass
class _Group:
    jobs: int = 0
    users: set[str] = field(default_factory=set)
    """By name alone, since one person may use several clusters."""

    def add(self, user: str) -> None:
        self.jobs += 1
        if user:
            self.users.add(user)

    @property
    def is_large(self) -> bool:
        return len(self.users) >= MIN_USERS


def write_community(store: Path, since: float, failures: Collection[str], key: bytes, path: Path) -> tuple[int, int]:
    """Return how many jobs have a fingerprint, and how many have ended."""
    data_set = _DataSet(since, failures, key)
    with path.open("w", encoding="ascii") as file:
        file.writelines(data_set.text(store))
    return data_set.kept, sum(group.jobs for group in data_set.requests.values())


class _DataSet:
    """One pass over the jobs counts each group's users, and a second writes the fingerprints."""

    def __init__(self, since: float, failures: Collection[str], key: bytes) -> None:
        self._since, self._failures, self._key = since, failures, key
        self.requests: defaultdict[Resources, _Group] = defaultdict(_Group)
        self._patterns: defaultdict[Pattern, _Group] = defaultdict(_Group)
        self._tenths: defaultdict[tuple[str, int], _Group] = defaultdict(_Group)
        self.kept = 0

    def text(self, path: Path) -> Iterator[str]:
        with read_store(path) as store:
            for record in self._records(store, "Counting groups"):
                self._count(record)
            yield json.dumps(self._summaries(), indent=1).removesuffix("\n}") + ',\n "fingerprints": ['
            for number, line in enumerate(self._fingerprints(store)):
                yield f"{',' if number else ''}\n  {line}"
            yield "\n ]\n}\n"

    def _records(self, store: Store, what: str) -> Iterable[JobRecord]:
        return with_progress(store.usage.records_ended_since(self._since), what)

    def _count(self, record: JobRecord) -> None:
        job = record.job
        self.requests[request_of(job)].add(job.user)
        if job.state in self._failures:
            self._patterns[pattern_of(job)].add(job.user)
        scores = _scores(record)
        if memory_share(record).value is None:
            # Such a job has a score only if it ran out, so counting it would tilt the distribution towards 0.
            scores.pop("memory", None)
        for name, tenth in scores.items():
            self._tenths[name, tenth].add(job.user)

    def _summaries(self) -> dict[str, object]:
        patterns = sorted(self._patterns.items(), key=lambda item: (-item[1].jobs, repr(item[0])))
        tenths = sorted(key for key, group in self._tenths.items() if group.is_large)
        return {
            "format": "forewarn-community",
            "version": VERSION,
            "fewest_users": MIN_USERS,
            "failure_patterns": [
                pattern._asdict() | {"jobs": group.jobs, "users": len(group.users)}
                for pattern, group in patterns
                if group.is_large
            ],
            "score_distributions": {
                name: [{"from": tenth, "jobs": self._tenths[name, tenth].jobs} for its, tenth in tenths if its == name]
                for name in Scores._fields
            },
        }

    def _fingerprints(self, store: Store) -> Iterator[str]:
        records = (
            record
            for record in self._records(store, "Writing fingerprints")
            if record.job.user and self.requests[request_of(record.job)].is_large
        )
        if (first := next(records, None)) is None:
            return
        origin = first.job.submit
        for day, of_day in groupby(chain([first], records), lambda record: (record.job.submit - origin) // _DAY):
            alike = Counter(json.dumps({"day": day} | self._fingerprint(record)) for record in of_day)
            self.kept += alike.total()
            # Sorted, or their order would tell the time of day.
            yield from (f'{line[:-1]}, "jobs": {jobs}}}' for line, jobs in sorted(alike.items()))

    def _fingerprint(self, record: JobRecord) -> dict[str, object]:
        job = record.job
        return {
            "user": self._hash("user", job.user),
            # With the user in it, a common name such as `bash` cannot be told by how many use it.
            "name": self._hash("name", job.user, job.name) if job.name else None,
            **request_of(job)._asdict(),
            "wait_seconds": coarse_seconds(seconds_between(job.submit, job.start)),
            "run_seconds": coarse_seconds(job.run_time),
            "state": state_of(job),
            "scores": _scores(record),
            "series": series_of(record),
        }

    def _hash(self, *parts: str) -> str:
        return hmac.digest(self._key, "\0".join(parts).encode(), "sha256").hex()[:16]


def _scores(record: JobRecord) -> dict[str, int]:
    scores = score_job(record)._asdict()
    return {name: tens(score.value) for name, score in scores.items() if score.value is not None}


class Resources(NamedTuple):
    """A job's request, rounded. Others can see it in the queue, and might recognise the job by it."""

    cpus: int | None
    nodes: int | None
    gpus: int | None
    memory_bytes: int | None
    time_limit_seconds: int | None


class Pattern(NamedTuple):
    state: str
    exit_code: int | None
    signal: int | None
    run_seconds: int | None


def request_of(job: Job) -> Resources:
    cpus, nodes = job.requested_cpus or job.cpus, job.requested_nodes or job.node_count
    memory = job.requested_memory_bytes or job.memory_bytes
    return Resources(*map(rounded_up, (cpus, nodes, job.gpus, memory, job.time_limit)))


def pattern_of(job: Job) -> Pattern:
    return Pattern(state_of(job), job.exit_code, job.signal, coarse_seconds(job.run_time))


def state_of(job: Job) -> str:
    return job.state if job.state in _STATES else "OTHER"


def series_of(record: JobRecord) -> dict[str, float | None]:
    means = {name: mean for name in (*_SHARES, *_RATES) if (mean := record.statistic(name)) is not None}
    return {name: round(mean, 1) if name in _SHARES else rounded_up(mean) for name, mean in means.items()}


def coarse_seconds(seconds: int | None) -> int | None:
    return None if seconds is None else rounded_up(max(seconds, 60))


def tens(score: int) -> int:
    """Round a score down to tens. 100 counts as 90."""
    return min(score, 99) // 10 * 10


def rounded_up(value: float | None) -> int | None:
    """Round up to a power of two. 0 stays 0."""
    if value is None or not math.isfinite(value):
        return None
    return 1 << (math.ceil(value) - 1).bit_length() if value > 0 else 0
