"""A table of jobs, indexed for every question that the features ask of it."""

import numpy as np

from forewarn_alerting.models.job_risk.lookback import Ends, Shelf, Tally
from forewarn_alerting.models.job_risk.similarity import scaled
from forewarn_alerting.models.job_risk.table import NONE, REQUEST, Floats, Indices, JobTable, Moments, codes_of

# Added to a run time before its logarithm, so that 1 s and 3 s are not far apart.
SHORTEST = 10


class Past:
    def __init__(self, table: JobTable) -> None:
        self.table, self.ends = table, Ends(table)
        self._keys = _derived_keys(table)
        given = {name: both[1] for name, both in self._keys.items()}
        kin = given.pop("array"), given.pop("script"), given.pop("request")
        self.shelves = {name: Shelf.by(table, self.ends, keys) for name, keys in given.items()}
        self.shelves["kin"] = Shelf.by(table, self.ends, *kin)
        for name, verdict in (("failure", 1), ("success", 0)):
            self.shelves[name] = Shelf.by(table, self.ends, np.where(table.failed == verdict, given["user"], NONE))

        ran_until = np.where(table.start < np.inf, table.end, np.inf)
        self.tallies = {}
        for name in ("user", "request"):
            asked, allocated = self._keys[name]
            self.tallies[name, "submitted"] = Tally(asked, table.submit, table.tasks)
            self.tallies[name, "dequeued"] = Tally(asked, np.minimum(table.start, table.end), table.tasks)
            self.tallies[name, "started"] = Tally(allocated, table.start)
            self.tallies[name, "ended"] = Tally(allocated, ran_until)
        self._index_nodes(ran_until)
        self._usage_count = Tally(table.usage.rows, table.usage.times)

        with np.errstate(all="ignore"):
            self.log_request = np.log1p(np.ascontiguousarray(table.allocated.T))
            self.log_run_time = np.log(table.run_time + SHORTEST)
            self.log_share_used = self.log_run_time - np.log(table.allocated[:, 0] + SHORTEST)
        self.final_usage = scaled(self.usage_at(np.arange(len(table)), table.end).T)

    def key(self, name: str, moments: Moments) -> Indices:
        """Give the jobs' keys. Until a job starts, they owe nothing to its allocation."""
        return np.asarray(self._keys[name][moments.started.astype(int), moments.rows])

    def asked_key(self, name: str, rows: Indices) -> Indices:
        return np.asarray(self._keys[name][0, rows])

    def final_key(self, name: str, rows: Indices) -> Indices:
        return np.asarray(self._keys[name][1, rows])

    def nodes_of(self, rows: Indices) -> Indices:
        return self.table.node_lists[self.table.keys["nodes"][rows]].astype(np.intp)

    def node_and_user(self, nodes: Indices, users: Indices) -> Indices:
        return np.where(nodes == NONE, NONE, nodes * self._user_count + users)

    def last_usage(self, rows: Indices, times: Floats) -> Indices:
        """Give the index in `table.usage` of each job's last record up to its time, or NONE."""
        count = self._usage_count.before(rows, times + 1)
        return np.where(count > 0, self.table.usage.rows.searchsorted(rows) + count - 1, NONE)

    def usage_at(self, rows: Indices, times: Floats) -> Floats:
        records = self.last_usage(rows, times)
        values = np.full((len(rows), self.table.usage.values.shape[1]), np.nan)
        values[records != NONE] = self.table.usage.values[records[records != NONE]]
        return values

    def _index_nodes(self, ran_until: Floats) -> None:
        table = self.table
        lists = table.node_lists[table.keys["nodes"]]
        rows, places = np.nonzero(lists != NONE)
        nodes = lists[rows, places].astype(np.intp)
        self.tallies["node", "started"] = Tally(nodes, table.start[rows])
        self.tallies["node", "ended"] = Tally(nodes, ran_until[rows])
        self.tallies["node", "lost"] = Tally(*table.outages)
        ranks = np.full(len(table), NONE)
        ranks[self.ends.rows] = np.arange(len(self.ends.rows))
        rows, nodes = rows[ranks[rows] != NONE], nodes[ranks[rows] != NONE]
        self._user_count = table.keys["user"].max(initial=0) + 1
        self.shelves["node"] = Shelf(table, self.ends, nodes, ranks[rows])
        own = self.node_and_user(nodes, table.keys["user"][rows])
        self.shelves["own_on_node"] = Shelf(table, self.ends, own, ranks[rows])


def _derived_keys(table: JobTable) -> dict[str, Indices]:
    """Give each key in two rows: by what the job asked for, and with the allocation where the request is unknown."""
    keys = {name: np.tile(column, 2) for name, column in table.keys.items() if name != "nodes"}
    numbers = dict(zip(REQUEST, np.concatenate([table.requested, table.allocated]).T, strict=True))
    size = codes_of(numbers["cpus"], numbers["memory"], numbers["gpus"])
    keys["shape"] = codes_of(keys["cluster"], size, numbers["time_limit"])
    keys["user_limit"] = codes_of(keys["user"], numbers["time_limit"])
    keys["user_size"] = codes_of(keys["user"], size)
    keys["user_partition"] = codes_of(keys["user"], keys["partition"])
    # The three kinds of kin share a shelf, so each has every third code.
    keys["request"] = 3 * codes_of(keys["user_partition"], keys["shape"])
    keys["script"] = np.where(keys["name"] == NONE, NONE, 3 * codes_of(keys["request"], keys["name"]) + 1)
    # Where the history has no array ids, tasks still show by their common submit time.
    together = np.where(keys["array"] == NONE, np.tile(table.submit, 2), 0)
    keys["array"] = 3 * codes_of(keys["array"], together, np.where(together, keys["request"], 0)) + 2
    return {name: column.reshape(2, -1) for name, column in keys.items()}
