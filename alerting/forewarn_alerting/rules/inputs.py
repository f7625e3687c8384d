"""What a rule's alerts rest on, as far as its expressions tell. No query is run here."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache

import promql_parser as promql

from forewarn_alerting.rules.own_alerts import ALERT_STARTS, ALERTS
from forewarn_alerting.series.expressions import Parts, may_have_label, parse_expression

# How the names start, after `hpc_`. The first that fits counts. `hpc_slurm_up` speaks for Slurm's other collectors.
_PREFIXES = {
    "mining": ("job_mining_", "stray_process_mining_"),
    "strays": ("stray_process_",),
    "perf": ("job_instructions_",),
    "slurm_events": (
        "slurm_job_wait_",
        "slurm_jobs_finished_",
        "slurm_node_jobs_",
        "slurm_node_tasks_",
        "slurm_user_jobs_f",
    ),
    "slurm_running_jobs": ("job_info", "slurm_job_"),
    "jobs": ("job_",),
    "gpus": ("gpu_",),
    "filesystems": ("filesystem_",),
    "cpu": ("node_cpu",),
    "load": ("node_load",),
    "memory": ("node_memory_", "node_swap", "node_oom_"),
    "pressure": ("node_pressure_",),
    "clock": ("node_boot_", "node_clock_"),
    "edac": ("node_ecc_",),
    "sensors": ("node_temperature_", "node_power_"),
    "rapl": ("node_energy_",),
    "infiniband": ("node_infiniband_",),
    "network": ("node_network_",),
    "nfs": ("node_nfs_",),
    "disks": ("node_disk_",),
    "slurm_accounting": ("slurm_accounting_",),
    "slurm_partition_settings": ("slurm_partition_state", "slurm_partition_max_"),
    "slurm_partitions": ("slurm_partition_",),
    "slurm_reservations": ("slurm_reservation_", "slurm_node_maintenance_", "slurm_node_last_known_", "slurm_listed_"),
    "slurm_licenses": ("slurm_licenses",),
    "slurm_fair_share": ("slurm_fair_share_",),
    "slurm_limits": ("slurm_controller_threads_limit",),
    "slurm_scheduler": (
        "slurm_agent_",
        "slurm_backfill",
        "slurm_controller_",
        "slurm_dbd_",
        "slurm_rpc",
        "slurm_scheduler_",
        "slurm_statistics_",
        "slurm_user_rpc",
    ),
}

NODE_UP, SLURM_UP, JOB_INFO = "hpc_node_up", "hpc_slurm_up", "hpc_job_info"
LONGEST_WINDOW = 3600.0
MAX_DEPTH = 100
"""An expression that is nested deeper is not searched for totals."""

# These give a fair answer from one sample. Any other function of a range needs the range to fill.
_INSTANT = ("last_over_time", "min_over_time", "max_over_time", "avg_over_time", "present_over_time")
_COMPARISONS = (">", "<", ">=", "<=", "==", "!=")

Recordings = tuple[tuple[str, str], ...]
"""The name and expression of each recording rule."""


def collector_of(metric: str) -> str | None:
    """Name the exporter's collector that a metric comes from."""
    family, _, rest = metric.partition("_")
    fitting = (name for name, prefixes in _PREFIXES.items() if family == "hpc" and rest.startswith(prefixes))
    return next(fitting, None)


def is_site_collector(name: str) -> bool:
    return name not in (*_PREFIXES, "slurm_nodes", "slurm_queue", "slurm_visibility", "vpenso")


class Kind(Enum):
    BREACHES = "its members are those in breach, as in `count(x > 5)` or `max(x) > 5`"
    READINGS = "its members all read one shared file system, so any of them can speak for it"
    PARTS = "all of its members add to it, as in `sum(x)`"


@dataclass(frozen=True)
class Total:
    """An aggregation over nodes, mounts or GPUs."""

    members: str
    """The query for the series that go into it."""
    metrics: frozenset[str]
    kind: Kind


@dataclass(frozen=True)
class Inputs:
    metrics: frozenset[str]
    """Those that an alert cannot do without. An exemption, on the right of `unless`, is not among them."""
    totals: tuple[Total, ...]
    without_slurm: str
    """In `A or B` where only B reads Slurm: A."""
    excused: tuple[str, ...]
    """The exemptions by which Slurm alone takes a node out of the rule, as for maintenance."""
    window: float
    """The longest range that must fill again after an outage before the rule can be believed."""


def is_slurms(metric: str) -> bool:
    return metric.startswith("hpc_slurm_") or metric == JOB_INFO


def is_built_in(metric: str) -> bool:
    """Tell whether the name alone says that a metric is about Slurm or about a node."""
    return is_slurms(metric) or metric == NODE_UP or collector_of(metric) is not None


@lru_cache(maxsize=4096)
def inputs_of(expressions: tuple[str, ...], recordings: Recordings, *, aggregates: bool) -> Inputs:
    recorded: dict[str, list[str]] = {}
    for name, expr in recordings:
        if not is_built_in(name):
            recorded.setdefault(name, []).append(expr)
    nodes = [node for expr in expressions for node in _read(parse_expression(expr), recorded)]
    metrics, window = _metrics(nodes), min(max(map(_window, nodes), default=0), LONGEST_WINDOW)
    if not expressions or _is_too_deep(parse_expression(expressions[0])):
        return Inputs(metrics, (), "", (), window)
    first = Parts(expressions[0])
    totals = tuple(_totals(first.tree, first, recorded))
    if aggregates and not totals:
        totals = (Total(expressions[0], _metrics(_read(first.tree, recorded)), Kind.PARTS),)
    without_slurm = "" if totals else _without_slurm(first.tree, first, recorded)
    return Inputs(metrics, totals, without_slurm, tuple(filter(None, map(first.text_of, _excuses(first.tree)))), window)


