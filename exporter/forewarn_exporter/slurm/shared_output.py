"""A command that several collectors need. It runs, and its output is parsed, once for each poll."""

import logging
import weakref
from collections.abc import Callable
from typing import Generic, TypeVar

from forewarn_common.transport import Command, Reply
from forewarn_exporter.replies import CollectorError, output_of

log = logging.getLogger(__name__)

T = TypeVar("T")


class SharedOutput(Generic[T]):
    def __init__(self, command: Callable[[], Command], parse: Callable[[str], tuple[T, list[str]]], empty: T) -> None:
        self.command = command
        self.latest = empty
        self.bad_lines: list[str] = []
        self._parse, self._empty = parse, empty
        self._reply: Callable[[], Reply | None] = lambda: None
        self._error = self._warning = ""

    def read(self, reply: Reply) -> T:
        if self._reply() is not reply:
            command = self.command()
            value, self.bad_lines = self._parse(output_of(reply, command))
            self._reply, self._error = weakref.ref(reply), ""
            if self.bad_lines and value == self._empty:
                self._error = f"{command.argv[0]} printed nothing that could be read: {self.bad_lines[0][:60]!r}"
            else:
                self.latest = value
            self._log_warning(reply.commands[command].stderr)
        if self._error:
            raise CollectorError(self._error)
        return self.latest

    def _log_warning(self, stderr: str) -> None:
        warning = " ".join(line for line in stderr.splitlines() if not line.endswith(": Sluid"))
        if warning and warning != self._warning:
            log.warning("Slurm: %s", warning[:300])
        self._warning = warning
