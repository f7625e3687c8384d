"""An alert ends on fresh evidence that its fault is over or its subject gone, and on nothing else."""

from dataclasses import replace

import pytest

from forewarn_alerting.rules.inputs import inputs_of
from forewarn_alerting.series.embedded.promql import compile_query
from forewarn_alerting.series.expressions import may_have_label, parse_expression
from forewarn_alerting.series.labels import to_labels
from forewarn_alerting.server.wiring import load_groups, queries_of
from forewarn_common.config.settings import Config
from tests.support.alerting import Bench, rule_file
from tests.support.processes import REPOSITORY

MONTH = 30 * 86400
NODES = ("n1", "n2", "n3", "n4", "n5", "n6")
MOUNT = 'mountpoint="/s",fstype="nfs"'
EXCUSED = 'unless on (cluster, node) hpc_slurm_node_flag{flag="maintenance"}'

LOADED = f"max by (cluster, node) (hpc_node_load1) > 5 {EXCUSED}"
EITHER = "max by (cluster, node) (hpc_node_load1 or on (cluster, node) hpc_slurm_node_load) > 5"
SILENT = 'max by (cluster, node) (hpc_node_up == 0 or hpc_slurm_node_flag{flag="not_responding"})'
DOWN = 'max by (cluster, node) (hpc_slurm_node_state{state="down"})'
MANY = "count by (cluster) (max by (cluster, node) (hpc_node_up == 0 or hpc_slurm_node_state{state='down'})) >= 3"
MANY += " unless on (cluster) hpc_slurm_up == 0"
USED = "hpc_filesystem_shared_info * ignoring (source) group_left () (1 - hpc_filesystem_available_bytes)"
FULL = f"max by (cluster, source) ({USED} {EXCUSED}) > 0.99"
HUNG = "count by (cluster, source) (hpc_filesystem_shared_info and ignoring (source) hpc_filesystem_hung == 1) >= 4"
LOCAL = "max by (cluster, node, mountpoint) (hpc_filesystem_available_bytes{node='n1'}) < 0.01"
HOT = "max by (cluster, node, gpu) (hpc_gpu_temperature_celsius) > 85"
FORKING = "max by (cluster, job_id, node) (hpc_job_processes) > 2000"
BIG_JOB = "sum by (cluster, job_id) (hpc_job_processes) > 2000"


def scrape(*, down=(), without=(), slurm=1, cluster="c", free=0.5, hung=(), more="", **own):
    """Give an exporter's reply. `own` has the lines of a node, which are left out while it is down."""
    lines = ["forewarn_exporter_info{} 1", *more.splitlines()]
    lines += [] if slurm is None else [f"hpc_slurm_up{{}} {slurm}"]
    for node in (node for node in NODES if node not in without):
        on_node = [f"hpc_node_up{{}} {int(node not in down)}"]
        if node not in down:
            on_node += own.get(node, "hpc_node_load1{} 1").splitlines()
        if node not in down and free is not None:
            on_node += [f'hpc_filesystem_shared_info{{{MOUNT},source="f:/s"}} 1']
            on_node += [f"hpc_filesystem_hung{{{MOUNT}}} {int(node in hung)}"]
            on_node += [] if node in hung else [f"hpc_filesystem_available_bytes{{{MOUNT}}} {free}"]
        lines += [line.replace("{", f'{{node="{node}",') for line in on_node]
    return "".join(line.replace("{", f'{{cluster="{cluster}",').replace(",}", "}") + "\n" for line in lines)


def failing(collector):
    return f'forewarn_collector_up{{collector="{collector}"}} 0'


def maintenance(*nodes):
    return "\n".join(f'hpc_slurm_node_flag{{node="{node}",flag="maintenance"}} 1' for node in nodes)


def gpus(first, second=1):
    pairs = [("a", first), ("b", second)]
    return "\n".join(
        f'hpc_gpu_up{{gpu="{gpu}"}} {int(heat > 0)}'
        + f'\nhpc_gpu_temperature_celsius{{gpu="{gpu}"}} {heat}' * (heat > 0)
        for gpu, heat in pairs
    )


