"""Keying the hashes of jobs' folders and scripts, so that whoever has them cannot test guesses at the paths."""

import hmac
import logging
import secrets
from functools import lru_cache
from pathlib import Path

from forewarn_common.config.settings import Config
from forewarn_common.files import read_bytes
from forewarn_common.problems import InputError
from forewarn_common.slurm.jobs import Job

log = logging.getLogger(__name__)

MACHINE_ID = Path("/etc/machine-id")
KEY_ID_LENGTH = 4
"""A hash begins with this many digits that stand for its key. Those of different keys cannot be compared."""

_PURPOSE = b"\0forewarn paths"
_MIN_SECRET = 16
_PROCESS_SECRET = secrets.token_bytes(32)


class PathHasher:
    """The secret is the site's key file, or else the machine's id. With neither, it lasts as long as the process."""

    def __init__(self, config: Config) -> None:
        # A folder is as good as a pseudonym, which `none` does not allow.
        self._is_allowed = config.exporter.user_labels != "none"
        secret = _site_secret(config.exporter.user_hash_key_file) or _machine_secret() or _PROCESS_SECRET
        self._key = hmac.digest(secret, _PURPOSE, "sha256")
        self._key_id = hmac.digest(self._key, b"", "sha256").hex()[:KEY_ID_LENGTH]
        self._cached = lru_cache(maxsize=4096)(self._hash)

    def keyed(self, job: Job) -> Job:
        """Take a job as it was parsed, before its user's name is hidden."""
        if not (job.folder or job.command):
            return job
        return job._replace(folder=self._cached(job.user, job.folder), command=self._cached(job.user, job.command))

    def _hash(self, user: str, digest: str | None) -> str | None:
        """With the user in it, a common name such as `run.sh` cannot be told by how many use it."""
        if not (digest and self._is_allowed):
            return None
        return self._key_id + hmac.digest(self._key, f"{user}\0{digest}".encode(errors="replace"), "sha256").hex()[:12]


def _site_secret(path: Path | None) -> bytes:
    try:
        return read_bytes(path, 1 << 20).strip() if path else b""
    except InputError as error:  # Only `user_labels: hashed` needs the file, and that has its own check.
        log.warning("Hashing paths with this machine's id, since %s %s", path, error.problems[0].cause)
        return b""


def _machine_secret() -> bytes:
    """In a container the file is missing or empty, and during a first boot it says `uninitialized`."""
    try:
        secret = MACHINE_ID.read_bytes().strip()
    except OSError:
        return b""
    return secret if len(secret) >= _MIN_SECRET else b""
