"""Pieces of PromQL. Queries are written without the cluster, which `in_cluster` adds to every selector."""

import re
from collections.abc import Mapping

ROWS = 50
"""No table lists more nodes, jobs or users than this."""
LINES = 10
"""No graph of file systems or quotas has more lines than this."""
KERNEL_HOURS = 3

_SELECTOR = re.compile(r"\b((?:hpc|forewarn)_\w+)(?:\{([^}]*)\})?")


def matching(matchers: str, expr: str) -> str:
    """Add the matchers to each selector that does not already name their first label."""
    label = re.split(r"[=!]", matchers)[0]

    def extended(selector: re.Match[str]) -> str:
        name, own = selector.groups("")
        is_named = label and re.search(rf"\b{label}[=!]", own)
        return selector[0] if is_named else f"{name}{{{', '.join(filter(None, (matchers, own)))}}}"

    return _SELECTOR.sub(extended, expr)


def in_cluster(expr: str) -> str:
    """With no cluster to choose from, the variable is empty, and that matches series without the label."""
    return matching('cluster="$cluster"', expr)


def or_shared(selector: str) -> str:
    """Take in the series that have no cluster, as those of an alerter that serves several."""
    shared = matching('cluster=""', selector)
    return f"({selector} or {shared})"


def of_partition(expr: str) -> str:
    return matching('partition=~"$partition"', expr)


def of_nodes(expr: str) -> str:
    return matching('node=~"$node"', expr)


def nodes_in_partition(expr: str) -> str:
    """Leave out the nodes that are only in other partitions. Hosts that Slurm does not know stay."""
    others, chosen = (f'hpc_slurm_node_partition_info{{partition{sign}"$partition"}}' for sign in ("!~", "=~"))
    return f"({expr} unless on (node) ({others} unless on (node) {chosen}))"


def rate(selector: str) -> str:
    return f"rate({selector}[$__rate_interval])"


def in_an_hour(counter: str) -> str:
    """Prometheus extrapolates, and would count 1.02 of something that happened once."""
    return f"round(increase({counter}[1h]))"


def highest(expr: str) -> str:
    return f"topk({ROWS}, {expr})"


def lowest(expr: str) -> str:
    return f"bottomk({ROWS}, {expr})"


def or_zero(expr: str, presence: str) -> str:
    """Turn an empty result into 0, but only while the metric `presence` exists: unknown is not zero."""
    return f"{expr} or 0 * count({presence})"


def logged_ago(quiet: str, labels: str) -> str:
    """The series of a kernel's event ends after a quiet hour, and its alert an hour later."""
    earlier = f"time() - max_over_time((time() - {quiet})[{KERNEL_HOURS}h:1m])"
    return f"min by ({labels}) ({quiet} or {earlier})"


def labelled(label: str, exprs: Mapping[str, str]) -> str:
    """Join the queries, and put the key of each in this label."""
    return " or ".join(f'label_replace({expr}, "{label}", "{text}", "", "")' for text, expr in exprs.items())


SPACE_USED = "(1 - hpc_filesystem_available_bytes / hpc_filesystem_size_bytes)"
INODES_USED = "(1 - hpc_filesystem_inodes_free / hpc_filesystem_inodes)"


def writable(expr: str) -> str:
    return f"({expr} unless hpc_filesystem_readonly == 1)"


def by_source(expr: str, aggregate: str = "max") -> str:
    """Give one series for each network file system, from those of all the nodes that mount it."""
    return f"{aggregate} by (source) (hpc_filesystem_shared_info * ignoring (source) group_left () {expr})"
