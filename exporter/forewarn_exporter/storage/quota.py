"""A quota, whatever it was read from."""

from typing import NamedTuple


class Usage(NamedTuple):
    used: int | None
    """None if it is not known."""
    soft: int = 0
    hard: int = 0
    """A limit of 0 is no limit."""

    @property
    def limit(self) -> int | None:
        """The limit that is met first."""
        return min(filter(None, (self.soft, self.hard)), default=None)


class Quota(NamedTuple):
    kind: str
    name: str
    filesystem: str
    space: Usage
    files: Usage

    @property
    def key(self) -> tuple[str, str, str]:
        return self.kind, self.name, self.filesystem

    @property
    def fullness(self) -> float:
        """The larger share of its two limits, or -1 with no limit. One that is not known may be full."""
        usages = (self.space, self.files)
        return max((1 if each.used is None else each.used / each.limit for each in usages if each.limit), default=-1)

    def without_usage(self) -> "Quota":
        return self._replace(space=self.space._replace(used=None), files=self.files._replace(used=None))
