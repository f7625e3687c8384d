"""The [quotas](quotas.md) that `exporter.quotas` names. `resource` is `bytes` or `files`."""

from collections.abc import Collection
from heapq import nlargest
from pathlib import PurePosixPath
from typing import Literal

from forewarn_common.config.addresses import Address
from forewarn_common.config.settings import ExporterConfig
from forewarn_common.privacy import words_in
from forewarn_exporter.api import Reply, Request, Samples, gauge
from forewarn_exporter.collectors.base import Context
from forewarn_exporter.node.people import look_up, people_in
from forewarn_exporter.slurm.cluster import Cluster
from forewarn_exporter.storage.base import Requests, StorageCollector, StorageError
from forewarn_exporter.storage.folders import FolderReader
from forewarn_exporter.storage.quota import Quota
from forewarn_exporter.storage.reports import ReportReader

_LABELS = ("origin", "kind", "name", "filesystem", "resource")
USED = gauge("hpc_quota_used", "What a user, group, project or folder uses.", *_LABELS)
LIMIT = gauge("hpc_quota_limit", "Its soft limit, or the hard one if that comes first. Absent with no limit.", *_LABELS)
HARD_LIMIT = gauge("hpc_quota_hard_limit", "Its hard limit, if that is known to be higher.", *_LABELS)
FILESYSTEM = gauge(
    "hpc_quota_filesystem_info",
    "The network file system that quotas are on. Absent if that is not known.",
    "origin",
    "filesystem",
    "mountpoint",
    "source",
)
LEFT_OUT = gauge("hpc_quota_left_out", "Entries that are neither among the fullest nor the largest.", "origin")

MAX_FULLEST, MAX_LARGEST = 1000, 200
_NAMES_PER_LOOKUP = 200


class QuotasCollector(StorageCollector):
    name = "quotas"
    title = "Quotas in"

    def __init__(self, context: Context, origin: str = "") -> None:
        super().__init__(context, origin)
        settings = context.settings.quotas
        is_report = origin in map(str, settings.reports)
        self._reader = ReportReader(origin, settings.max_age) if is_report else FolderReader(origin)
        self._is_person: dict[str, bool] = {}

    @classmethod
    def origins(cls, settings: ExporterConfig, cluster: Cluster) -> Collection[str]:
        return dict.fromkeys(map(str, (*settings.quotas.folders, *settings.quotas.reports)))

    def named_hosts(self) -> Collection[Literal["local"] | tuple[Address, ...]]:
        settings = self.context.settings
        polls_nodes = settings.nodes or settings.login_nodes.hosts
        return settings.quotas.nodes or (() if polls_nodes else ("local",))

    def request(self) -> Request:
        return self._reader.request()

    def follow_up(self, reply: Reply) -> Requests:
        yield from self._reader.follow_up(reply)
        if self.context.settings.user_labels != "plain":
            yield from self._find_people()

    def collect(self, reply: Reply, samples: Samples) -> None:
        quotas, fault = self._reader.result()
        kept = _worth_keeping(quotas)
        self.found = f"{sum(quota.fullness >= 0 for quota in quotas):,} with a limit, read"
        for quota in kept:
            for resource, usage in (("bytes", quota.space), ("files", quota.files)):
                labels = self.origin, *quota.key, resource
                samples.add(USED, usage.used if usage.limit or resource == "bytes" else None, *labels)
                samples.add(LIMIT, usage.limit, *labels)
                samples.add(HARD_LIMIT, usage.hard if usage.hard > usage.soft > 0 else None, *labels)
        samples.add(LEFT_OUT, len(quotas) - len(kept), self.origin)
        for filesystem in sorted({quota.filesystem for quota in kept}):
            if mount := self.context.cluster.shared_mounts.find(filesystem, PurePosixPath(self.origin).stem):
                samples.add(FILESYSTEM, 1, self.origin, filesystem, mount.mountpoint, mount.source)
        samples.users |= {word for word, is_person in self._is_person.items() if is_person}
        # Daemons own files too, but have no limits.
        samples.users |= {quota.name for quota in quotas if quota.kind == "user" and quota.fullness >= 0}
        if fault:
            raise fault

    def _find_people(self) -> Requests:
        names = (quota.name for quota in _worth_keeping(self._reader.result()[0]) if quota.kind != "user")
        words = sorted({word for name in names for word in words_in(name)} - self._is_person.keys())
        for start in range(0, len(words), _NAMES_PER_LOOKUP):
            asked = words[start : start + _NAMES_PER_LOOKUP]
            command = look_up(asked)
            result = (yield Request(commands=(command,))).commands[command]
            if result.status is None:
                raise StorageError("hung", "getent did not say in time which names are people's")
            people = people_in(result.stdout)
            self._is_person |= {word: word in people for word in asked}


def _worth_keeping(quotas: list[Quota]) -> list[Quota]:
    """Keep the fullest, which may alert, and the largest, which may be what fills the file system."""
    fullest = nlargest(MAX_FULLEST, (each for each in quotas if each.fullness >= 0), key=lambda each: each.fullness)
    largest = nlargest(MAX_LARGEST, quotas, key=lambda each: each.space.used or 0)
    return list(dict.fromkeys(fullest + largest))
