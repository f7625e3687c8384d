"""Commands that run beside a shell's polls, and whose reports arrive at any point of its output."""

import asyncio
import base64
import math
import re
import secrets
import shlex
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from forewarn_common.service import wait_at_most
from forewarn_common.transport import Command, CommandResult

# How long after its time limit a command's output is still read, and how long after it a silent run is given up.
_LINGER, _GRACE = 2, 15
_MAX_REPORT_BYTES = 1024
_STATUSES_OF_TIMEOUT = (124, 137)
_BASE64 = rb"(?:@{4})*(?:@{2}==|@{3}=)?".replace(b"@", b"[A-Za-z0-9+/]")


@dataclass
class _Run:
    command: Command
    seconds: float
    started: float
    given_up_at: float = math.inf
    status: int | None = None
    parts: dict[bytes, bytes] = field(default_factory=dict)

    def result(self) -> CommandResult:
        stdout, stderr = (self.parts.get(name, b"").decode(errors="replace") for name in (b"out", b"err"))
        return CommandResult(self.status, stdout, stderr)


class BackgroundRuns:
    """Those of one shell. session.sh reports on each in three lines: its output, its errors and its end."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._mark = secrets.token_hex(12)
        self._opening = f"\x01{self._mark} ".encode()
        self._report = re.compile(self._opening + rb"(\d+) (?:(out|err) (%b)|end (\d{0,3}) (\d*))\n" % _BASE64)
        self._count = 0
        self._runs: dict[bytes, _Run] = {}
        self._ended: dict[Command, CommandResult] = {}
        self._groups: dict[Command, str] = {}
        """The process group that a command's last run may have left behind."""
        self._cut_off = b""
        self._has_ended = asyncio.Event()

    @property
    def running(self) -> frozenset[Command]:
        return frozenset(run.command for run in self._runs.values())

    def script(self, commands: Iterable[Command]) -> bytes:
        """Return the calls that start those of the commands that are not running."""
        calls = []
        for command in (command for command in commands if command not in self.running):
            self._count += 1
            seconds = command.timeout or self._timeout
            self._runs[b"%d" % self._count] = _Run(command, seconds, time.monotonic())
            settings = f"{self._mark} {self._count}", str(seconds), str(seconds + _LINGER)
            calls.append(shlex.join(["background", *settings, self._groups.get(command, ""), *command.argv]) + "\n")
        return "".join(calls).encode()

    def without_reports(self, data: bytes) -> bytes:
        """Take the shell's next output, and return the part of it that belongs to polls."""
        if not self._count:
            return data
        data, self._cut_off = self._report.sub(self._take_report, self._cut_off + data), b""
        start = data.rfind(b"\x01", -_MAX_REPORT_BYTES)
        if start >= 0 and b"\n" not in data[start:] and self._opening.startswith(data[start:][: len(self._opening)]):
            data, self._cut_off = data[:start], data[start:]
        return data

    async def wait(self) -> None:
        while self._give_up_on_silent_runs():
            self._has_ended.clear()
            await wait_at_most(min(run.given_up_at for run in self._runs.values()) - time.monotonic(), self._has_ended)

    def take_results(self) -> dict[Command, CommandResult]:
        self._give_up_on_silent_runs()
        ended, self._ended = self._ended, {}
        return ended

    def _give_up_on_silent_runs(self) -> bool:
        """Return whether any runs are left. Their time counts from a poll's reply, by which they must have started."""
        now = time.monotonic()
        for number, run in list(self._runs.items()):
            run.given_up_at = min(run.given_up_at, now + run.seconds + _GRACE)
            if run.given_up_at <= now:
                self._end(number)
        return bool(self._runs)

    def _take_report(self, report: re.Match[bytes]) -> bytes:
        number, stream, text, status, group = report.groups()
        if run := self._runs.get(number):
            run.parts[stream or b"end"] = base64.b64decode(text) if stream else b""
            if not stream:
                # A command can also exit with these statuses by itself.
                is_late = not status or (
                    int(status) in _STATUSES_OF_TIMEOUT and time.monotonic() - run.started >= run.seconds
                )
                run.status, self._groups[run.command] = None if is_late else int(status), group.decode()
            if len(run.parts) == 3:
                self._end(number)
        return b""

    def _end(self, number: bytes) -> None:
        run = self._runs.pop(number)
        self._ended[run.command] = run.result()
        self._has_ended.set()
