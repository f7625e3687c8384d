"""sbatch's options, sorted as its getopt does."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from forewarn_common.problems import InputError, Problem
from forewarn_common.text import shorten

# Options that say nothing of the request are here too: they decide what an abbreviation means, and what is a value.
_WITH_VALUE = """
    account:A acctg-freq array:a batch bb bbf begin:b chdir:D cluster cluster-constraint clusters:M comment
    constraint:C container container-id container-type core-spec:S cores-per-socket cpu-freq cpus-per-gpu
    cpus-per-task:c deadline delay-boot dependency:d distribution:m error:e exclude:x export export-file extra
    extra-node-info:B gid gpu-bind gpu-freq gpus:G gpus-per-node gpus-per-socket gpus-per-task gres gres-flags hint
    input:i job-name:J
    kill-on-invalid-dep licenses:L mail-type mail-user mcs-label mem mem-bind mem-per-cpu mem-per-gpu mincpus network
    nodefile:F nodelist:w nodes:N ntasks:n ntasks-per-core ntasks-per-gpu ntasks-per-node ntasks-per-socket open-mode
    output:o partition:p power prefer priority profile qos:q reservation segment signal sockets-per-node switches
    tasks-per-node thread-spec threads-per-core time:t time-min tmp tres-bind tres-per-task uid wait-all-nodes
    wckey wrap
"""
_WITHOUT_VALUE = """
    contiguous exclusive get-user-env help:h hold:H ignore-pbs nice no-kill:k no-requeue oom-kill-step overcommit:O
    oversubscribe:s parsable propagate quiet:Q reboot requeue spread-job stepmgr test-only usage use-min-nodes
    verbose:v version:V wait:W
"""
_ENTRIES = [entry.partition(":") for entry in (_WITH_VALUE + _WITHOUT_VALUE).split()]
_NAMES = [name for name, _, _ in _ENTRIES]
_LETTERS = {letter: name for name, _, letter in _ENTRIES if letter}
_TAKE_A_VALUE = frozenset(entry.partition(":")[0] for entry in _WITH_VALUE.split())
_ALIASES = {"cluster": "clusters", "tasks-per-node": "ntasks-per-node"}

UNKNOWN = ""
"""The name of an option that a site's plugin or a later Slurm may know."""


class Word(NamedTuple):
    text: str
    file: str
    line: int | None = None

    def error(self, cause: str, fix: str) -> InputError:
        return InputError(Problem(self.file, self.line, cause, fix))


class Option(NamedTuple):
    name: str
    value: Word


def take_options(words: deque[Word]) -> list[Option]:
    """Take words from the left, up to the first that is neither an option nor an option's value."""
    options = []
    while words and words[0].text.startswith("-") and words[0].text != "-":
        word = words.popleft()
        if word.text == "--":
            break
        for name, attached in _long(word) if word.text.startswith("--") else _short(word):
            if attached is not None or name not in _TAKE_A_VALUE:
                value = word._replace(text=attached or "")
            elif words:
                value = words.popleft()
            else:
                raise word.error(f"`{shorten(word.text)}` has no value", f"write `--{name}=VALUE`")
            options.append(Option(_ALIASES.get(name, name), value))
    return options


def _long(word: Word) -> Iterable[tuple[str, str | None]]:
    written, equals, value = word.text[2:].partition("=")
    names = [written] if written in _NAMES else [name for name in _NAMES if name.startswith(written)]
    if len(names) > 1:
        raise word.error(f"`--{written}` is ambiguous", f"write one of --{', --'.join(names[:8])}")
    return [(names[0] if names else UNKNOWN, value if equals else None)]


def _short(word: Word) -> Iterator[tuple[str, str | None]]:
    for end, letter in enumerate(word.text[1:], 2):
        name = _LETTERS.get(letter, UNKNOWN)
        if name in _TAKE_A_VALUE or name in (UNKNOWN, "no-kill"):  # The rest of the word is its value.
            yield name, word.text[end:] or None
            return
        yield name, None
