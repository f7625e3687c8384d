"""How bad input is reported: where, why, and what to do about it."""

import errno
import os
import re
import ssl
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches

from forewarn_common.text import printable

_REFUSAL = re.compile(r"certificate verify failed: (.+?) \(_ssl\.c")
# By OpenSSL's message: the extension that Python requires from 3.13 on. Prometheus and curl do without.
_REQUIRED_EXTENSIONS = {
    "CA cert does not include key usage extension": ("authority", "keyUsage=critical,keyCertSign"),
    "Path length given without key usage keyCertSign": ("authority", "keyUsage=critical,keyCertSign"),
    "Basic Constraints of CA cert not marked critical": ("authority", "basicConstraints=critical,CA:TRUE"),
    "Missing Subject Key Identifier": ("authority", "subjectKeyIdentifier=hash"),
    "Missing Authority Key Identifier": ("server", "authorityKeyIdentifier=keyid"),
}


@dataclass(frozen=True)
class Problem:
    file: str
    line: int | None
    cause: str
    fix: str

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return f"{printable(place)}: {printable(self.cause)}\n  fix: {printable(self.fix)}"


class InputError(Exception):
    """Everything found wrong with the user's files. The CLI prints it and exits with status 2."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems


class Problems:
    """Gathers problems from several steps, so that the user hears of all of them in one run."""

    def __init__(self) -> None:
        self._found: list[Problem] = []

    def add(self, problem: Problem) -> None:
        self._found.append(problem)

    @contextmanager
    def gathering(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self._found += error.problems

    def raise_if_any(self) -> None:
        if self._found:
            raise InputError(*dict.fromkeys(self._found))


class BadValueError(ValueError):
    """A wrong value, raised by code that does not know which file and line it came from."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause)
        self.cause = cause
        self.fix = fix


class LineError(BadValueError):
    """A fault in a file, raised by code that knows the line but not the file's name."""

    def __init__(self, line: int | None, cause: str, fix: str) -> None:
        super().__init__(cause, fix)
        self.line = line


@contextmanager
def in_file(name: object) -> Iterator[None]:
    """Turn a LineError into an InputError that names the file."""
    try:
        yield
    except LineError as error:
        raise InputError(Problem(str(name), error.line, error.cause, error.fix)) from None


def closest(word: str, choices: Iterable[str]) -> str | None:
    """Find the choice that `word` is probably a misspelling of."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    matches = get_close_matches(word.lower()[:100], by_lower_case, n=1, cutoff=0.7)
    return by_lower_case[matches[0]] if matches else None


def suggest(word: str, choices: Iterable[str]) -> str:
    """Word a fix for an unknown name: the likely one, or else all of them."""
    choices = list(choices)
    match = closest(word, choices)
    return f"did you mean `{match}`?" if match else f"use one of: {', '.join(choices)}"


def describe_error(error: BaseException) -> str:
    """Say what went wrong without Python's wrapping."""
    if tls_error := _tls_error_behind(error):
        return refused_certificate(str(tls_error)) or str(tls_error)
    if isinstance(error, TimeoutError):
        return "no answer in time"
    if isinstance(error, OSError) and error.errno and error.errno in errno.errorcode:
        return os.strerror(error.errno).lower()
    return str(error) or type(error).__name__


def refused_certificate(text: str) -> str:
    """Say why a certificate was refused, if the text quotes such an error."""
    if (match := _REFUSAL.search(text)) is None:
        return ""
    cause = f"certificate verify failed: {match[1]}"
    if match[1] not in _REQUIRED_EXTENSIONS:
        return cause
    whose, extension = _REQUIRED_EXTENSIONS[match[1]]
    return f"{cause}. Python 3.13 and later refuse that: issue the {whose}'s certificate again with `{extension}`"


def _tls_error_behind(error: BaseException) -> ssl.SSLError | None:
    """Find the TLS error in a chain. aiohttp copies its number, which would read as "operation not permitted"."""
    deeper = _tls_error_behind(error.__cause__) if error.__cause__ else None
    return deeper or (error if isinstance(error, ssl.SSLError) else None)
