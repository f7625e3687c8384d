"""The evidence of mining in a process's name, arguments and executable."""

import re
from fnmatch import fnmatchcase
from typing import NamedTuple

from forewarn_common.config.regexes import compile_regex
from forewarn_common.config.settings import MiningConfig
from forewarn_common.mining_evidence import Evidence

# T-Rex, GMiner and Rigel are left out: research software has those names too.
_MINER = re.compile(
    r"(?:xmrig|xmr-stak|minerd|wildrig|kdevtmpfsi"
    r"|(?:cpu|cc|cg|bfg|sg|eth|nb|lol|phoenix|teamred|srb|nano|bz|kawpow|nheq|onezero)miner)"
    r"(?:[-_.]?v?\d[\d.]{0,11})?(?:[-_](?:notls|cuda|nvidia|amd|cpu|rx|mo|multi|opt|static|linux|x64|avx\d*|sse\d*))*"
    r"(?:\.(?:exe|bin|sh|py))?",
    re.IGNORECASE,
)
_ADDRESS = (
    r"(?:(?:stratum[12s]?(?:\+(?:tcp|ssl|tls))?|ethproxy|ethstratum)://\S{1,300}"
    r"|[\w.-]{0,100}\b(?:(?:supportxmr|minexmr|2miners|f2pool|nicehash|herominers|c3pool|unmineable|woolypooly|kryptex)"
    r"\.com|(?:nanopool|ethermine)\.org|moneroocean\.stream|hashvault\.pro|xmrpool\.eu)):\d"
)
# Neither is part of a web address: pools have statistics to download.
_POOL = re.compile(rf"(?:(?<![^\s=,\"'])|(?<= -o)){_ADDRESS}", re.IGNORECASE)
_POOL_OPTION = re.compile(rf" (?:-[oP] ?|--?(?:url|pool|server|stratum)\d?[ =])(?i:{_ADDRESS})")
_BASE58 = "[1-9A-HJ-NP-Za-km-z]"
# Monero, Ethereum-style, Bitcoin and Kaspa. A checksum or a sequence has neither their prefix nor mixed case.
_WALLET = re.compile(
    r"(?<![^\s=:\"'])(?:"
    rf"(?={_BASE58}*[a-z])(?={_BASE58}*[A-Z])[48]{_BASE58}{{94}}(?:{_BASE58}{{11}})?"
    r"|0x[0-9a-fA-F]{40}|bc1[qp][02-9ac-hj-np-z]{38}(?:[02-9ac-hj-np-z]{20})?|kaspa:[02-9ac-hj-np-z]{61,63}"
    r")(?!\w)"
)
_KERNEL_THREAD = re.compile(
    r"\[?(?:(?:kworker|ksoftirqd|kthreadd|kswapd|khugepaged|kcompactd|kauditd|kblockd|kdevtmpfs)[a-z]?\d*(?:[/:].*)?"
    r"|(?:migration|watchdog|cpuhp)/\d+|jbd2/.*|rcu_(?:sched|preempt|gp|bh))\]?"
)
_INTERPRETER = re.compile(r"(?:python|pypy|perl|ruby|node|java|julia|R|[bd]?a?sh|zsh)[\d.]*|ld-.*|orterun|prte(?:run)?")
_IN_MEMORY = re.compile(r"/?memfd:|/(?:proc/\w+|dev)/fd/\d+$")
# Whoever hunts for miners or studies them has their addresses as arguments.
_SEARCHER = re.compile(r"(?:z|bz|xz|zstd|pcre2?|u)?[ef]?grep|rg|ag|ack|find|[gm]?awk|sed|jq|curl|wget|aria2c|git")
_WRAPPERS = frozenset({"xargs", "parallel", "srun", "mpirun", "timeout", "time", "sh", "bash"})
_DELETED = " (deleted)"
_NAME_LENGTH = 15  # The kernel cuts a process's name here.


class Program(NamedTuple):
    name: str
    arguments: list[str]
    """With the program's own, which is always there."""
    executable: str
    """Empty if the account may not see it."""

    def names(self) -> set[str]:
        """Return all of its names, including that of a script that it runs."""
        paths = [*self.arguments[: 2 if _INTERPRETER.fullmatch(_base(self.arguments[0])) else 1], self.executable]
        return {self.name, *map(_base, paths)} - {""}

    def is_a_search(self) -> bool:
        """Check whether it only looks for its arguments, or runs a program that does."""
        names = self.names()
        return all(map(_SEARCHER.fullmatch, names)) or (
            not _WRAPPERS.isdisjoint(names)
            and any(_SEARCHER.fullmatch(_base(word)) for argument in self.arguments for word in argument.split())
        )

    def is_allowed(self, settings: MiningConfig) -> bool:
        known_as = [*self.names(), self.executable or self.arguments[0]]
        return any(fnmatchcase(name, pattern) for pattern in settings.allowed_programs for name in known_as)


def signs_of(program: Program, settings: MiningConfig) -> set[Evidence]:
    names = program.names()
    line = "" if program.is_a_search() else " ".join(program.arguments)
    found = {
        Evidence.MINER_NAME: any(map(_MINER.fullmatch, names)),
        Evidence.POOL_ADDRESS: _POOL.search(line),
        Evidence.POOL_OPTION: _POOL_OPTION.search(line),
        Evidence.WALLET: _WALLET.search(line),
        Evidence.SITE_PATTERN: any(
            compile_regex(each).search(text) for each in settings.patterns for text in (line, *names)
        ),
    }
    return {evidence for evidence, is_found in found.items() if is_found} | _disguises(program)


def _disguises(program: Program) -> set[Evidence]:
    found = set()
    if any(map(_KERNEL_THREAD.fullmatch, (program.name, program.arguments[0], _base(program.arguments[0])))):
        found.add(Evidence.KERNEL_THREAD_NAME)
    if any(map(_IN_MEMORY.match, (program.executable, program.name, program.arguments[0]))):
        found.add(Evidence.MEMORY_EXECUTABLE)
    if not found and _is_renamed(program):
        found.add(Evidence.RENAMED)
    if program.executable.endswith(_DELETED) and Evidence.MEMORY_EXECUTABLE not in found:
        found.add(Evidence.DELETED_EXECUTABLE)
    return found


def _is_renamed(program: Program) -> bool:
    # A script's process is named after the script, which follows the interpreter and one option at most.
    if not any(_are_alike(program.name, _base(argument)) for argument in program.arguments[:3]):
        return True
    file = _base(program.executable)
    return bool(file) and not _INTERPRETER.fullmatch(file) and not _are_alike(program.name, file)


def _are_alike(name: str, other: str) -> bool:
    name, other = name.lower(), other.lower()
    return bool(name and other) and (name in other or other[:_NAME_LENGTH] in name)


def _base(path: str) -> str:
    return path.removesuffix(_DELETED).rpartition("/")[2]
