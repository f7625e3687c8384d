"""Checking the requests and samples of another package's collector, so that its mistakes affect only itself."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

from forewarn_common.transport import Command, Reply, Request
from forewarn_exporter.collectors.base import Collector
from forewarn_exporter.metrics import Metric, Samples
from forewarn_exporter.replies import CollectorError

_METRIC_NAME = re.compile(r"[a-zA-Z_:][\w:]*", re.ASCII)
_LABEL_NAME = re.compile(r"(?!__)[a-zA-Z_]\w*", re.ASCII)
_SENDABLE = re.compile(r"[^\0\ud800-\udfff]*")


def guarded(kind: type[Collector]) -> type[Collector]:
    class Guarded(Collector):
        name, scope, rests_if_skipped = kind.name, kind.scope, kind.rests_if_skipped

        @cached_property
        def _own(self) -> Collector:
            """Made during a poll, where a failure is this collector's alone."""
            return kind(self.context)

        def request(self) -> Request:
            with _exit_as_error():
                return _checked_request(self._own.request())

        def collect(self, reply: Reply, samples: Samples) -> None:
            with _exit_as_error():
                self._own.collect(reply, samples)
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
