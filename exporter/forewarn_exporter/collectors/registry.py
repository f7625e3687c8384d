"""The list of built-in collectors, and loading and checking those that other packages add."""

import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, cached_property
from importlib import import_module
from importlib.metadata import entry_points

from forewarn_common.config.settings import Config
from forewarn_common.problems import InputError, suggest
from forewarn_common.transport import Command, Reply, Request
from forewarn_exporter.collectors.base import SLURM_SCOPES, Collector
from forewarn_exporter.metrics import Metric, Samples
from forewarn_exporter.replies import CollectorError

log = logging.getLogger(__name__)

ENTRY_POINT_GROUP = "forewarn.collectors"

# The built-in collectors, each in a module of its name, in the order in which they run.
# A later one may use what an earlier one found, and a node that is over its budget loses the series of the last ones.
_MODULES = (
    "slurm_nodes",
    "slurm_queue",
    "slurm_running_jobs",
    "slurm_partitions",
    "slurm_events",
    "slurm_waits",
    "slurm_scheduler",
    "vpenso",
    "slurm_accounting",
    "slurm_partition_settings",
    "slurm_reservations",
    "slurm_licenses",
    "slurm_fair_share",
    "slurm_limits",
    "slurm_visibility",
    "slurm_policy",
    "quotas",
    "lustre",
    "cpu",
    "load",
    "memory",
    "pressure",
    "clock",
    "edac",
    "checks",
    "fellows",
    "jobs",
    "kernel_log",
    "strays",
    "users",
    "perf",
    "gpus",
    "gpu_health",
    "mining",
    "sensors",
    "rapl",
    "infiniband",
    "network",
    "filesystems",
    "mounts",
    "nfs",
    "disks",
)

# Lines that none of the above reads, which would be two thirds of a poll's bytes. Only the starts of their names are
# given, as each further letter costs grep time.
UNREAD_LINES = "|".join(
    (
        "^(intr|softirq) [0-9 ]+$",  # /proc/stat
        "^(total_)?(pg|th|(in)?active_f|c[^a]|[dehkmnr-swz])[a-z0-9_]* [0-9]+$",  # /proc/vmstat and memory.stat
        "^(oom_kill_|under_oom)[a-z]* [01]$",  # memory.oom_control
        "^(sysc.|read_bytes): [0-9]+$",  # A process's io
        "^[A-GI-LN-RT-Z][^ ]*: +[0-9]+ kB$",  # /proc/meminfo, but for Mem, Swap and Huge
    )
)

_METRIC_NAME = re.compile(r"[a-zA-Z_:][\w:]*", re.ASCII)
_LABEL_NAME = re.compile(r"(?!__)[a-zA-Z_]\w*", re.ASCII)
_SENDABLE = re.compile(r"[^\0\ud800-\udfff]*")


def _collector_in(name: str) -> type[Collector]:
    classes = (value for value in vars(import_module(f"{__package__}.{name}")).values() if isinstance(value, type))
    return next(kind for kind in classes if issubclass(kind, Collector) and vars(kind).get("name") == name)


BUILT_IN = tuple(map(_collector_in, _MODULES))


def chosen_collectors(config: Config) -> list[type[Collector]]:
    available, switches = _available(), config.exporter.collectors
    if unknown := [name for name in switches if name not in available]:
        raise InputError(
            *(
                config.problem(
                    ("exporter", "collectors", name), f"there is no collector `{name}`", suggest(name, available)
                )
                for name in unknown
            )
        )
    return [kind for name, kind in available.items() if switches.get(name, kind.on_by_default)]


@cache
def _available() -> dict[str, type[Collector]]:
    kinds = {kind.name: kind for kind in BUILT_IN}
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            kind = entry.load()
            if not issubclass(kind, Collector) or kind.__abstractmethods__ or kind.scope not in ("node", *SLURM_SCOPES):
                raise TypeError("it is not a Collector with `request`, `collect` and a known `scope`")
            if kind.name in kinds or not re.fullmatch(r"\w+", kind.name):
                raise ValueError(f"its name `{kind.name}` is taken, or is not one word")
        except (Exception, SystemExit) as error:  # Another package's import can fail in any way.
            log.warning("Ignoring the collector %s: %s", entry.value, error)
        else:
            kinds[kind.name] = kind
    return kinds


def guarded(kind: type[Collector]) -> type[Collector]:
    """Wrap another package's collector in checks of its requests and samples, so that its mistakes affect only it."""

    class Guarded(Collector):
        name, scope, pauses_if_skipped = kind.name, kind.scope, kind.pauses_if_skipped

        @cached_property
        def _collector(self) -> Collector:
            """Made during a poll, where a failure is this collector's alone."""
            return kind(self.context)

        def request(self) -> Request:
            with _exit_as_error():
                return _checked_request(self._collector.request())

        def collect(self, reply: Reply, samples: Samples) -> None:
            with _exit_as_error():
                self._collector.collect(reply, samples)
            for (metric, node), series in samples.series.items():
                _check_metric(metric, has_node=self.scope == "node" or node is not None)
                for labels, value in series.items():
                    _check_sample(metric, labels, value)

    return Guarded


@contextmanager
def _exit_as_error() -> Iterator[None]:
    try:
        yield
    except SystemExit as error:
        raise CollectorError(f"it called sys.exit({error.code!r})") from None


def _checked_request(request: object) -> Request:
    if not isinstance(request, Request):
        raise CollectorError(f"its `request` gives {type(request).__name__}, and not a Request")
    paths = (*_texts(request.files), *_texts(request.device_files))
    if bad := [path for path in paths if not path.startswith("/") or "\n" in path]:
        raise CollectorError(f"it asks for {bad[0]!r}, which is not an absolute path on one line")
    for command in request.commands:
        if not (isinstance(command, Command) and isinstance(command.argv, tuple) and _texts(command.argv)):
            raise CollectorError(f"it asks for {command!r}: write a command as Command(('program', 'argument'))")
        if command.timeout is not None and not (isinstance(command.timeout, int | float) and command.timeout > 0):
            raise CollectorError(f"its timeout {command.timeout!r} is not a number of seconds")
    # Read as a device's, a file that hangs does not take the whole poll with it.
    return replace(request, files=(), device_files=paths, commands=tuple(request.commands))


def _texts(values: Iterable[object]) -> list[str]:
    texts = [value for value in values if isinstance(value, str) and _SENDABLE.fullmatch(value)]
    if isinstance(values, str) or len(texts) != len(list(values)):
        raise CollectorError(f"it gives {values!r} where a tuple of strings is expected")
    return texts


def _check_metric(metric: Metric, *, has_node: bool) -> None:
    """Refuse invalid names, since one line that Prometheus cannot parse fails the whole scrape."""
    if not _METRIC_NAME.fullmatch(metric.name):
        raise CollectorError(f"{metric.name!r} cannot be a metric's name")
    _texts((metric.help,))
    taken = {"cluster", "node"} if has_node else {"cluster"}
    for label in metric.labels:
        if label in taken or not _LABEL_NAME.fullmatch(label):
            raise CollectorError(f"{metric.name} cannot have the label {label!r}")
        taken.add(label)


def _check_sample(metric: Metric, labels: tuple[str, ...], value: object) -> None:
    if len(_texts(labels)) != len(metric.labels):
        raise CollectorError(f"{metric.name} has the labels {metric.labels}, but is given {labels}")
    if isinstance(value, str):
        raise CollectorError(f"{metric.name} is given the text {value[:60]!r}, and not a number")
