"""Faults found by code that knows the line but not the file."""

from forewarn_common.problems import BadValueError


class LineError(BadValueError):
    def __init__(self, line: int | None, cause: str, fix: str) -> None:
        super().__init__(cause, fix)
        self.line = line
