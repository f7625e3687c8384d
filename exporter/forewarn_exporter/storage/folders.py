"""Reading folders' quotas with `stat -f`, which answers for the whole file system where there is none."""

from collections.abc import Collection, Generator, Iterator, Mapping
from pathlib import PurePosixPath

from forewarn_common.text import counted
from forewarn_common.transport import Command, MountUsage, Reply, Request
from forewarn_exporter.node.mounts import escape, unescape
from forewarn_exporter.storage.base import Requests, StorageError, answer_to
from forewarn_exporter.storage.quota import Quota, Usage

MAX_FOLDERS = 10_000
BATCH = 200
"""So many folders are asked about at once. If one hangs, each of them takes a process."""
TOLERANCE = 0.01
"""Two answers for the same thing differ a little: files are written meanwhile, and some sizes are estimates."""

_MOUNTS = "/proc/mounts"
# Unquoted and with no IFS, the pattern is matched but never split or run.
_LIST = 'IFS=; for path in $1; do printf "%s\\0" "${path#.}"; done'

_Answers = Mapping[str, MountUsage | None]


class FolderReader:
    def __init__(self, pattern: str) -> None:
        self._pattern = pattern
        self._list = Command(("sh", "-c", _LIST, "sh", f".{pattern}"))
        self._quotas: dict[str, Quota] = {}
        """By the path with no link in it."""
        self._had_quota: set[str] = set()
        self._fault: StorageError | None = None

    def request(self) -> Request:
        return Request(commands=(self._list,))

    def follow_up(self, reply: Reply) -> Requests:
        folders = answer_to(reply, self._list, self._pattern).split("\0")[:-1]
        if len(folders) > MAX_FOLDERS:
            raise StorageError("oversized", f"it matches more than the limit of {MAX_FOLDERS:,} folders; split it")
        self._quotas, answers = {}, dict[str, MountUsage | None]()
        for start in range(0, len(folders), BATCH):
            batch = yield from _measure(folders[start : start + BATCH])
            answers |= batch
            if answering := [folder for folder, usage in batch.items() if usage]:
                yield from self._find_quotas(answering)
            elif batch:  # The whole file system hangs.
                break
        hung = [folder for folder, usage in answers.items() if usage is None]
        if not answers:
            raise StorageError("missing", f"nothing that this account may list matches {self._pattern}")
        lost = self._had_quota.intersection(folders).difference(answers)
        self._had_quota = {*lost, *self._had_quota.intersection(hung), *(each.name for each in self._quotas.values())}
        self._fault = None
        if hung:
            self._fault = StorageError("hung", f"{counted(len(hung), 'folder')} did not answer, such as {hung[0]!r}")
        elif lost:
            self._fault = StorageError("failing", f"{counted(len(lost), 'folder')} gave errors, such as {min(lost)!r}")
        if self._fault and len(hung) == len(answers):
            raise self._fault

    def result(self) -> tuple[list[Quota], StorageError | None]:
        return list(self._quotas.values()), self._fault

    def _find_quotas(self, folders: list[str]) -> Requests:
        resolve = Command(("realpath", "-mz", "--relative-to=.", *(f".{folder}" for folder in folders)))
        reply = yield Request(files=(_MOUNTS,), commands=(resolve,))
        paths = [PurePosixPath("/", path) for path in answer_to(reply, resolve, self._pattern).split("\0")[:-1]]
        points = {
            unescape(point) for line in reply.files.get(_MOUNTS, "").split("\n") for point in line.split(" ")[1:2]
        }
        mounts = {path: next((str(p) for p in (path, *path.parents) if str(p) in points), "/") for path in paths}
        # The folders are asked about again, so that what is compared is from the same moment.
        answers = yield from _measure({*mounts.values(), *(str(p) for path in paths for p in (path, path.parent))})
        for folder, path in zip(folders, paths, strict=True):
            own, parent, whole = (answers.get(str(each)) for each in (path, path.parent, mounts[path]))
            if own is None or whole is None:
                raise StorageError("failing", f"{folder!r} or its mount point stopped answering")
            space, files = _usages(own, whole)
            is_inherited = parent is not None and _is_same_quota(own, parent, whole)
            name, owner = (str(path.parent), path.parent) if is_inherited else (folder, path)
            if space.limit or files.limit:
                self._quotas.setdefault(str(owner), Quota("folder", name, mounts[path], space, files))


def _measure(folders: Collection[str]) -> Generator[Request, Reply, _Answers]:
    """A folder that hangs has None, and one that gives an error is left out."""
    reply = yield Request(folders=tuple(sorted(map(escape, folders))))
    return {folder: reply.mounts[escape(folder)] for folder in folders if escape(folder) in reply.mounts}


def _usages(own: MountUsage, whole: MountUsage) -> Iterator[Usage]:
    for limit, free, whole_size, whole_free in (
        (own.size_bytes, own.available_bytes, whole.size_bytes, whole.available_bytes),
        (own.inodes, own.free_inodes, whole.inodes, whole.free_inodes),
    ):
        if not 0 < limit < whole_size * (1 - TOLERANCE):
            yield Usage(None)
        elif free < limit and _is_close(free, whole_free):
            # The file system has less room left than the quota, and the kernel gives the smaller of the two.
            yield Usage(None, limit)
        else:
            yield Usage(max(limit - free, 0), limit)


def _is_same_quota(own: MountUsage, parent: MountUsage, whole: MountUsage) -> bool:
    pairs = zip(_usages(own, whole), _usages(parent, whole), strict=True)
    return all(a.limit == b.limit and _is_close(a.used or 0, b.used or 0) for a, b in pairs)


def _is_close(one: int, other: int) -> bool:
    return abs(one - other) <= TOLERANCE * max(one, other)
