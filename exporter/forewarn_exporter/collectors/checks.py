"""The site's own checks, from `exporter.checks`. They run beside the polls, so one that hangs delays nothing."""

import re
import time

from forewarn_common.config.checks import Check
from forewarn_common.durations import format_duration
from forewarn_common.privacy import words_in
from forewarn_common.text import printable
from forewarn_common.transport import Command, CommandResult, Reply, Request
from forewarn_exporter.collectors.base import Collector, Context
from forewarn_exporter.metrics import Samples, gauge
from forewarn_exporter.node.people import look_up, people_in

STATUS = gauge(
    "hpc_node_check_status",
    "0 if the check passed, 1 for a warning, 2 if critical, and 3 for any other ending.",
    "check",
)
FAILURE = gauge(
    "hpc_node_check_failure_info",
    "1 while the check fails, with how it ended and the first line of its output.",
    "check",
    "result",
    "output",
)

MAX_LINE_LENGTH = 200
MAX_LINES_A_DAY = 10

_DAY = 86400
_LOOKUP_TIMEOUT = 3
_UNKNOWN = 3
_MEANINGS = {1: "warning", 2: "critical", 3: "unknown", 126: "not executable", 127: "command not found"}
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_PERFDATA = re.compile(r"\|\s*(?:$|(?:'[^']+'|[^\s=|']+)=[-.\dU]).*")
_FIGURES = re.compile(r"\d+")


def first_line(output: str) -> str:
    """Return the first line that says something, as plain text and without Nagios' performance data."""
    lines = (" ".join(_PERFDATA.sub("", line).split()) for line in _TERMINAL_CODE.sub("", output).splitlines())
    line = printable(next(filter(None, lines), ""))
    if len(line) <= MAX_LINE_LENGTH:
        return line
    # Half of a user's name would not be recognised as one.
    return re.sub(r"[\w.-]{0,32}$", "", line[: MAX_LINE_LENGTH - 3]) + "..."


class _LineBudget:
    """Each new line is a new series, so a check gets only so many a day. Mere new figures may use half of them."""

    def __init__(self) -> None:
        self._taken_at: dict[str, float] = {}
        self._last = ""

    def allow(self, line: str, now: float) -> str:
        """Return the line if there is room for it, else the last one if that has the same words, else nothing."""
        self._taken_at = {each: at for each, at in self._taken_at.items() if now - at < _DAY}
        is_alike = _FIGURES.sub("0", line) == _FIGURES.sub("0", self._last)
        if line in self._taken_at or len(self._taken_at) < MAX_LINES_A_DAY // (2 if is_alike else 1):
            self._taken_at.setdefault(line, now)
            self._last = line
            return line
        return self._last if is_alike else ""


class _CheckOnNode:
    def __init__(self, check: Check, context: Context) -> None:
        self.name = check.name
        self._timeout = check.timeout or context.settings.timeout
        self._interval = check.interval or context.settings.slow_interval
        self.command = Command(("sh", "-c", check.command), self._timeout)
        self._lines = _LineBudget()
        self._hides_names = context.settings.user_labels != "plain"
        self.reset()

    def reset(self) -> None:
        self._round: float | None = None
        self._is_awaited = False
        self._status: int | None = None
        self._result = self._line = self._served_line = ""
        self._people: set[str] = set()
        self.lookup: Command | None = None
        """Where names are hidden, a new line is served only once the node has said which of its words are people."""

    def start_if_due(self) -> bool:
        # By the wall clock, so that all nodes notice a common fault together, and it is told in one message.
        current = time.time() // self._interval
        if self._is_awaited or current == self._round:
            return False
        self._round, self._is_awaited = current, True
        return True

    def update(self, reply: Reply) -> None:
        if self.lookup and (answer := reply.commands.get(self.lookup)):
            self._served_line = "" if answer.status is None else self._line
            self._people, self.lookup = people_in(answer.stdout), None
        if result := reply.commands.get(self.command):
            self._judge(result)
        elif self._is_awaited and self.command not in reply.running:  # It was lost with its connection.
            self._round = None
        self._is_awaited = self.command in reply.running

    def add_to(self, samples: Samples) -> None:
        samples.add(STATUS, self._status, self.name)
        if self._status is None:
            samples.pending.append(self.name)
        elif self._status:
            samples.add(FAILURE, 1, self.name, self._result, self._served_line)
            samples.users |= self._people
            samples.notes.append((f"check {self.name} fails ({self._result})", self._line))
        else:
            samples.notes.append((f"check {self.name} passes", ""))

    def _judge(self, result: CommandResult) -> None:
        if (status := result.status) is None:
            self._status, self._result = _UNKNOWN, f"timed out after {format_duration(self._timeout)}"
        else:
            meaning = f", {_MEANINGS[status]}" if status in _MEANINGS else ""
            self._status, self._result = min(status, _UNKNOWN), f"exit status {status}{meaning}"
        line = first_line(result.stdout) or first_line(result.stderr)
        self._line = self._lines.allow(line, time.monotonic()) if self._status else ""
        if self._hides_names and self._line != self._served_line and (words := words_in(self._line)):
            self.lookup = look_up(sorted(words), _LOOKUP_TIMEOUT)
        else:
            self._served_line, self.lookup = self._line, None


class ChecksCollector(Collector):
    name = "checks"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        own = [each for each in context.settings.checks if each.runs_on(context.node, is_local=context.is_local)]
        self._checks = [_CheckOnNode(each, context) for each in own]

    def is_configured(self) -> bool:
        return bool(self._checks)

    def reset(self) -> None:
        for check in self._checks:
            check.reset()

    def request(self) -> Request:
        due = tuple(check.command for check in self._checks if check.start_if_due())
        return Request(commands=tuple(check.lookup for check in self._checks if check.lookup), background=due)

    def collect(self, reply: Reply, samples: Samples) -> None:
        for check in self._checks:
            check.update(reply)
            check.add_to(samples)