def _read(node: promql.Expr, recorded: Mapping[str, Sequence[str]]) -> Iterator[promql.Expr]:
    """Walk an expression and the recording rules behind it, but not its exemptions."""
    waiting, unread = [node], dict(recorded)
    while waiting:
        node = waiting.pop()
        if isinstance(node, promql.VectorSelector) and (name := _name(node)) in recorded:
            waiting += map(parse_expression, unread.pop(name, ()))
        else:
            yield node
            waiting += _children(node)


def _is_too_deep(tree: promql.Expr) -> bool:
    level = [tree]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in _children(node)]
    return bool(level)


def _children(node: promql.Expr) -> list[promql.Expr]:
    match node:
        case promql.BinaryExpr():
            return [node.lhs] if str(node.op) == "unless" else [node.lhs, node.rhs]
        case promql.Call():
            return node.args
        case promql.MatrixSelector():
            return [node.vector_selector]
        case promql.ParenExpr() | promql.UnaryExpr() | promql.AggregateExpr() | promql.SubqueryExpr():
            return [node.expr]
    return []


def _giving_series(node: promql.Expr) -> list[promql.Expr]:
    """Give the children whose series become the node's own."""
    children = [child for child in _children(node) if _metrics(_read(child, {}))]
    return children if isinstance(node, promql.BinaryExpr) and str(node.op) == "or" else children[:1]


def _totals(node: promql.Expr, parts: Parts, recorded: Mapping[str, Sequence[str]], test: str = "") -> Iterator[Total]:
    """`test` is the comparison with a number that the node's value goes straight into, if any."""
    if isinstance(node, promql.VectorSelector) and (name := _name(node)) in recorded:
        for each in map(Parts, recorded[name]):
            yield from _totals(each.tree, each, _but(recorded, name), test)
    elif isinstance(node, promql.AggregateExpr) and _merges(node, metrics := _metrics(_read(node.expr, recorded))):
        if members := parts.text_of(node.expr):
            is_extreme = str(node.op) in ("min", "max")
            if is_extreme and node.modifier and "source" in node.modifier.labels:
                yield Total(members, metrics, Kind.READINGS)
            elif is_extreme and test:
                yield Total(f"({members}) {test}", metrics, Kind.BREACHES)
            else:
                yield Total(members, metrics, Kind.BREACHES if str(node.op) in ("count", "group") else Kind.PARTS)
    else:
        test = test if isinstance(node, promql.ParenExpr) else _test(node)
        for child in _giving_series(node):
            yield from _totals(child, parts, recorded, test)


def _merges(node: promql.AggregateExpr, metrics: frozenset[str]) -> bool:
    names = ["node"] if not all(map(is_slurms, metrics)) else []
    names += [
        name for name, kind in (("gpu", "gpus"), ("mountpoint", "filesystems")) if kind in map(collector_of, metrics)
    ]
    return any(may_have_label(node.expr, name) and not may_have_label(node, name) for name in names)


def _test(node: promql.Expr) -> str:
    if not (isinstance(node, promql.BinaryExpr) and isinstance(node.rhs, promql.NumberLiteral)):
        return ""
    filters = str(node.op) in _COMPARISONS and not (node.modifier and node.modifier.return_bool)
    return f"{node.op} {node.rhs.val!r}" if filters else ""


def _without_slurm(node: promql.Expr, parts: Parts, recorded: Mapping[str, Sequence[str]]) -> str:
    def reads_slurm(part: promql.Expr) -> bool:
        return any(map(is_slurms, _metrics(_read(part, recorded))))

    if not reads_slurm(node):
        return ""
    reading = [child for child in _children(node) if reads_slurm(child)]
    if isinstance(node, promql.BinaryExpr) and str(node.op) == "or":
        if reads_slurm(node.lhs):
            return _without_slurm(node.lhs, parts, recorded) if reads_slurm(node.rhs) else parts.text_of(node.rhs)
        return parts.text_of(node.lhs)
    return _without_slurm(reading[0], parts, recorded) if len(reading) == 1 else ""


def _excuses(node: promql.Expr) -> Iterator[promql.Expr]:
    if isinstance(node, promql.BinaryExpr) and str(node.op) == "unless" and node.modifier:
        on, metrics = node.modifier.matching, _metrics(_read(node.rhs, {}))
        is_by_node = on and on.type == promql.LabelModifierType.Include and set(on.labels) - {"cluster"} == {"node"}
        if is_by_node and metrics and all(map(is_slurms, metrics)):
            yield node.rhs
    if len(children := _giving_series(node)) == 1:
        yield from _excuses(children[0])


def _metrics(nodes: Iterable[promql.Expr]) -> frozenset[str]:
    names = (_name(node) for node in nodes if isinstance(node, promql.VectorSelector))
    return frozenset(names) - {"", ALERTS, ALERT_STARTS}


def _name(node: promql.VectorSelector) -> str:
    named = (each for each in node.matchers.matchers if each.name == "__name__" and each.op == promql.MatchOp.Equal)
    return node.name or next((each.value for each in named), "")


def _window(node: promql.Expr) -> float:
    if not isinstance(node, promql.Call) or node.func.name in _INSTANT:
        return 0
    return max((arg.range.total_seconds() for arg in node.args if getattr(arg, "range", None)), default=0)


def _but(recorded: Mapping[str, Sequence[str]], name: str) -> dict[str, Sequence[str]]:
    """A recording rule may read itself."""
    return {other: expressions for other, expressions in recorded.items() if other != name}
