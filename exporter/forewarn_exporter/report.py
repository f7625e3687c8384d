"""Log lines that say what the polls collected, skipped and failed at."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from forewarn_exporter.collectors.base import SLURM_SCOPES
from forewarn_exporter.targets import CollectorStatus, Poll, Target

_NAMED_NODES = 3


class _Line(NamedTuple):
    text: str
    is_fault: bool = False


def describe_targets(targets: Iterable[Target]) -> Iterator[str]:
    """Describe every target. Nodes with the same result share their lines."""
    targets = list(targets)
    slurm = _describe_all(target.last for target in targets if target.scope in SLURM_SCOPES)
    yield from (f"Slurm: {line.text}" for line in slurm)
    for target in (target for target in targets if target.scope == "storage"):
        yield from (f"{target.title}: {line.text}" for line in _describe_all([target.last]))
    alike: dict[tuple[_Line, ...], list[Target]] = defaultdict(list)
    noted: dict[str, list[Target]] = defaultdict(list)
    for target in targets:
        if target.node is not None:
            alike[tuple(_describe_all([target.last]))].append(target)
        for note in target.last.notes if target.last else ():
            noted[note].append(target)
    for lines, group in alike.items():
        yield from (f"{_title(group)}: {line.text}" for line in lines)
    yield from (f"{_title(group)}: {note}" for note, group in noted.items())


def _title(group: list[Target]) -> str:
    if len(group) == 1:
        return group[0].title
    more = f" and {len(group) - _NAMED_NODES:,} more" if len(group) > _NAMED_NODES else ""
    return "Nodes " + ", ".join(str(target.node) for target in group[:_NAMED_NODES]) + more


def describe_change(target: Target, before: Poll | None, poll: Poll) -> Iterator[str]:
    """Describe what changed. Only faults are listed for a node that joins or returns, as thousands may at once."""
    if before is not None and _statuses(before) == _statuses(poll):
        return
    said = _describe_all([before])
    lines = [line for line in _describe_all([poll]) if line not in said]
    if target.node and (before is None or before.error):
        lines = [line for line in lines if line.is_fault]
    if before and before.error and not poll.error:
        lines.insert(0, _Line("answers again"))
    yield from (f"{target.title}: {line.text}" for line in lines)


def has_failure(poll: Poll | None) -> bool:
    return poll is None or bool(poll.error) or any(o.status == "failed" for o in poll.outcomes.values())


def _statuses(poll: Poll) -> object:
    return poll.error or ({name: (o.status, bool(o.reason)) for name, o in poll.outcomes.items()}, poll.hidden.keys())


def _describe_all(polls: Iterable[Poll | None]) -> list[_Line]:
    lines: list[_Line] = []
    hidden: list[str] = []
    names: dict[CollectorStatus, list[str]] = defaultdict(list)
    for poll in polls:
        if poll is None or poll.error:
            lines.append(_Line(f"unreachable: {poll.error}", is_fault=True) if poll else _Line("no answer yet"))
            continue
        hidden += poll.hidden.values()
        for name, outcome in poll.outcomes.items():
            names[outcome].append(name)
    for status, verb in (("ok", "collecting"), ("failed", "cannot collect"), ("skipped", "skipped")):
        for outcome, group in names.items():
            if outcome.status == status:
                listed = "" if status == "skipped" and len(names) == 1 else f" {', '.join(group)}"
                reason = f": {outcome.reason}" if outcome.reason else ""
                lines.append(_Line(f"{verb}{listed}{reason}", is_fault=status == "failed"))
    return list(dict.fromkeys(lines + [_Line(f"this account cannot see {what}") for what in hidden]))
