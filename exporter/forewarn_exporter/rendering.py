"""Turning samples into exposition lines, within the site's drop list, series budget and privacy setting."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import chain, islice
from typing import NamedTuple

from forewarn_common.config.settings import Config
from forewarn_common.exposition import escape_label, format_value
from forewarn_common.path_hashes import PathHasher
from forewarn_common.privacy import NAMELESS, Mentions, load_pseudonymizer
from forewarn_common.text import shorten
from forewarn_exporter.metrics import Histogram, Metric, Samples, Series

MAX_LABEL_LENGTH = 256

Chunks = dict[tuple[Metric, str], str]
"""Sample lines by metric and by the node they were measured on."""

_USER_LABELS = ("user", "uid")
_MOUNT_LABELS = ("mountpoint", "source")
_DRAIN_REASON = ("hpc_slurm_node_reason_info", "reason")
_CHECK_OUTPUT = ("hpc_node_check_failure_info", "output")


def _label_text(value: str) -> str:
    return escape_label(shorten(value, MAX_LABEL_LENGTH))


class Pseudonym(str):
    """A user's name that shard 0 has already hashed. Hashing it again would give the user two pseudonyms."""


class _Layout(NamedTuple):
    template: str
    """The series' name and labels, with `%s` for each label's value, the node's first if there is one."""
    is_dropped: bool
    is_per_job: bool
    user_index: int | None
    mentioning: tuple[str, ...]
    """The other labels in which a user may be named."""


class Renderer:
    def __init__(self, config: Config, dropped: Counter[str]) -> None:
        """`dropped` counts, by reason, the series that are left out."""
        self.pseudonymize = load_pseudonymizer(config)
        self.mentions = Mentions(self.pseudonymize) if self.pseudonymize else None
        self.path_hasher = PathHasher(config)
        self._cluster = config.cluster
        self._drop = config.exporter.drop
        self._dropped = dropped
        self._layouts: dict[tuple[Metric, bool], _Layout] = {}

    def render(self, samples: Samples, node: str | None, chunks: Chunks, room: float = math.inf) -> float:
        """Add the samples' lines to `chunks`, and return how much of `room` for series is left."""
        if samples.over_job_cap:
            self._dropped["job_cap"] += samples.over_job_cap
        if self.mentions:
            self.mentions.learn(_users_in(samples))
        for (metric, other), series in samples.series.items():
            place = other or node
            layout = self._layouts.get((metric, place is None)) or self._new_layout(metric, place is None)
            if layout.is_dropped:
                self._dropped["drop_list"] += len(series)
                continue
            if self.mentions and layout.mentioning:
                series = _without_mentions(self.mentions, metric, layout, series)
            if layout.user_index is not None:
                series = self._pseudonymized(series, layout.user_index, layout.is_per_job)
            if not layout.is_per_job:
                if len(series) > room:
                    self._dropped["node_budget"] += len(series) - int(room)
                    series = dict(islice(series.items(), int(room)))
                room -= len(series)
            if series:
                chunks[metric, place or ""] = _lines(metric, layout.template, () if place is None else (place,), series)
        return room

    def _new_layout(self, metric: Metric, without_node: bool) -> _Layout:
        names = metric.labels if without_node else ("node", *metric.labels)
        cluster = [f'cluster="{_label_text(self._cluster)}"'.replace("%", "%%")] if self._cluster else []
        pairs = ",".join([*cluster, *(f'{name}="%s"' for name in names)])
        user_index = next((i for i, name in enumerate(metric.labels) if name in _USER_LABELS), None)
        # Without these, the alerter could not tell silence from recovery.
        is_vital = metric.name in ("hpc_node_up", "hpc_slurm_up") or metric.name.startswith("forewarn_")
        layout = self._layouts[metric, without_node] = _Layout(
            f"{metric.name}{{{pairs}}}" if pairs else metric.name,
            not is_vital and any(fnmatchcase(metric.name, pattern) for pattern in self._drop),
            "job_id" in names or "pid" in names,
            user_index if self.pseudonymize else None,
            tuple(name for name in metric.labels if _may_mention(metric, name)),
        )
        return layout

    def _pseudonymized(self, series: Series, index: int, is_per_job: bool) -> Series:
        """Replace the label at `index`. With no pseudonym, a job's series stays, and one only about a user goes."""
        assert self.pseudonymize is not None
        renamed: Series = {}
        for labels, value in series.items():
            name = labels[index]
            user = name if isinstance(name, Pseudonym) else self.pseudonymize(name)
            if user or is_per_job or not name:
                renamed[(*labels[:index], user, *labels[index + 1 :])] = value
        return renamed