BUSY = scrape(n1="hpc_node_load1{} 9")
NO_SPACE = scrape(free=0)
SLURM_DOWN = 'hpc_slurm_node_state{node="n1",state="down"} 1'
NOT_RESPONDING = 'hpc_slurm_node_flag{node="n1",flag="not_responding"} 1'
JOB = 'hpc_job_info{job_id="7"} 1'
FORKS = scrape(n1='hpc_job_processes{job_id="7"} 9000', more=JOB)
LISTS_JOBS = 'forewarn_collector_up{collector="slurm_running_jobs"} 1\n'
HIDES_JOBS = LISTS_JOBS + 'forewarn_hidden_data_info{data="slurm_jobs"} 1'
FORKS_UNLISTED = scrape(n1='hpc_job_processes{job_id="7"} 9000', more=HIDES_JOBS)
UNPOLLED = 'forewarn_unpolled_targets{scope="%s"} 1'
UNREADABLE = "".join(line.replace("_hung", "_unreadable") for line in scrape(hung=NODES).splitlines(keepends=True))

HELD = {
    "the node is down": (LOADED, BUSY, scrape(down=["n1"])),
    "another node is under maintenance": (LOADED, BUSY, scrape(down=["n1"], more=maintenance("n2"))),
    "Slurm's figure for it goes too": (
        "hpc_node_load1 > 5 or on (node) (hpc_slurm_node_load unless on (node) hpc_slurm_node_flag)",
        BUSY,
        scrape(down=["n1"], more=NOT_RESPONDING),
    ),
    "the exporter is away": (LOADED, BUSY, None),
    "a restarted exporter has yet to poll the node": (LOADED, BUSY, scrape(without=["n1"], more=UNPOLLED % "node")),
    "a restarted exporter cannot get the list of nodes": (LOADED, BUSY, scrape(without=NODES, slurm=0)),
    "a restarted exporter has yet to ask Slurm": (
        DOWN,
        scrape(more=SLURM_DOWN),
        scrape(slurm=None, more=UNPOLLED % "slurm"),
    ),
    "its collector fails": (LOADED, BUSY, scrape(n1=failing("load"))),
    "its kernel's log may no longer be read": (
        "hpc_node_kernel_event_quiet_seconds",
        scrape(n1="hpc_node_kernel_event_quiet_seconds{} 0"),
        scrape(n1='forewarn_hidden_data_info{data="kernel_log"} 1'),
    ),
    "only Slurm knew, and is down": (SILENT, scrape(more=NOT_RESPONDING), scrape(slurm=0)),
    "the nodes are lost, and then Slurm": (MANY, scrape(down=NODES[:3]), scrape(down=NODES[:3], slurm=0)),
    "a full file system hangs": (FULL, NO_SPACE, scrape(hung=NODES)),
    "a full file system is unreadable": (FULL, NO_SPACE, UNREADABLE),
    "a full file system's nodes are down": (FULL, NO_SPACE, scrape(down=NODES)),
    "a full file system's nodes are down or hang": (FULL, NO_SPACE, scrape(down=NODES[:2], hung=NODES)),
    "a full disk hangs": (LOCAL, NO_SPACE, scrape(hung=["n1"])),
    "one of the nodes on which it hangs dies": (HUNG, scrape(hung=NODES[:4]), scrape(hung=NODES[:4], down=["n1"])),
    "the one node behind a maximum dies": ("max(hpc_node_load1) > 5", BUSY, scrape(down=["n1"])),
    "the one node behind a count dies": ("count(hpc_node_load1 > 5)", BUSY, scrape(down=["n1"])),
    "most nodes behind a sum die": ("sum(hpc_node_load1) > 10", BUSY, scrape(down=NODES[:4])),
    "a hot GPU is lost": (HOT, scrape(n1=gpus(99)), scrape(n1=gpus(0))),
    "a job's node is down": (FORKING, FORKS, scrape(down=["n1"], more=JOB)),
    "a job's node is down, in a total": (BIG_JOB, FORKS, scrape(down=["n1"], more=JOB)),
    "a job's node is down, and so is Slurm": (FORKING, FORKS, scrape(down=["n1"], slurm=0)),
    "a job's node is down, and Slurm hides jobs": (FORKING, FORKS_UNLISTED, scrape(down=["n1"], more=HIDES_JOBS)),
    "a job's node is down, and Slurm does not say whether it hides jobs": (
        FORKING,
        FORKS_UNLISTED,
        scrape(down=["n1"], more=LISTS_JOBS + failing("slurm_visibility")),
    ),
    "a job's node is down, and Slurm has yet to be asked whether it hides jobs": (
        FORKING,
        FORKS_UNLISTED,
        scrape(down=["n1"], more=LISTS_JOBS + UNPOLLED % "slurm_slow"),
    ),
    "a site's collector fails": ("site_leak > 0", scrape(n1="site_leak{} 1"), scrape(n1=failing("site"))),
    "a site's collector fails, in a total": (
        "sum(site_leak) > 0",
        scrape(n1="site_leak{} 1"),
        scrape(n1=failing("site")),
    ),
    "a site's collector with a name like ours": (
        "hpc_gpu_fan",
        scrape(n1="hpc_gpu_fan{} 1"),
        scrape(n1=failing("site")),
    ),
    "a site's collector of Slurm fails": ("site_queue", scrape(more="site_queue{} 1"), scrape(more=failing("site"))),
    "only the scrape's `up` can tell": ("max(hpc_node_load1) > 5", "hpc_node_load1 9", None),
    "the node behind a pattern of names is down": ('{__name__=~"hpc_node_load.*"} > 5', BUSY, scrape(down=["n1"])),
    "the node behind a selector with no name is down": ('{node="n1"} == 9', BUSY, scrape(down=["n1"])),
    "the collector behind a pattern fails": ('{__name__=~"hpc_node_load.+"} > 5', BUSY, scrape(n1=failing("load"))),
    "a listed name's collector fails": ('{__name__=~"hpc_node_(cpus|load1)"} > 5', BUSY, scrape(n1=failing("load"))),
    "Slurm is down, for a pattern": ('{__name__=~"hpc_slurm_node_.*"}', scrape(more=SLURM_DOWN), scrape(slurm=0)),
    "the node behind a pattern's maximum dies": ('max({__name__=~"hpc_node_load.*"}) > 5', BUSY, scrape(down=["n1"])),
    "the node behind a subquery dies": ("max_over_time(max(hpc_node_load1)[1m:10s]) > 5", BUSY, scrape(down=["n1"])),
    "the node behind a counted value dies": ('count_values("load", hpc_node_load1 > 5)', BUSY, scrape(down=["n1"])),
    "the top node dies": ("topk(1, hpc_node_load1) > 5", BUSY, scrape(down=["n1"])),
    "a site's metric, with the exporter away": ("max(site_leak)", scrape(n1="site_leak{} 1"), None),
}
OVER = {
    "it recovers while Slurm is down": (LOADED, BUSY, scrape(slurm=0)),
    "it recovers on a site with no Slurm": (LOADED, scrape(n1="hpc_node_load1{} 9", slurm=None), scrape(slurm=None)),
    "it recovers while Slurm's figure for it is missing": (EITHER, BUSY, scrape(slurm=0)),
    "it answers again while Slurm is down": (SILENT, scrape(down=["n1"]), scrape(slurm=0)),
    "a dead node goes under maintenance": (LOADED, BUSY, scrape(down=["n1"], more=maintenance("n1"))),
    "all of a total's nodes are switched off for it": (FULL, NO_SPACE, scrape(down=NODES, more=maintenance(*NODES))),
    "the node has left the config": (LOADED, BUSY, scrape(without=["n1"])),
    "the last node has left the config": (LOADED, BUSY, scrape(without=NODES)),
    "a dead node has left the config": (SILENT, scrape(down=["n1"]), scrape(without=["n1"])),
    "a dead node has left Slurm": (DOWN, scrape(down=["n1"], more=SLURM_DOWN), scrape(down=["n1"])),
    "Slurm has left the config": (DOWN, scrape(more=SLURM_DOWN), scrape(slurm=None)),
    "the cluster is renamed": (LOADED, BUSY, scrape(cluster="d")),
    "the cluster of a total is renamed": (MANY, scrape(down=NODES[:3]), scrape(cluster="d")),
    "it recovers, for a pattern of names": ('{__name__=~"hpc_node_load.*"} > 5', BUSY, scrape(down=["n2"], slurm=0)),
    "its collector is turned off": (LOADED, BUSY, scrape(n1="")),
    "most of the lost nodes are back": (MANY, scrape(down=NODES[:4]), scrape(down=["n1"])),
    "a full file system is unmounted": (FULL, NO_SPACE, scrape(free=None)),
    "it is unmounted while a node is down": (FULL, NO_SPACE, scrape(free=None, down=["n1"])),
    "one node sees that it has room again": (FULL, NO_SPACE, scrape(down=NODES[1:3], hung=NODES[3:])),
    "a full disk is unmounted": (LOCAL, NO_SPACE, scrape(free=None)),
    "it answers again, but one node has died": (HUNG, scrape(hung=NODES[:4]), scrape(down=["n1"])),
    "a maximum falls while another node dies": ("max(hpc_node_load1) > 5", BUSY, scrape(down=["n2"])),
    "a sum falls while another node dies": ("sum(hpc_node_load1) > 10", BUSY, scrape(down=["n2"])),
    "a GPU cools while another is lost": (HOT, scrape(n1=gpus(99)), scrape(n1=f"{gpus(50, 0)}\n{failing('gpus')}")),
    "a job ends while its node is down": (FORKING, FORKS, scrape(down=["n1"])),
    "a job that Slurm hides ends": (FORKING, FORKS_UNLISTED, scrape(more=HIDES_JOBS)),
    "Slurm no longer hides jobs, and lacks the one": (FORKING, FORKS_UNLISTED, scrape(down=["n1"], more=LISTS_JOBS)),
    "a job ends while its node is down, in a total": (BIG_JOB, FORKS, scrape(down=["n1"])),
    "a site's collector fails for another metric": (LOADED, BUSY, scrape(n1="hpc_node_load1{} 1\n" + failing("site"))),
    "another collector has failed all along": (
        "site_leak",
        scrape(n1="site_leak{} 1\n" + failing("other")),
        scrape(n1=failing("other")),
    ),
}


