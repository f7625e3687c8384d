"""The repair list: every node of a cluster with what is held against it, the worst first."""

import math
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from forewarn_alerting.incidents.breakdowns import FELLOW_ALERTS, Breakdown, end_of, find_breakdowns, recent_repair
from forewarn_alerting.store.store import Store
from forewarn_common.durations import format_ago, format_rounded
from forewarn_common.text import counted, listed, shorten
from forewarn_insights.nodes.signs import SAME_FAULT, Sign, find_signs

HALF_LIFE = 30 * 86400 * math.log(2)
"""A fault's weight falls by a factor of e in 30 days. On real GPU servers, nothing that was tried ranks better."""
WARNING_WEIGHT = 0.25
_JUST_NOW = 60


class NodeRecord(NamedTuple):
    cluster: str
    node: str
    risk: float
    """Its faults, each counted for less as it ages. It is not a probability, and is 0 with nothing against the node."""
    out_since: float | None
    """Set if it is out of service, other than for planned work."""
    repaired_at: float | None
    """When it last returned from an unplanned outage."""
    outages: int
    jobs_killed: int
    xids: int
    kernel_faults: int
    availability: float | None
    """The share of the time in which it had no unplanned outage. None if the store has no record of outages."""
    seconds_between_failures: float | None
    """Its time in service, divided by its outages. None if it had none, or was never seen in service."""
    why: tuple[str, ...]
    """Phrases with no full stop. They name no user and no job."""


def repair_list(store: Store, cluster: str, at: float, planned_reasons: str | None) -> list[NodeRecord]:
    """Rank the nodes by only what was known at a moment. `planned_reasons` is the config's."""
    outages = [each for each in store.outages.between(until=at) if each.cluster == cluster]
    breakdowns = find_breakdowns(outages, planned_reasons)
    maintenance = [each for each in outages if each.is_planned(planned_reasons)]
    signs = find_signs(store, cluster, at, maintenance, breakdowns)
    of_node = defaultdict(list)
    for each in breakdowns:
        of_node[each.node].append(each)
    first = store.nodes.first_recorded(cluster)
    watched = 0 if first is None else at - first
    nodes = store.nodes.names(cluster, at) | signs.keys()
    records = [_record(cluster, node, signs.get(node, []), of_node[node], watched, at) for node in nodes]
    return sorted(records, key=worst_first)


def worst_first(record: NodeRecord) -> tuple[object, ...]:
    padded = re.sub(r"[0-9]+", lambda number: number[0].zfill(20), record.node)  # So that n2 comes before n10.
    return -record.risk, -record.jobs_killed, record.cluster, padded, record.node


def history_end(store: Store, cluster: str) -> float:
    """Return the moment to judge by if none is asked for. By today's clock, all of an old history would be stale."""
    now = time.time()
    return min(store.nodes.last_recorded(cluster) or now, now)


def _record(
    cluster: str, node: str, signs: Sequence[Sign], breakdowns: Sequence[Breakdown], watched: float, at: float
) -> NodeRecord:
    in_service = watched - sum(min(end_of(each), at) - each.start for each in breakdowns)
    counts = Counter(sign.kind for sign in signs if sign.is_certain)
    return NodeRecord(
        cluster,
        node,
        risk=sum(weight * 0.5 ** ((at - when) / HALF_LIFE) for weight, when in _faults(signs, at)) + 0.0,
        out_since=next((each.start for each in breakdowns if each.end is None), None),
        repaired_at=max((each.end for each in breakdowns if each.end is not None), default=None),
        outages=len(breakdowns),
        jobs_killed=counts["job"],
        xids=counts["xid"],
        kernel_faults=counts["kernel"],
        availability=in_service / watched if watched > 0 else None,
        seconds_between_failures=in_service / len(breakdowns) if breakdowns and in_service > 0 else None,
        why=(*_why_outages(signs, breakdowns, at), *_why_others(signs, at)),
    )