def _users_in(samples: Samples) -> Iterator[str]:
    yield from samples.users
    for (metric, _), series in samples.series.items():
        if "user" in metric.labels:
            index = metric.labels.index("user")
            yield from (labels[index] for labels in series if not isinstance(labels[index], Pseudonym))


def _may_mention(metric: Metric, label: str) -> bool:
    if "origin" in metric.labels and label in ("origin", "filesystem", "name"):
        return True
    is_mount = label in _MOUNT_LABELS and "mountpoint" in metric.labels
    return is_mount or label in ("account", "reservation") or (metric.name, label) in (_DRAIN_REASON, _CHECK_OUTPUT)


def _without_mentions(mentions: Mentions, metric: Metric, layout: _Layout, series: Series) -> Series:
    """Remove users' names from labels.

    Several users' series can become one. The first value is kept, unless it is 0 and another is 1.
    """
    hidden: Series = {}
    # Rules join on the mount point, so it may have only one type and one source.
    details = ("fstype", "source") if "mountpoint" in metric.labels else ()
    keys: dict[tuple[str, ...], tuple[str, ...]] = {}
    hide = mentions.hide_in_output if metric.name == _CHECK_OUTPUT[0] else mentions.hide
    for values, value in sorted(series.items()):
        old = dict(zip(metric.labels, values, strict=True))
        new = old | {name: hide(old[name]) for name in layout.mentioning}
        if "origin" in old:
            new |= {name: mentions.hide_people(old[name]) for name in ("origin", "filesystem") if name in old}
            new |= {"name": mentions.hide_quota_name(old["kind"], old["name"])} if "name" in old else {}
        if "mountpoint" in old:
            mount = mentions.hide_in_mount(old["mountpoint"], old.get("source", ""))
            new |= {name: text for name, text in zip(_MOUNT_LABELS, mount, strict=True) if name in old}
        nameless = [name for name in layout.mentioning if new[name] != old[name] and NAMELESS in new[name]]
        # One user's counts, passed off as those of all, would be wrong, and would jump as users come and go.
        if (
            nameless
            and not layout.is_per_job
            and ("account" in nameless or "name" in nameless or metric.kind != "gauge")
        ):
            continue
        key = keys.setdefault(tuple(new[name] for name in new if name not in details), tuple(new.values()))
        if key not in hidden or (hidden[key], value) == (0, 1):
            hidden[key] = value
    return hidden


def _needs_care(values: list[str]) -> bool:
    """Nearly always, no value needs escaping or cutting, and a look at all of them together says so."""
    text = "".join(values)
    is_long = len(text) > MAX_LABEL_LENGTH and max(map(len, values)) > MAX_LABEL_LENGTH
    return is_long or '"' in text or "\\" in text or "\n" in text


def _lines(metric: Metric, template: str, node: tuple[str, ...], series: Series) -> str:
    if _needs_care([*node, *chain.from_iterable(series)]):
        node = tuple(map(_label_text, node))
        series = {tuple(map(_label_text, labels)): value for labels, value in series.items()}
    if metric.kind == "histogram":
        return "".join([_histogram_lines(metric.name, template % (node + ls), v) for ls, v in series.items()])
    fields: list[object] = []
    for labels, value in series.items():
        fields += node
        fields += labels
        fields.append(value if type(value) is int else format_value(value))  # type: ignore[arg-type]
    return (f"{template} %s\n" * len(series)) % tuple(fields)


def _histogram_lines(metric: str, series: str, value: float | Histogram) -> str:
    assert isinstance(value, Histogram)
    labels = series.removeprefix(metric)
    opening = labels[:-1] + "," if labels else "{"
    lines = [f'{metric}_bucket{opening}le="{format_value(bound)}"}} {n}\n' for bound, n in value.at_most.items()]
    return (
        "".join(lines)
        + f"{metric}_sum{labels} {format_value(value.sum)}\n{metric}_count{labels} {value.at_most[math.inf]}\n"
    )


def assemble(polls: Iterable[Chunks]) -> bytes:
    """Join the samples of all polls into the body that /metrics serves."""
    # Two targets can report the same node's jobs, if they are one host. Keying by node keeps one copy.
    families: dict[Metric, dict[str, str]] = defaultdict(dict)
    for chunks in polls:
        for (metric, node), lines in chunks.items():
            families[metric][node] = lines
    ordered = sorted(families, key=lambda metric: metric.name)
    return b"".join((metric.header + "".join(families[metric].values())).encode() for metric in ordered)