@pytest.fixture
def bench(write):
    return lambda expr, *before, **keys: Bench(write("r.yml", rule_file(*before, {"alert": "A", "expr": expr, **keys})))


@pytest.mark.parametrize(("expr", "fault", "afterwards"), HELD.values(), ids=HELD)
async def test_it_is_held_for_as_long_as_nothing_is_known(bench, expr, fault, afterwards):
    running = bench(expr)
    assert await running.states([fault, fault, afterwards, afterwards]) == "FFFF"
    running.now += MONTH
    assert await running.states([afterwards, afterwards, scrape(), scrape()]) == "FFF."


@pytest.mark.parametrize(("expr", "fault", "afterwards"), OVER.values(), ids=OVER)
async def test_it_ends_on_fresh_evidence(bench, expr, fault, afterwards):
    assert await bench(expr).states([fault, fault, afterwards]) == "FF."


async def test_a_total_remembers_the_nodes_that_fell_silent_one_by_one(bench):
    dying = [scrape(hung=NODES, down=NODES[:count]) for count in range(7)]
    some_are_back = scrape(down=NODES[2:])
    assert await bench(HUNG).states([*dying, some_are_back, some_are_back]) == "FFFFFFFF."


async def test_a_recorded_series_has_the_up_series_of_what_it_is_made_from(bench):
    recording = {"record": "cluster:load:max", "expr": "max by (cluster) (hpc_node_load1)"}
    scrapes = [BUSY, *[scrape(down=["n1"])] * 3, scrape(), scrape()]
    assert await bench("cluster:load:max > 5", recording).states(scrapes) == "FFFFF."


