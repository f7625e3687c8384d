"""What the bundled rules make of a shard that is down, or cut off from shard 0."""

from functools import partial

import pytest

from forewarn_alerting.server.wiring import queries_of
from tests.support.alerting import Bench
from tests.support.processes import REPOSITORY

FILES = [REPOSITORY / f"rules/{name}.yml" for name in ("forewarn", "nodes", "storage", "slurm")]
HOME = 'mountpoint="/home",fstype="nfs"'
IN_REPAIR = ("r1", "r2", "r3")


class Cluster:
    """Shard 0 has Slurm, shard 1 has three nodes that wait for repair, and on shard 2 /home hangs."""

    def __init__(self):
        self.bench = Bench(*FILES)
        self.down, self.is_cut_off, self.hung, self.load = None, False, 1, 100
        shards = {f"shard{shard}": partial(self._fetch, shard) for shard in range(3)}
        self.bench.source.configure(shards, queries_of(self.bench.engine.groups))

    async def firing(self, minutes):
        """Give what fires at the end, and what fired at any time."""
        seen = set()
        for _ in range(minutes):
            alerts = [dict(alert.breach.labels) for alert in await self.bench.tick("") if alert.state == "firing"]
            last = {" ".join(filter(None, (a["alertname"], a.get("node"), a.get("instance")))) for a in alerts}
            seen |= last
        return last, seen

    async def _fetch(self, shard):
        if shard == self.down:
            raise ValueError("the shard is away")
        lines = ["forewarn_exporter_info{} 1", f'forewarn_shard_info{{shard="{shard}"}} 1']
        if shard:
            lines.append(f"forewarn_inventory_up{{}} {int(self.down != 0 and not self.is_cut_off)}")
        if shard == 0:
            lines.append("hpc_slurm_up{} 1")
            for node in IN_REPAIR:
                lines.append(f'hpc_slurm_node_state{{node="{node}",state="down"}} 1')
                lines.append(f'hpc_slurm_node_reason_timestamp_seconds{{node="{node}"}} 1')
        if shard == 1:
            lines += [f'hpc_node_up{{node="{node}"}} 0' for node in IN_REPAIR]
            lines += ['hpc_node_up{node="a"} 1', 'hpc_node_cpus{node="a"} 1', f'hpc_node_load5{{node="a"}} {self.load}']
        for node in ("b1", "b2", "b3") if shard == 2 else ():
            lines += [f'hpc_node_up{{node="{node}"}} 1', f'hpc_filesystem_hung{{node="{node}",{HOME}}} {self.hung}']
            lines.append(f'hpc_filesystem_shared_info{{node="{node}",{HOME},source="files:/home"}} 1')
        return "".join(line.replace("{", '{cluster="c",').replace(",}", "}") + "\n" for line in lines).encode()


@pytest.fixture
async def cluster():
    cluster = Cluster()
    cluster.before, _ = await cluster.firing(17)
    assert cluster.before == {"Watchdog", "SharedFilesystemHung", "NodeLoadRunaway a"} | {
        f"NodeDown {node}" for node in IN_REPAIR
    }
    return cluster


@pytest.mark.parametrize("shard", range(3))
async def test_a_shard_that_is_down_raises_one_alert_and_resolves_none(cluster, shard):
    cluster.down = shard
    expected = cluster.before | {f"ForewarnExporterDown shard{shard}"}
    assert await cluster.firing(30) == (expected, expected)
    cluster.down, cluster.hung = None, 0
    assert (await cluster.firing(12))[0] == cluster.before - {"SharedFilesystemHung"}


async def test_a_node_of_another_shard_still_recovers(cluster):
    cluster.down, cluster.load = 2, 0
    assert "NodeLoadRunaway a" not in (await cluster.firing(2))[0]


async def test_shards_that_get_no_inventory_from_a_running_shard_0_say_so(cluster):
    cluster.is_cut_off = True
    assert (await cluster.firing(17))[0] == cluster.before | {"ForewarnInventoryFailing"}
