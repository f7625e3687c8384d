"""Asking a node which words are people's accounts, since the exporter's machine may not know them."""

from collections.abc import Iterable

from forewarn_common.accounts import is_system_account
from forewarn_common.transport import Command


def look_up(words: Iterable[str], timeout: float | None = None) -> Command:
    return Command(("getent", "--", "passwd", *words), timeout)


def people_in(answer: str) -> set[str]:
    accounts = [line.split(":") for line in answer.split("\n") if line.count(":") >= 6]
    return {name for name, _, uid, *_ in accounts if not (uid.isdecimal() and is_system_account(int(uid)))}