async def test_a_rate_that_is_still_filling_after_an_outage_is_no_recovery(bench):
    def swapped(minute):
        return scrape(n1=f"hpc_node_swapped_pages_total{{}} {minute * 60}")

    running = bench("rate(hpc_node_swapped_pages_total[10m]) > 0.9")
    await running.states(map(swapped, range(11)))
    scrapes = [*[scrape(down=["n1"])] * 20, *map(swapped, range(31, 45))]
    assert set(await running.states(scrapes)) == {"F"}


async def test_a_forecast_outlasts_an_outage_that_takes_its_past(bench):
    running = bench("hpc_node_load1{node='n1'}", forecast={"reaches": 200, "within": "30m"})
    assert (await running.states(scrape(n1=f"hpc_node_load1{{}} {180 + n / 2}") for n in range(25)))[-1] == "F"
    level = scrape(n1="hpc_node_load1{} 193")
    assert await running.states([*[None] * 40, *[level] * 17]) == "F" * 55 + ".."


class Exporters:
    """Several exporters, of which the config can change."""

    def __init__(self, running):
        self.running = running

    async def states(self, times, **replies):
        def fetching(text):
            async def fetch():
                if text is None:
                    raise ValueError("away")
                return text.encode()

            return fetch

        engine = self.running.engine
        self.running.source.configure({k: fetching(text) for k, text in replies.items()}, queries_of(engine.groups))
        engine.exporters = len(replies)
        return await self.running.states([""] * times)


