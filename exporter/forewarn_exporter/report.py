"""Saying in words what the polls found, skipped and failed at."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from forewarn_exporter.target import Outcome, Poll, Target

_NAMED_NODES = 3


def describe_targets(targets: Iterable[Target]) -> Iterator[str]:
    """Describe every target. Nodes that fared alike share their lines."""
    alike: dict[tuple[str, ...], list[Target]] = defaultdict(list)
    for target in targets:
        lines = tuple(_describe(target.last))
        if target.node is None:
            yield from (f"{target.title}: {line}" for line in lines)
        else:
            alike[lines].append(target)
    for lines, group in alike.items():
        title = group[0].title
        if len(group) > 1:
            title = "Nodes " + ", ".join(str(target.node) for target in group[:_NAMED_NODES])
        if len(group) > _NAMED_NODES:
            title += f" and {len(group) - _NAMED_NODES:,} more"
        yield from (f"{title}: {line}" for line in lines)


def describe_change(title: str, before: Poll | None, poll: Poll) -> Iterator[str]:
    if before is None or _statuses(before) != _statuses(poll):
        said = set(_describe(before))
        yield from (f"{title}: {line}" for line in _describe(poll) if line not in said)


def has_failure(poll: Poll | None) -> bool:
    return poll is None or bool(poll.error) or any(o.status == "failed" for o in poll.outcomes.values())


def _statuses(poll: Poll) -> object:
    return poll.error or [(outcome.status, bool(outcome.reason)) for outcome in poll.outcomes.values()]


def _describe(poll: Poll | None) -> Iterator[str]:
    if poll is None:
        yield "no answer yet"
        return
    if poll.error:
        yield f"unreachable: {poll.error}"
    names: dict[Outcome, list[str]] = defaultdict(list)
    for name, outcome in poll.outcomes.items():
        names[outcome].append(name)
    for outcome, group in names.items():
        verb = {"ok": "collecting", "skipped": "skipped", "failed": "cannot collect"}[outcome.status]
        yield f"{verb} {', '.join(group)}" + (f": {outcome.reason}" if outcome.reason else "")
