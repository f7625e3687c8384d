"""Inspecting a node's busy processes, and finding evidence of mining in their names, arguments and executables."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from forewarn_common.config.regexes import compile_regex
from forewarn_common.config.settings import MiningConfig
from forewarn_common.mining_evidence import Evidence
from forewarn_common.transport import Reply, script
from forewarn_exporter.mining.connections import Sockets, read_sockets, wanted_lines
from forewarn_exporter.node.processes import Process, memory_of, process_in, uid_of
from forewarn_exporter.replies import output_of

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

TIMEOUT = 5

# First lines that each come after their file's path, so that a command line cannot pose as another process's.
# Then an empty line, and then links, which may hold anything but a NUL.
# To list the connections, the kernel searches all of a huge table. Its counts of them say whether that is needed.
_SCRIPT = r"""wanted=$1 inodes=$2 known_counts=$3 files= statuses= links= counts= tables=; shift 3
for pid; do
    files="$files ./proc/$pid/stat ./proc/$pid/cmdline" links="$links ./proc/$pid/exe"
    statuses="$statuses ./proc/$pid/status"
done
while read -r protocol _ _ _ _ active passive _ _ established _; do
    case $protocol$active in Tcp:[0-9]*) counts=$active,$passive,$established && break ;; esac
done <./proc/net/snmp
printf './proc/net/snmp\0%s\n' "$counts"
[ "$counts" = "${known_counts:-none}" ] || tables='./proc/net/tcp ./proc/net/tcp6'
[ -z "$files" ] || grep -asH --null -m 16 '' $files | cut -b -4096
grep -asH --null -E "^Uid:|^RssAnon:|$wanted" $statuses $tables
echo
[ -z "$links" ] || find $links -maxdepth 0 -printf '%p\0%l\0'
set --
for inode in $inodes; do set -- "$@" -o -lname "socket:?$inode?"; done
[ -z "$inodes" ] || timeout --foreground 2 find ./proc/[0-9]*/fd -maxdepth 1 \( -false "$@" \) -printf '%p\0%l\0'
true"""
_LINE = re.compile(r"^\.(/proc/[\w/]+)\0(.*)", re.MULTILINE)
_LINK = re.compile(r"\./proc/(\d+)/(exe|fd/\d+)\0([^\0]*)\0")
_SOCKET = re.compile(r"socket:\[(\d+)\]")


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
        return any(
            fnmatchcase(name, pattern)
            for pattern in settings.allowed_programs
            for name in (*self.names(), self.executable or self.arguments[0])
        )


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
    return {evidence for evidence, is_found in found.items() if is_found} | _signs_of_hiding(program)


def _signs_of_hiding(program: Program) -> set[Evidence]:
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


class Inspected(NamedTuple):
    process: Process
    uid: int
    program: Program
    memory_bytes: int


class InspectionResult(NamedTuple):
    processes: dict[int, Inspected]
    sockets: Sockets
    holders: dict[int, set[int]]
    """The processes that have a socket open, by its inode, as far as the account may see."""
    tcp_counts: str
    """Changes when any connection is opened or closed. Empty if unknown, or if one is on a pool's port."""


class Inspection:
    """The command that inspects some processes and the connections, and the parser of its output."""

    def __init__(
        self, pids: Iterable[int], inodes: Iterable[int], settings: MiningConfig, tcp_counts: str = ""
    ) -> None:
        """`tcp_counts` are the last inspection's. While they stay the same, there are still no connections to list."""
        self._pids, self._settings = sorted(pids), settings
        arguments = (wanted_lines(settings), " ".join(map(str, inodes)), tcp_counts, *map(str, self._pids))
        self.command = script("inspection", _SCRIPT, *arguments, timeout=TIMEOUT)

    def read(self, reply: Reply) -> InspectionResult:
        files: dict[str, str] = defaultdict(str)
        lines, _, links = f"\n{output_of(reply, self.command)}".partition("\n\n")
        for path, line in _LINE.findall(lines):
            files[path] += line + "\n"
        executables, holders = {}, defaultdict(set)
        for pid, link, target in _LINK.findall(links):
            if link == "exe":
                executables[int(pid)] = target
            elif socket := _SOCKET.fullmatch(target):
                holders[int(socket[1])].add(int(pid))
        processes = {pid: one for pid in self._pids if (one := _inspected(files, pid, executables.get(pid, "")))}
        table = (files["/proc/net/tcp"] + files["/proc/net/tcp6"]).splitlines()
        counts = "" if any(" 01 " in line for line in table) else files["/proc/net/snmp"].strip()
        return InspectionResult(processes, read_sockets(table, self._settings), holders, counts)


def _inspected(files: Mapping[str, str], pid: int, executable: str) -> Inspected | None:
    process, uid = process_in(files, pid), uid_of(files, pid)
    # A real kernel thread has no command line, nor has a process that has ended.
    line = files.get(f"/proc/{pid}/cmdline", "").removesuffix("\n")
    if process is None or uid is None or not line:
        return None
    program = Program(process.name, line.rstrip("\0").split("\0"), executable)
    return Inspected(process, uid, program, memory_of(files, pid))
