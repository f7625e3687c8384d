"""Replacing users' names with pseudonyms, or leaving them out, as `exporter.user_labels` asks."""

import hmac
import re
from collections.abc import Callable, Container, Iterable
from dataclasses import replace
from functools import lru_cache

from forewarn_common.accounts import is_system_account, uid_of
from forewarn_common.config.settings import Config
from forewarn_common.files import read_bytes
from forewarn_common.problems import InputError
from forewarn_common.slurm.events import Event
from forewarn_common.slurm.jobs import ROOT, Job
from forewarn_common.slurm.waits import Wait

Pseudonymizer = Callable[[str], str]

NAMELESS = "*"

_DAEMONS = frozenset({"root", "slurm"})
_BELOW_HOMES = re.compile(r"(?i)/(?:[\w.-]*home(?:s|dirs?)?[_-]?|users?|u|people)\d*/(.*)")
# A name may have dots and dashes. Slurm numbers a reservation that it names after its user, as `ana_3`.
_WORDS = tuple(map(re.compile, (r"[\w.-]+", r"(?<![\w.-])[\w.-]+(?=_\d+\b)", r"[^\W_]+")))


def load_pseudonymizer(config: Config) -> Pseudonymizer | None:
    """Return the function from a user's name to its pseudonym, or None if names stay as they are."""
    settings = config.exporter
    if settings.user_labels == "plain":
        return None
    if settings.user_labels == "none":
        return lambda _: ""
    path = settings.user_hash_key_file
    assert path is not None  # `load_config` sees to that.
    try:
        key, fault = read_bytes(path, 1 << 20).strip(), "is empty"
    except InputError as error:
        key, fault = b"", error.problems[0].cause
    if not key:
        cause = f"user_hash_key_file: {path} {fault}"
        fix = "name a file with a secret, such as from `openssl rand -hex 32`"
        raise InputError(config.problem(("exporter", "user_hash_key_file"), cause, fix))
    return lru_cache(maxsize=1 << 16)(lambda user: user and hmac.digest(key, user.encode(), "sha256").hex()[:12])


class Mentions:
    """Hides users' names inside other text: a home's mount point, a personal account, a drain reason."""

    def __init__(self, pseudonymize: Pseudonymizer) -> None:
        self._pseudonymize = pseudonymize
        self._users: set[str] = set()
        # The same few texts come from every node, at every poll.
        self.hide = lru_cache(maxsize=1 << 14)(self._hide)
        self.hide_in_mount = lru_cache(maxsize=1 << 14)(self._hide_in_mount)

    def learn(self, users: Iterable[str]) -> None:
        """Add Slurm's users, who may have no account on this machine."""
        if new := {user for user in set(users) - self._users - _DAEMONS if not user.isdecimal()}:
            self._users |= new
            self.hide.cache_clear()
            self.hide_in_mount.cache_clear()

    def learn_from_pseudonyms(self, texts: Iterable[str], pseudonyms: Container[str]) -> None:
        """Add the users who are named in these texts and are known only by their pseudonyms."""
        words = set().union(*map(words_in, texts))
        self.learn(word for word in words if (pseudonym := self._pseudonymize(word)) and pseudonym in pseudonyms)

    def hide_in_job(self, job: Job) -> Job:
        if job.cancelled_by and job.cancelled_by != ROOT:
            job = job._replace(cancelled_by=self._pseudonymize(job.cancelled_by) or None)
        if job.unix_group:  # Most are named after a user, or after the head of a lab who runs no job.
            job = job._replace(unix_group=self._pseudonymize(job.unix_group) or None)
        return job._replace(user=self._pseudonymize(job.user), account=self.hide(job.account))

    def hide_in_event(self, event: Event) -> Event:
        job, node = event.job, event.node
        return event._replace(
            job=job and self.hide_in_job(job),
            node=node and node._replace(reason=self.hide(node.reason)),
            # Such a line can hold uids, paths and names in any form.
            kernel=event.kernel and event.kernel._replace(text=""),
        )

    def hide_in_wait(self, wait: Wait) -> Wait:
        """An account, a QoS or a reservation can be named after a person, and a site can write its own reason."""
        cause, hide = wait.cause, self.hide_people
        limit = cause.limit and replace(cause.limit, holder=hide(cause.limit.holder))
        reservation = cause.reservation and replace(cause.reservation, name=hide(cause.reservation.name))
        return replace(wait, cause=replace(cause, reason=self.hide(cause.reason), limit=limit, reservation=reservation))

    def hide_in_output(self, text: str) -> str:
        """A program's output can name any account, and any home."""
        homes = set().union(*map(below_homes, text.split()))
        return self._replace(text, lambda word: word in homes or word in self._users or _is_person(word))

    def hide_people(self, text: str) -> str:
        """Hide this machine's people too, as in the name of a user's own group."""
        return self._replace(text, lambda word: word in self._users or _is_person(word))

    def hide_quota_name(self, kind: str, name: str) -> str:
        if kind == "folder":
            return self.hide_in_mount(name, "")[0]
        # A user's own group usually has the user's id.
        if kind == "user" or (kind == "group" and name.isdecimal()):
            return self._pseudonymize(name) or NAMELESS
        return self.hide_people(name)

    def _hide(self, text: str) -> str:
        return self._replace(text, self._users.__contains__)

    def _hide_in_mount(self, mountpoint: str, source: str) -> tuple[str, str]:
        """The mount point's result must not depend on the source, which only some of its series have."""
        homes = below_homes(mountpoint)

        def is_user(word: str) -> bool:
            return word in homes or word in self._users or _is_person(word)

        # `/apps` is nobody's, even where an account of that name looks after it.
        top, slash, rest = mountpoint.removeprefix("/").partition("/")
        hidden = f"/{self.hide(top)}{slash}{self._replace(rest, is_user)}"
        if hidden != mountpoint:
            homes |= below_homes(source)
        return hidden, self._replace(source, is_user)

    def _replace(self, text: str, is_user: Callable[[str], bool]) -> str:
        for words in _WORDS:
            text = words.sub(
                lambda word: (self._pseudonymize(word[0]) or NAMELESS) if is_user(word[0]) else word[0], text
            )
        return text


def words_in(text: str) -> set[str]:
    """Return the parts of a text that might be a user's name."""
    return {word for words in _WORDS for word in words.findall(text)}


def below_homes(path: str) -> set[str]:
    """Return the words that follow a folder of homes, as `ana` does in `/home/ana` and `/users/physics/ana`."""
    match = _BELOW_HOMES.search(path)
    return set(_WORDS[0].findall(match[1])) if match else set()


@lru_cache(maxsize=1 << 16)
def _is_person(name: str) -> bool:
    return name not in _DAEMONS and (uid := uid_of(name)) is not None and not is_system_account(uid)
