"""Turning a request into a line for session.sh, and its output into a reply. No I/O."""

import re
import secrets
import shlex
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from forewarn_common.text import shorten
from forewarn_common.transport import CommandResult, MountUsage, Reply, Request, TransportError
from forewarn_exporter.node.mounts import escape
from forewarn_exporter.transports import globs

MAX_REPLY_BYTES = 128 << 20
MAX_PROCESSES = 4096
# Mounts, devices and processes answer in milliseconds unless they hang, and the rest of the poll waits for them.
PROBE_TIMEOUT = 5.0

_NO_LINE = "^x$x"
_OF_A_PROCESS = re.compile(r"/proc/\d")
_MOUNT_USAGE = re.compile(r"(\d{1,20}) (\d{1,20}) (-?\d{1,20}) (\d{1,20}) (-?\d{1,20}) \.(.*)", re.DOTALL)


class Exchange:
    """One request and the bytes that answer it."""

    def __init__(self, request: Request, timeout: float) -> None:
        self._request = request
        self._timeout = timeout
        self._mark = secrets.token_hex(12)
        self._last_line = f"\n{self._mark} end\n".encode()
        self._received = bytearray()

    @property
    def deadline(self) -> float:
        """Seconds after which even a host on which every probe hangs would have answered."""
        probes = 3 + len(_device_groups(self._request))
        return self._timeout * (1 + len(self._request.commands)) + probes * self.probe_timeout + 1

    @property
    def probe_timeout(self) -> float:
        return min(self._timeout, PROBE_TIMEOUT)

    @property
    def size(self) -> int:
        return len(self._received)

    def discard(self) -> None:
        """An error's traceback can keep the exchange alive until the next poll, or longer."""
        self._received = bytearray()

    def script(self) -> bytes:
        return f"begin {self._mark} {_calls(self._request, self._timeout)}\n".encode()

    def receive(self, data: bytes) -> bool:
        """Take the next bytes, and return whether the reply is complete. Empty data means the shell has gone."""
        if not data:
            raise EOFError(self._why_it_ended())
        searched = max(len(self._received) - len(self._last_line), 0)
        self._received += data
        if len(self._received) > MAX_REPLY_BYTES:
            raise TransportError(f"the reply is larger than the limit of {MAX_REPLY_BYTES >> 20} MiB")
        return self._received.find(self._last_line, searched) >= 0

    def reply(self, sent_at: float, received_at: float) -> Reply:
        request, parts = self._request, self._parts()
        files: dict[str, str] = {}
        mounts, commands, late = {}, {}, set[str]()
        try:
            for command in request.commands:
                (stdout, status), (stderr, ending) = next(parts), next(parts)
                while ending == "late":  # The time ran out just as the command ended.
                    _, ending = next(parts)
                has_ended = re.fullmatch("[0-9]{1,3}", status)
                commands[command] = CommandResult(int(status), stdout, stderr) if has_ended else CommandResult(None)
            if request.mounts_except or request.folders:
                mounts = _parse_mounts(next(parts)[0])
            groups = list(_device_groups(request).values())
            groups += [(group,) for group in ("processes", "files") if getattr(request, group)]
            for group in groups:
                text, status = next(parts)
                if status == "ok":
                    files |= _parse_files(text)
                else:
                    late.update(group)
        except StopIteration:
            raise TransportError("the reply is incomplete") from None
        if "files" in late:
            raise TransportError(f"reading /proc and /sys took more than {self._timeout:g}s")
        return Reply(files, commands, mounts, frozenset(late), sent_at, received_at)

    def _parts(self) -> Iterator[tuple[str, str]]:
        """Yield each part's text and status. What a login script printed is before the first mark, and dropped."""
        received, marker = memoryview(self._received), f"\n{self._mark} ".encode()
        start = self._received.find(b"\n", self._received.find(marker) + 1) + 1
        while (end := self._received.find(marker, start)) >= 0:
            following = self._received.find(b"\n", end + 1) + 1
            status = str(received[end + len(marker) : following - 1], "latin-1")
            if status != "abandoned":  # The same is read again, with a time limit.
                yield str(received[start:end], "utf-8", "replace"), status
            start = following

    def _why_it_ended(self) -> str:
        if self._mark.encode() in self._received:
            return "the reply was cut short"
        lines = self._received[-1000:].decode(errors="replace").strip().splitlines()
        return f"the shell ended, saying: {shorten(lines[-1], 200)}" if lines else "the shell ended"


@lru_cache(maxsize=256)
def _calls(request: Request, timeout: float) -> str:
    """What may be slow comes first, so that the counters in the files are fresh when they arrive."""
    calls, probe_timeout = (
        [f"{MAX_PROCESSES} {shlex.quote(request.unread_lines or _NO_LINE)}"],
        min(timeout, PROBE_TIMEOUT),
    )
    for command in request.commands:
        run, name = "run" if command.has_errors else "run_quietly", re.sub(r"\W", "_", command.name or command.argv[0])
        calls.append(shlex.join([run, name, str(min(command.timeout or timeout, timeout)), *command.argv]))
    if request.mounts_except:
        calls.append(f"mounts {probe_timeout} {shlex.quote(request.mounts_except)} {int(request.same_mounts)}")
    elif request.folders:
        calls.append(f"folders {probe_timeout} {shlex.join(request.folders)}")
    for name, paths in _device_groups(request).items():
        calls.append(f"files {name} {probe_timeout} {globs.words(paths)}")
    wanted = request.processes
    if walk := globs.walk(request.files, wanted.listed_in if wanted else ()):
        calls.append(walk)
    if wanted:
        calls.append(shlex.join(["processes", str(probe_timeout), wanted.daemon, " ".join(wanted.files)]))
    if request.files:
        calls.append(f"plain_files {timeout}")
    return "; ".join([*calls, "end_part end", "send"])


def _device_groups(request: Request) -> dict[str, tuple[str, ...]]:
    """Return the device files by the name of the probe that reads them. A kind of device is a folder in /sys/class."""
    if not request.devices_apart:
        return {"devices": request.device_files} if request.device_files else {}
    groups: dict[str, tuple[str, ...]] = defaultdict(tuple)
    for path in request.device_files:
        groups["_".join(["devices", *re.findall(r"[a-z]+", path)[: 1 if _OF_A_PROCESS.match(path) else 3]])] += (path,)
    return groups


def _parse_files(text: str) -> dict[str, str]:
    files: dict[str, list[str]] = {}
    last, lines = "", list[str]()
    for row in text.split("\n"):
        path, is_of_a_file, line = row.partition("\0")
        if is_of_a_file:
            if path != last:
                last, lines = path, []
                files[path] = lines
            lines.append(line)
    return {path[1:]: "\n".join(lines) + "\n" for path, lines in files.items() if path[:1] == "."}


def _parse_mounts(text: str) -> dict[str, MountUsage | None]:
    mounts: dict[str, MountUsage | None] = {}
    for record in text.split("\0"):
        if record.startswith("hung "):
            mounts[record.removeprefix("hung ")] = None
        elif match := _MOUNT_USAGE.fullmatch(record):
            block, blocks, available, inodes, free_inodes = map(int, match.groups()[:5])
            usage = MountUsage(block * blocks, block * max(available, 0), inodes, max(free_inodes, 0))
            mounts[escape(match[6])] = usage
    return mounts
