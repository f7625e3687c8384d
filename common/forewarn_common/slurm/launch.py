"""How a job was launched: from which folder, with which script, and after which other jobs.

squeue and sacct say this in different words, and both must give the same result. No path is kept, only its digest.
"""

import hashlib
import re
from collections import deque
from functools import lru_cache
from typing import NamedTuple

from forewarn_common.problems import InputError
from forewarn_common.slurm.sbatch import Word, take_options

# Any other ending could be a private part of the script's name.
EXTENSIONS = frozenset((
    *("sh", "bash", "csh", "tcsh", "ksh", "zsh", "slurm", "slrm", "sl", "sbatch", "sb", "batch", "job", "sub"),
    *("submit", "script", "run", "cmd", "pbs", "qsub", "txt", "py", "r", "pl", "jl", "m", "exe", "x"),
))  # fmt: skip

_DEPENDENCY_KIND = re.compile(r"\b(?:after(?:any|burstbuffer|corr|notok|ok)?|singleton)\b")
_MAX_WORDS = 200


class Launch(NamedTuple):
    """The fields of a `Job` that have these names."""

    folder: str | None = None
    command: str | None = None
    extension: str | None = None
    dependency: str | None = None


@lru_cache(maxsize=4096)
def launch_from_squeue(folder: str, command: str, dependency: str) -> Launch:
    """Some releases print the script's arguments after it, and none quotes a space in its path."""
    kinds = _kinds(dependency) if dependency else None
    if not command:
        return Launch(_folder(folder), dependency=kinds)
    script = "" if command == "(null)" else command.removeprefix(folder).partition(" ")[0]
    return Launch(_folder(folder), *_script(script), kinds)


def launch_from_sacct(folder: str, submit_line: str, name: str) -> Launch:
    """The line has no quotes, so the values that are known to hold spaces are taken out before it is split."""
    for value in (folder, name):
        if " " in value:
            submit_line = submit_line.replace(value, "_")
    words = deque(Word(text, "SubmitLine") for text in submit_line.split(maxsplit=_MAX_WORDS)[1:])
    try:
        options = {option.name: option.value.text for option in take_options(words)} if submit_line else None
    except InputError:
        options = None
    if options is None:
        return Launch(_folder(folder))
    script = words[0].text if words and "wrap" not in options else ""
    dependency = options.get("dependency", "")
    # Slurm takes a bare job id for `afterany`.
    return Launch(_folder(folder), *_script(script), "afterany" if dependency.isdecimal() else _kinds(dependency))


def _folder(path: str) -> str | None:
    return _digest(path.rstrip("/")) if path.startswith("/") else None


def _script(path: str) -> tuple[str, str]:
    """Return the command and the extension. Only the file's name counts, since sacct may give a relative path."""
    name = path.rpartition("/")[2]
    extension = name.rpartition(".")[2].lower() if "." in name else "none"
    return _digest(name), extension if extension in EXTENSIONS or extension == "none" else "other"


def _kinds(dependency: str) -> str:
    return ",".join(sorted(set(_DEPENDENCY_KIND.findall(dependency))))


@lru_cache(maxsize=4096)
def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()
