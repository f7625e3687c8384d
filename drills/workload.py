"""The ordinary jobs that keep a simulated cluster busy. They are the same at every run."""

import math
from random import Random

from drills.cluster import Cluster, Node
from forewarn_insights.demo.workload import DAY, HOUR, MB, MINUTE, Counters, Work, request

MEAN_DURATION = 40 * MINUTE
USERS = 6


class Workload:
    def __init__(self, cluster: Cluster, nodes: list[Node]) -> None:
        self._cluster, self._nodes, self._random = cluster, nodes, Random("workload")
        for index, node in enumerate(nodes):
            if index % 4 < 3:
                cluster.submit(self._work(node), [node])

    def submit(self, seconds: float) -> None:
        """Submit the jobs of so many seconds. They would fill 90% of the nodes at midnight, and 30% at noon."""
        load = 0.6 + 0.3 * math.cos(math.tau * self._cluster.now / DAY)
        for node in self._nodes:
            if self._random.random() < load * seconds / MEAN_DURATION:
                self._cluster.submit(self._work(node), [n for n in self._nodes if n.partition == node.partition])

    def _work(self, node: Node) -> Work:
        random = self._random
        number = random.randint(1, USERS)
        user, cpus, memory = f"user{number:02}", 8 << number % 3, random.uniform(0.3, 0.7)
        job = request(self._cluster.now, user, "physics", f"model{number}", cpus, 2 * cpus, 4 * HOUR, node.gpus)
        (ending,) = random.choices(("COMPLETED", "FAILED", "CANCELLED"), (92, 5, 3))
        return Work(
            job._replace(partition=node.partition),
            (f"/home/{user}/bin/model", "input.dat"),
            int(MEAN_DURATION * random.uniform(0.1, 1.9)),
            ending,
            Counters(cpus * random.uniform(0.6, 0.95), 0.005, 2 * MB, 3 * MB, 2 * MB),
            (0.98 * memory, memory),
            random.uniform(0.5, 0.9) if node.gpus else 0,
        )
