"""The anonymous data set: job fingerprints, failure patterns and the scores' distributions."""

import hmac
import json
import secrets
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, groupby
from pathlib import Path

from forewarn_alerting.store.store import Store, read_store
from forewarn_alerting.store.usage import JobRecord
from forewarn_common.config.settings import Config
from forewarn_common.files import read_bytes
from forewarn_common.problems import InputError
from forewarn_common.progress import with_progress
from forewarn_insights.attempts import seconds_between
from forewarn_insights.efficiency.facts import memory_share
from forewarn_insights.efficiency.scores import Scores, score_job
from forewarn_insights.exports import coarsening
from forewarn_insights.exports.coarsening import Pattern, Request

VERSION = 1
FEWEST_USERS = 5
SHORTEST_KEY = 16
_DAY = 86400
# No user's name has a NUL, so no label of a metric gives away any of the derived key.
_PURPOSE = b"\0forewarn community export"


def export_key(config: Config) -> bytes:
    path = config.exporter.user_hash_key_file
    if path is None:
        return secrets.token_bytes(32)
    if len(secret := read_bytes(path, 1 << 20).strip()) < SHORTEST_KEY:
        cause = f"user_hash_key_file: {path} has under {SHORTEST_KEY} bytes, so anyone could guess it and test names"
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
        return len(self.users) >= FEWEST_USERS


def write_community(store: Path, since: float, failures: Collection[str], key: bytes, path: Path) -> tuple[int, int]:
    """Give how many jobs have a fingerprint, and how many have ended."""
    data_set = _DataSet(since, failures, key)
    with path.open("w", encoding="ascii") as file:
        file.writelines(data_set.text(store))
    return data_set.kept, sum(group.jobs for group in data_set.requests.values())


class _DataSet:
    """One pass over the jobs counts each group's users, and a second writes the fingerprints."""

    def __init__(self, since: float, failures: Collection[str], key: bytes) -> None:
        self._since, self._failures, self._key = since, failures, key
        self.requests: defaultdict[Request, _Group] = defaultdict(_Group)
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
        self.requests[coarsening.request_of(job)].add(job.user)
        if job.state in self._failures:
            self._patterns[coarsening.pattern_of(job)].add(job.user)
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
            "fewest_users": FEWEST_USERS,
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
            if record.job.user and self.requests[coarsening.request_of(record.job)].is_large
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
            **coarsening.request_of(job)._asdict(),
            "wait_seconds": coarsening.coarse_seconds(seconds_between(job.submit, job.start)),
            "run_seconds": coarsening.coarse_seconds(job.run_time),
            "state": coarsening.state_of(job),
            "scores": _scores(record),
            "series": coarsening.series_of(record),
        }

    def _hash(self, *parts: str) -> str:
        return hmac.digest(self._key, "\0".join(parts).encode(), "sha256").hex()[:16]


def _scores(record: JobRecord) -> dict[str, int]:
    scores = score_job(record)._asdict()
    return {name: coarsening.tens(score.value) for name, score in scores.items() if score.value is not None}
