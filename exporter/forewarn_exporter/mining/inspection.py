"""Inspecting some of a node's processes and its connections: the command to run, and parsing its output."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from forewarn_common.config.settings import MiningConfig
from forewarn_common.transport import Command, Reply
from forewarn_exporter.mining.connections import Sockets, read_sockets, wanted_lines
from forewarn_exporter.mining.signs import Program
from forewarn_exporter.node.processes import Process, process_in, uid_of
from forewarn_exporter.replies import output_of

TIMEOUT = 5

# First lines that each come after their file's path, so that a command line cannot pose as another process's.
# Then an empty line, and then links, which may hold anything but a NUL.
_SCRIPT = r"""wanted=$1 inodes=$2 files= links=; shift 2
for pid; do files="$files ./proc/$pid/stat ./proc/$pid/status ./proc/$pid/cmdline" links="$links ./proc/$pid/exe"; done
[ -z "$files" ] || grep -asH --null -m 16 '' $files | cut -b -4096
grep -sH --null -E "$wanted" ./proc/net/tcp ./proc/net/tcp6
echo
[ -z "$links" ] || find $links -maxdepth 0 -printf '%p\0%l\0'
set --
for inode in $inodes; do set -- "$@" -o -lname "socket:?$inode?"; done
[ -z "$inodes" ] || timeout --foreground 2 find ./proc/[0-9]*/fd -maxdepth 1 \( -false "$@" \) -printf '%p\0%l\0'
true"""
_LINE = re.compile(r"^\.(/proc/[\w/]+)\0(.*)", re.MULTILINE)
_LINK = re.compile(r"\./proc/(\d+)/(exe|fd/\d+)\0([^\0]*)\0")
_SOCKET = re.compile(r"socket:\[(\d+)\]")


class Inspected(NamedTuple):
    process: Process
    uid: int
    program: Program


class Findings(NamedTuple):
    processes: dict[int, Inspected]
    sockets: Sockets
    holders: dict[int, set[int]]
    """The processes that have a socket open, by its inode, as far as the account may see."""


class Inspection:
    def __init__(self, pids: Iterable[int], inodes: Iterable[int], settings: MiningConfig) -> None:
        self._pids, self._settings = sorted(pids), settings
        arguments = (wanted_lines(settings), " ".join(map(str, inodes)), *map(str, self._pids))
        # Not plain `sh`: a command line can hang, and that must not keep the search for strays from starting.
        self.command = Command(("/bin/sh", "-c", _SCRIPT, "sh", *arguments), TIMEOUT)

    def read(self, reply: Reply) -> Findings:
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
        return Findings(processes, read_sockets(table, self._settings), holders)


def _inspected(files: Mapping[str, str], pid: int, executable: str) -> Inspected | None:
    process, uid = process_in(files, pid), uid_of(files, pid)
    # A real kernel thread has no command line, nor has a process that has ended.
    line = files.get(f"/proc/{pid}/cmdline", "").removesuffix("\n")
    if process is None or uid is None or not line:
        return None
    return Inspected(process, uid, Program(process.name, line.rstrip("\0").split("\0"), executable))