@pytest.mark.parametrize(
    ("replies", "expected"),
    [
        pytest.param({"a": None, "b": scrape(without=NODES)}, "F", id="its shard is away"),
        pytest.param({"moved": None, "b": scrape(without=NODES)}, "F", id="its shard has moved, and is away"),
        pytest.param({"moved": scrape(), "b": scrape(without=NODES)}, ".", id="its shard has moved"),
        pytest.param({"b": scrape(cluster="d")}, ".", id="its cluster has left the config"),
        pytest.param({"a": scrape(), "b": None}, ".", id="another shard is away"),
    ],
)
@pytest.mark.parametrize("expr", [LOADED, "hpc_node_load1 > 5", "count(hpc_node_load1 > 5)"])
async def test_an_exporter_is_waited_for_until_it_has_left_the_config(bench, expr, replies, expected):
    exporters = Exporters(bench(expr))
    assert await exporters.states(1, a=BUSY, b=scrape(without=NODES, slurm=None)) == "F"
    assert (await exporters.states(8, **replies))[-1] == expected


@pytest.mark.parametrize(
    ("expr", "fault", "up_series", "afterwards", "expected"),
    [
        (LOADED, BUSY, ["hpc_node_up", "hpc_slurm_up"], scrape(down=["n1"]), "FFF"),
        (LOADED, BUSY, ["hpc_node_up", "hpc_slurm_up"], None, "FFF"),
        (LOADED, BUSY, ["hpc_node_up"], scrape(without=["n1"], more=UNPOLLED % "node"), "FFF"),
        (LOADED, BUSY, ["hpc_node_up"], scrape(n1=failing("load")), "FFF"),
        (LOADED, BUSY, ["hpc_node_up", "hpc_slurm_up"], scrape(slurm=0), "..."),
        (LOADED, BUSY, ["hpc_node_up", "hpc_slurm_up"], scrape(without=["n1"]), "..."),
        (LOADED, BUSY, ["hpc_node_up", "hpc_slurm_up"], scrape(cluster="d"), "..."),
        (HOT, scrape(n1=gpus(99)), ["hpc_node_up"], scrape(n1=gpus(0)), "FFF"),
        (FULL, NO_SPACE, ["hpc_slurm_up"], scrape(hung=NODES), "FFF"),
        (FULL, NO_SPACE, ["hpc_slurm_up"], scrape(down=NODES), "FFF"),
        (FULL, NO_SPACE, ["hpc_slurm_up"], scrape(down=["n1"], hung=["n2"]), "..."),
        (MANY, scrape(down=NODES[:3]), ["hpc_slurm_up"], scrape(down=NODES[:3], slurm=0), "FFF"),
    ],
)
async def test_the_up_series_in_a_store_of_format_1_serve_too(bench, expr, fault, up_series, afterwards, expected):
    running = bench(expr)
    (alert,) = await running.tick(fault)
    named = [{"__name__": name, "cluster": "c"} for name in ("forewarn_exporter_info", *up_series)]
    old = tuple(to_labels(each | {"node": "n1" * (each["__name__"] == "hpc_node_up")}) for each in named)
    (alerts,) = running.engine.alerts.values()
    alerts[alert.breach.labels] = replace(alert, breach=replace(alert.breach, up_series=old, series=()))
    assert await running.states([afterwards] * 3) == expected


