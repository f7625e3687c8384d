"""One reading a day of the cluster's size and of how full its shared file systems are."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from forewarn_alerting.store.database import Table
from forewarn_common.durations import DAY

Kind = Literal["cpus", "gpus", "space", "inodes"]


class Level(NamedTuple):
    cluster: str
    """The series' label, which `Store.cluster_of` turns into the store's name."""
    kind: Kind
    name: str
    """A partition, or empty for the whole cluster. For `space` and `inodes`, a file system."""
    time: float
    value: float
    """A count, or for `space` and `inodes` the share that is used."""


class LevelTable(Table):
    def add(self, levels: Iterable[Level]) -> None:
        """A day's last reading stands."""
        rows = [(int(level.time // DAY), *level) for level in levels]
        with self._database.transaction() as connection:
            connection.executemany("REPLACE INTO levels VALUES (?, ?, ?, ?, ?, ?)", rows)

    def between(self, since: float, until: float) -> list[Level]:
        """Return the readings of the days that a span touches, the oldest first, or else of the next day with any."""
        query = f"""
            SELECT {", ".join(Level._fields)} FROM levels WHERE day >= ?1
            AND day <= max(?2, (SELECT min(day) FROM levels WHERE day >= ?1)) ORDER BY day
        """
        return list(map(Level._make, self._database.rows(query, (int(since // DAY), int(until // DAY)))))