def _faults(signs: Sequence[Sign], at: float) -> list[tuple[float, float]]:
    """Return each fault's weight and the time it ages from. An Xid, its victims and the outage that follows are one."""
    outages = [sign for sign in signs if sign.kind == "outage"]
    others: list[tuple[float, float]] = []
    for sign in signs:
        if sign.kind == "warning" or any(o.start - SAME_FAULT <= sign.end <= o.end for o in outages):
            continue
        weight, end = others.pop() if others and sign.start <= others[-1][1] + SAME_FAULT else (0, 0)
        others.append((max(weight, 1 / sign.shared_by), max(end, sign.end)))
    # A warning that comes and goes, or that each GPU has, counts once.
    warnings = {sign.name: sign for sign in sorted(signs, key=lambda sign: sign.end) if sign.kind == "warning"}
    return [
        *((1 / sign.shared_by, sign.start if sign.end < at else at) for sign in outages),
        *others,
        *((WARNING_WEIGHT / sign.shared_by, sign.end) for sign in warnings.values()),
    ]


def _why_outages(signs: Sequence[Sign], breakdowns: Sequence[Breakdown], at: float) -> Iterator[str]:
    if not breakdowns:
        return
    last = breakdowns[-1]
    reason = f" ({shorten(last.reason, 60)})" if last.reason else ""
    if last.end is None:
        since = "since just now" if at - last.start < _JUST_NOW else f"for {format_rounded(at - last.start)}"
        yield f"out of service {since}{reason}"
    elif recent_repair([last], at):
        yield f"repaired {format_ago(at - last.end)}{reason}"
    else:
        yield f"last out of service {format_ago(at - last.end)}{reason}"
    shared = sum(sign.kind == "outage" and sign.shared_by > 1 for sign in signs)
    if len(breakdowns) == 1 and shared:
        others = max(sign.shared_by for sign in signs if sign.kind == "outage") - 1
        yield f"{others:,} other nodes went out with it"
    elif len(breakdowns) > 1:
        yield f"{len(breakdowns):,} outages" + (f", {shared:,} of them together with other nodes" if shared else "")
        if (before := recent_repair(breakdowns[:-1], last.start)) is not None:
            yield f"failed again {format_rounded(last.start - end_of(before))} after an earlier repair"


def _why_others(signs: Sequence[Sign], at: float) -> Iterator[str]:
    def of(*kinds: str) -> list[Sign]:
        return sorted((sign for sign in signs if sign.kind in kinds), key=lambda sign: -sign.end)

    def names(found: Sequence[Sign]) -> str:
        counts = Counter(sign.name for sign in found)
        return listed([name if count == 1 else f"{name} ({count:,} times)" for name, count in counts.items()], 3)

    if killed := [sign for sign in of("job") if sign.is_certain]:
        yield f"{counted(len(killed), 'job')} killed, {'the last ' * (len(killed) > 1)}{format_ago(at - killed[0].end)}"
    if suspected := [sign for sign in of("job") if not sign.is_certain]:
        yield f"one of several suspects in the loss of {counted(len(suspected), 'job')}"
    if lines := of("xid", "kernel"):
        yield f"its kernel logged {names(lines)}, most recently {format_ago(at - lines[0].end)}"
    alerts = [sign for sign in of("alert", "warning") if sign.name not in FELLOW_ALERTS]
    if firing := [sign for sign in alerts if sign.end >= at]:
        yield f"still alerting with {names(firing)}"
    if ended := [sign for sign in alerts if sign.end < at]:
        yield f"alerted with {names(ended)}, most recently {format_ago(at - ended[0].end)}"
    for name in sorted(FELLOW_ALERTS):
        if last := next((sign for sign in of("warning") if sign.name == name), None):
            when = (
                "differs from its fellows"
                if last.end >= at
                else f"differed from its fellows {format_ago(at - last.end)}"
            )
            yield f"{when} ({shorten(last.text or name, 100)})"