async def test_the_bundled_rule_goes_on_counting_dead_nodes_on_a_site_with_no_slurm():
    running = Bench(REPOSITORY / "rules/nodes.yml")

    async def is_lost(text, minutes):
        for _ in range(minutes):
            alerts = await running.tick(text)
        return any(("alertname", "ManyNodesLost") in each.breach.labels and each.fired_at for each in alerts)

    assert await is_lost(scrape(down=NODES[:4], slurm=None), 6)
    running.now += MONTH
    assert await is_lost(scrape(without=NODES, slurm=None, more=UNPOLLED % "node"), 12)
    assert await is_lost(scrape(down=NODES[:4], slurm=None), 12)
    assert not await is_lost(scrape(down=NODES[:1], slurm=None), 12)


def test_the_members_of_a_total_keep_their_strings():
    operand = r"""hpc_node_load1{node=~"a\\.b\"\n", rack=`\d`, "host.name"='é'}"""
    (total,) = inputs_of((f"count({operand} > 5) > 1",), (), aggregates=False).aggregations
    assert str(parse_expression(total.members)) == str(parse_expression(f"{operand} > 5"))


@pytest.mark.parametrize(
    "expr",
    [
        'count({node!=""})',
        "count(max_over_time((hpc_node_load1 > 1)[5m:]))",
        'sum(hpc_node_load1{"__string7__"="__string9__"}) > Inf',
        "(" * 490 + "sum(hpc_node_load1)" + ")" * 490,
        "sum(" + " + ".join(["hpc_node_load1"] * 150) + ")",
        " or ".join(["hpc_slurm_up"] * 150),
        "sum(" + "abs(" * 320 + "hpc_node_load1" + ")" * 321,
        "loop",
    ],
    ids=lambda expr: expr[:30],
)
def test_the_inputs_of_any_rule_that_loads_can_be_told(expr):
    parse_expression(expr)
    inputs = inputs_of((expr,), (("loop", "sum(loop)"),), aggregates=False)
    assert inputs.metrics <= {"hpc_node_load1", "hpc_slurm_up", "loop", '{node!=""}'}


def test_every_bundled_total_can_name_its_members():
    rules = {rule.name: rule for group in load_groups(Config()) for rule in group.alerts}
    aggregations = {
        name: inputs_of(rule.condition.expressions, (), aggregates=False).aggregations for name, rule in rules.items()
    }
    for name in (name for name in rules if name.startswith(("SharedFilesystem", "ManyNodes", "Nfs"))):
        assert aggregations[name], name
        for total in aggregations[name]:
            compile_query(total.members)
            assert may_have_label(parse_expression(total.members), "node"), name


@pytest.mark.parametrize("reply", ["OK", "Service unavailable", '{"status": "starting"}', "[" * 100, "<html>"])
async def test_a_reply_that_is_not_metrics_ends_nothing(bench, reply):
    assert await bench(LOADED).states([BUSY, reply, reply, reply]) == "FFFF"
