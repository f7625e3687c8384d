"""Turning a request into a line for session.sh, and its output into a reply. No I/O."""

import re
import secrets
import shlex

from forewarn_common.text import shorten
from forewarn_common.transport import CommandResult, MountUsage, Reply, Request, TransportError

MAX_REPLY_BYTES = 128 << 20
MOUNT_TIMEOUT = 5.0

_SAFE_GLOB = re.compile(r"/[\w/.,:*?\[\]!-]+", re.ASCII)
_ONE_FILE = re.compile(r"^\.([^\0\n]+)\0(.*\n(?:\.\1\0.*\n)*)", re.MULTILINE)
_MOUNT_USAGE = re.compile(r"(\d+) (\d+) (-?\d+) (\d+) (-?\d+) \.(.*)", re.DOTALL)
_MOUNT_ESCAPES = {ord(c): f"\\{ord(c):03o}" for c in " \t\n\\"}


class Exchange:
    """One request and the bytes that answer it."""

    def __init__(self, request: Request, timeout: float) -> None:
        self._request = request
        self._timeout = timeout
        self._mount_timeout = min(timeout, MOUNT_TIMEOUT)
        self._mark = secrets.token_hex(12)
        self._last_line = f"\n{self._mark} end\n".encode()
        self._received = bytearray()

    @property
    def deadline(self) -> float:
        """Seconds after which even a host on which every probe hangs would have answered."""
        return self._timeout * (1 + len(self._request.commands)) + 2 * self._mount_timeout + 1

    def script(self) -> bytes:
        request = self._request
        calls = [f"begin {self._mark}"]
        if request.files:
            if unsafe := [path for path in request.files if not _SAFE_GLOB.fullmatch(path)]:
                raise ValueError(f"not a plain path or wildcard: {unsafe[0]!r}")
            calls.append(f"files {self._timeout} " + " ".join(f".{path}" for path in request.files))
        if request.mounts_except:
            calls.append(f"mounts {self._mount_timeout} {shlex.quote(request.mounts_except)}")
        calls += [shlex.join(["run", c.name, str(self._timeout), *c.argv]) for c in request.commands]
        return "; ".join([*calls, "end_part end\n"]).encode()

    def receive(self, data: bytes) -> bool:
        """Take the next bytes, and tell whether the reply is complete. Empty data means the shell has gone."""
        if not data:
            raise EOFError(self._last_words())
        searched = max(len(self._received) - len(self._last_line), 0)
        self._received += data
        if len(self._received) > MAX_REPLY_BYTES:
            raise TransportError(f"the reply is larger than the limit of {MAX_REPLY_BYTES >> 20} MiB")
        return self._received.find(self._last_line, searched) >= 0

    def reply(self) -> Reply:
        # Whatever a login script printed comes before the first mark, and is dropped with it.
        pieces = re.split(f"\n{self._mark} (\\w+)\n", self._received.decode(errors="replace"))[2:]
        parts = iter(zip(pieces[0::2], pieces[1::2], strict=False))
        files, mounts, commands = {}, {}, {}
        try:
            if self._request.files:
                text, status = next(parts)
                if status != "ok":
                    raise TransportError(f"reading /proc and /sys took more than {self._timeout:g}s")
                files = _parse_files(text)
            if self._request.mounts_except:
                mounts = _parse_mounts(next(parts)[0])
            for command in self._request.commands:
                (stdout, status), (stderr, ending) = next(parts), next(parts)
                while ending == "late":  # The time ran out just as the command ended.
                    _, ending = next(parts)
                finished = status.isdigit()
                commands[command.name] = CommandResult(int(status), stdout, stderr) if finished else CommandResult(None)
        except StopIteration:
            raise TransportError("the reply is incomplete") from None
        return Reply(files, commands, mounts)

    def _last_words(self) -> str:
        if self._mark.encode() in self._received:
            return "the reply was cut short"
        lines = self._received[-1000:].decode(errors="replace").strip().splitlines()
        return f"the shell ended, saying: {shorten(lines[-1], 200)}" if lines else "the shell ended"


def _parse_files(text: str) -> dict[str, str]:
    return {path: lines.replace(f"\n.{path}\0", "\n") for path, lines in _ONE_FILE.findall(text)}


def _parse_mounts(text: str) -> dict[str, MountUsage | None]:
    mounts: dict[str, MountUsage | None] = {}
    for record in text.split("\0"):
        if record.startswith("hung "):
            mounts[record.removeprefix("hung ")] = None
        elif match := _MOUNT_USAGE.fullmatch(record):
            block, blocks, available, inodes, free_inodes = (max(int(n), 0) for n in match.groups()[:5])
            usage = MountUsage(block * blocks, block * available, inodes, free_inodes)
            mounts[match[6].translate(_MOUNT_ESCAPES)] = usage
    return mounts
