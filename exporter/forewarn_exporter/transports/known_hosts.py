"""Trusted host keys, parsed once for thousands of connections and again whenever a file changes."""

import logging
import os
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import asyncssh

log = logging.getLogger(__name__)


def load_known_hosts(paths: Iterable[Path]) -> asyncssh.SSHKnownHosts:
    readable = [path for path in map(Path.expanduser, paths) if path.is_file() and os.access(path, os.R_OK)]
    return _parse(tuple((path, path.stat().st_mtime_ns, path.stat().st_size) for path in readable))


@lru_cache(maxsize=8)
def _parse(versions: tuple[tuple[Path, int, int], ...]) -> asyncssh.SSHKnownHosts:
    known_hosts = asyncssh.SSHKnownHosts()
    for path, _, _ in versions:
        for number, line in enumerate(path.read_text("utf-8-sig", errors="replace").splitlines(), start=1):
            try:
                known_hosts.load(line)
            except ValueError:
                log.warning("%s:%d: not a known_hosts entry; ignored", path, number)
    return known_hosts
