"""Every query of the dashboards, against a real Prometheus that scrapes forewarn on a real Slurm cluster.

Panels of faults need faults. Slurm's are real. The node's are synthetic: forewarn reads the fixtures' /proc and /sys,
and stand-ins for nvidia-smi, stat, journalctl and lfs tell of failing GPUs, kernel faults and full disks. No series is
written to Prometheus by hand.
"""

import json
import os
import re
import shutil
import sys
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import groupby
from typing import NamedTuple

import pytest
import yaml

from forewarn_common.config.kernel_log import KernelLogConfig
from tests.support.alerting import rule_file
from tests.support.grafana import DASHBOARDS, options, panels, queries, run, variables
from tests.support.grafana_panels import faults, render, view
from tests.support.models import doubling_model
from tests.support.monitoring import http_server
from tests.support.processes import REPOSITORY, fetch, fetch_json, free_port, program, running, wait_for
from tests.support.slurm import slurm_lab

QUERIES = list(queries())
FIXTURES = REPOSITORY / "tests/exporter/fixtures"
COPIES, MOST_ROWS = 80, 50
FOREWARN_ON_A_TREE = """
import functools, socket, sys
from forewarn.main import main
from forewarn_exporter import exporter
socket.gethostname = lambda: "n1"
exporter.Poller = functools.partial(exporter.Poller, root=sys.argv.pop(1))
sys.exit(main())
"""
STAND_INS = {
    "nvidia-smi": """
case $1 in
*driver_version*)
    echo '00000000:3B:00.0, GPU-1, H100, 580.95.05, 97, 8, 16, 40, 6, No'
    echo '00000000:86:00.0, GPU-3, H100, 580.95.05, 97, 16, 16, 0, 0, No' ;;
*remapped_rows*) echo '00000000:3B:00.0, 1, 7, Yes, Yes, 1, 1, Yes' ;;
*recovery_action) echo '00000000:3B:00.0, Reset' ;;
nvlink)
    echo 'GPU 0: H100 (UUID: GPU-1)'
    [ $2 = -s ] || exec echo " Link 0: Replay Errors: $(date +%s)"
    printf ' Link 0: 26 GB/s\\n Link 1: <inactive>\\n'
    printf 'GPU 2: H100 (UUID: GPU-3)\\n Link 0: 26 GB/s\\n Link 1: 26 GB/s\\n' ;;
--query-gpu=*)
    echo '00000000:3B:00.0, 0, GPU-1, 97, 81559, 1024, 93, 631.95, 700.00, 0x0000000000000024, 2, 1, Disabled, H100'
    echo 'Unable to determine the device handle for GPU 0000:5E:00.0: Unknown Error'
    exit 15 ;;
--query-compute-apps=*) echo '00000000:3B:00.0, 216' ;;
esac
""",
    # /apps gives an error, / has room, and the others are full. Each poll also brings NFS some slow requests,
    # and a user some CPU time.
    "stat": r"""
[ "$1" != -L ] || exec /usr/bin/stat "$@"
shift 3
for mount; do
    case $mount in ./apps) continue ;; ./) free=500 ;; *) free=0 ;; esac
    printf '4096 1000 %s 1000 %s %s\0' $free $free "$mount"
done
n=$(date +%s)
sed -i "s/ READ: .*/ READ: $n $n 1 20000 4200 5 ${n}00 ${n}00 0/" proc/self/mountstats
[ -e started ] || echo $n >started
up=$((n - $(cat started) + 6360))
sed -i "s/^[0-9]*/$up/" proc/uptime
sed -i "s/ .*/ ${up}000000/" sys/fs/cgroup/user.slice/*/cpu.stat
""",
    "journalctl": "\ncat journal.json",
    "lfs": f"\ncat {FIXTURES}/lfs-df.txt",
}
ADDED_TO_THE_TREE = {
    "etc/fstab": "files:/export/data /data nfs defaults 0 0\n",
    "quotas/home.csv": (FIXTURES / "quotas/repquota.csv").read_text().replace("ana", "alice"),
    "quotas/work.csv": "Not a report.\n",
    "sys/fs/cgroup/user.slice/user-61001.slice/cpu.stat": "usage_usec 6359000000\n",
    "sys/fs/cgroup/user.slice/user-61001.slice/memory.stat": f"active_anon {12 << 30}\n",
    "sys/fs/cgroup/system.slice/n1_slurmstepd.scope/job_1/io.pressure": "some avg10=0.00 total=5000000\n",
}
AT_ONCE = {"JobLikelyToFail": {"threshold": 0}, "SlurmControllerSlow": {"threshold": 0}}
BROKEN_RULE = {"alert": "Broken", "expr": "hpc_gpu_up", "labels": {"gpu": "the same for both"}}
SITE_RULES = (
    {"record": "site:processes", "expr": "hpc_job_processes", "labels": {"pid": "216"}},
    {"alert": "SiteModel", "model": {"path": "double.onnx", "inputs": {"x": "site:processes"}, "above": 1000}},
)
"""No bundled model scores a single job or process here."""


class Scene(NamedTuple):
    named: str
    """A Prometheus with the cluster `lab`, and `big`, which has many copies of its node, job and user."""
    nameless: str
    """One in which nothing has the label `cluster`."""
    silent_node: str


def journal(*names):
    """Give the fixtures' journal, with the examples of these patterns as its oldest lines."""
    entries = [json.loads(line) for line in (FIXTURES / "journal.json").read_text().splitlines()]
    examples = {pattern.name: pattern.example for pattern in KernelLogConfig().all_patterns()}
    for n, name in enumerate(names):
        entries.append(entries[-1] | {"__CURSOR": f"s=1;i={7 - n};b=1", "MESSAGE": examples[name]})
    return "".join(json.dumps(entry, separators=(",", ":")) + "\n" for entry in entries)


def write_config(folder, lab, exporter, alerter, silent_node):
    tree = shutil.copytree(FIXTURES / "tree", folder / "tree")
    for path, text in (ADDED_TO_THE_TREE | {"journal.json": journal("I/O error", "Lustre eviction")}).items():
        (tree / path).parent.mkdir(parents=True, exist_ok=True)
        (tree / path).write_text(text)
    next(tree.rglob("memory.limit_in_bytes")).write_text("108040192\n")  # All that the job uses.
    (folder / "bin").mkdir()
    for name, script in STAND_INS.items():
        (folder / "bin" / name).write_text(f"#!/bin/sh{script}")
        (folder / "bin" / name).chmod(0o755)
    (folder / "site.yml").write_text(yaml.safe_dump(rule_file(BROKEN_RULE, *SITE_RULES)))
    (folder / "double.onnx").write_bytes(doubling_model())
    bundled = re.findall(r"- alert: (\w+)", "".join(path.read_text() for path in REPOSITORY.glob("rules/*.yml")))
    config = {
        "cluster": "lab",
        "exporter": {
            "listen": exporter,
            "interval": "500ms",
            "slow_interval": "2s",
            "slurm": "local",
            "nodes": ["local", silent_node],
            "login_nodes": "local",
            "checks": [{"name": "scratch", "command": "echo /scratch is not writable; exit 2", "nodes": "local"}],
            "quotas": {"reports": ["/quotas/home.csv", "/quotas/work.csv"], "nodes": "local"},
            "environment": {"PATH": f"{folder}/bin:{os.defpath}", "SLURM_CONF": str(lab.folder / "slurm.conf")},
        },
        "alerter": {
            "listen": alerter,
            "interval": "300ms",
            "data_dir": "data",
            "rules": ["builtin", "site.yml"],
            "overrides": {name: {"for": "0s", **AT_ONCE.get(name, {})} for name in bundled},
            "alertmanagers": f"http://127.0.0.1:{free_port()}",
            "job_risk": {"retrain_interval": "0s"},
            "node_anomaly": {"learn_for": "10s", "false_alerts_per_node_month": 500_000},
        },
    }
    (folder / "forewarn.yml").write_text(yaml.safe_dump(config))


def enlarged(text):
    """The first copy of the node is the odd one out: it lacks /home, and has another BIOS."""
    lines = {}
    for line in text.decode().replace('cluster="lab"', 'cluster="big"').splitlines():
        for n in range(COPIES if re.search(r'"(n1|alice)"|job_id="1"', line) else 1):
            lines[line.replace('"n1"', f'"c{n}"').replace('"alice"', f'"u{n}"').replace('_id="1"', f'_id="9{n}"')] = 1
    whole = "".join(f"{line}\n" for line in lines)
    whole = re.sub(r'hpc_node_mounted.*"c0".*"/home".*\n', "", whole)
    return re.sub(r'(hpc_node_version_info.*"c0".*"BIOS",version=")', r"\1old ", whole).encode()


@contextmanager
def scraping(folder, *jobs):
    """Start a Prometheus, without waiting for it."""
    folder.mkdir()
    address, config = f"127.0.0.1:{free_port()}", {"global": {"scrape_interval": "1s"}, "scrape_configs": list(jobs)}
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    paths = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/tsdb"]
    with running([program("prometheus"), *paths, f"--web.listen-address={address}"], folder / "log"):
        yield f"http://{address}"


def job(name, *targets, **settings):
    return {"job_name": name, "static_configs": [{"targets": list(targets)}], **settings}


def choices(page, cluster):
    """Of one node's panels, some need a node that works and some one that is out of service."""
    return [{"cluster": cluster, "node": node, "job_id": "1"} for node in (("n1", "g1") if page == "node" else (".*",))]


def has_data(prometheus, query, cluster):
    found = [value for chosen in choices(query.page, cluster) for _, value in run(prometheus, query, **chosen)]
    # A count of faults falls back to 0, which says nothing for the rest of its query.
    return any(found) if " or 0 * " in query.target["expr"] else bool(found)


def left_empty(prometheus, cluster, seconds):
    """Give the queries that have had no data within this time. Models must train before some have any."""
    empty = list(QUERIES)

    def have_all_had_data():
        while empty and has_data(prometheus, empty[0], cluster):
            empty.pop(0)
        return not empty

    deadline = time.monotonic() + seconds
    wait_for(lambda: have_all_had_data() or time.monotonic() > deadline, "the queries", seconds + 60)
    return [str(query) for query in empty if not has_data(prometheus, query, cluster)]


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grafana")
    with slurm_lab(cgroups=False) as lab, ExitStack() as stack:
        exporter, alerter, silent_node = (f"127.0.0.1:{free_port()}" for _ in range(3))

        def serve_copies(path, _):
            with suppress(OSError):
                return 200, enlarged(fetch(f"http://{exporter}{path}") + fetch(f"http://{alerter}{path}"))
            return 503, b""

        copies = stack.enter_context(http_server(serve_copies)).removeprefix("http://")
        only_big = [{"action": "keep", "source_labels": ["cluster"], "regex": "big"}]
        no_cluster = [{"action": "labeldrop", "regex": "cluster"}]
        big = job("big", copies, scrape_interval="3s", metric_relabel_configs=only_big)
        named = stack.enter_context(scraping(folder / "named", job("forewarn", exporter, alerter), big))
        nameless = stack.enter_context(
            scraping(folder / "nameless", job("forewarn", exporter, alerter, metric_relabel_configs=no_cluster))
        )
        assert lab.submit("sleep 600", "-w", "n1", "--time=20") == "1", "the job in the fixtures' cgroups"
        lab.submit("true", "--hold", user="bob")
        lab.run("scontrol", "update", "node=n2", "state=down", "reason=no power")
        lab.run("scontrol", "update", "partition=gpu", "state=drain")
        lab.run("scontrol", "create", "reservation=r", "starttime=now+1day", "duration=9", "users=root", "nodes=g1")
        lab.run("sacctmgr", "-i", "modify", "account", "biology", "set", "GrpTRESMins=cpu=500")
        write_config(folder, lab, exporter, alerter, silent_node)
        argv = [sys.executable, "-c", FOREWARN_ON_A_TREE, folder / "tree", "run", "--config", folder / "forewarn.yml"]
        stack.enter_context(running([*lab.inside, *argv], folder / "log", env=os.environ | {"HOME": str(folder)}))
        # A counter must have been scraped before it can be seen to rise.
        for url in (named, nameless):
            counter = f"{url}/api/v1/query?query=hpc_slurm_node_jobs_failed_total"
            wait_for(lambda counter=counter: fetch_json(counter)["data"]["result"], "the first scrape")
        lab.wait_for_state(lab.submit("sleep 1; exit 3", "-w", "g1", "--time=5", user="bob"), "FAILED")
        lab.run("scontrol", "update", "node=g1", "state=drain", "reason=bad DIMM")
        assert left_empty(named, "lab", seconds=150) == []
        yield Scene(named, nameless, silent_node)


def shown(prometheus, page, title, **chosen):
    """Wait for a panel's first query to answer. On a busy machine, a scrape can time out and leave a gap."""
    query = next(query for query in QUERIES if (query.page, query.title) == (page, title))
    return wait_for(lambda: run(prometheus, query, **{"cluster": "lab"} | chosen), str(query))


@pytest.fixture(scope="module")
def views(scene):
    """Each panel, at a moment when all its queries answer."""

    def answered(page, panel):
        found = [view(scene.named, page, panel, **chosen) for chosen in choices(page, "lab")]
        return all(any(each.answers[target["refId"]] for each in found) for target in panel["targets"]) and found

    return [each for page, panel in panels() for each in wait_for(partial(answered, page, panel), panel["title"])]


@pytest.fixture(scope="module")
def seen(views):
    """By a panel's name, what it shows in each of its views."""
    found = defaultdict(list)
    for each, shown in zip(views, render(views), strict=True):
        found[str(each)].append(shown)
    return found


def test_grafanas_library_makes_something_readable_of_every_panel(views, seen):
    """Run this with -s to read them all."""
    for name, own in seen.items():
        print(f"\n{name}", *(f"    {' | '.join(row)}" for shown in own for row in shown.rows), sep="\n")
    assert faults(views) == {}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("overview / Slurm", ["Up"]),
        ("overview / Highest load", [r"Node \| Load per CPU", r"[ng]1 \| [\d.]+", r"[ng]1 \| [\d.]+"]),
        ("queue / Reservations", [r"Reservation \| Start", r"r \| 2\d{3}-\d\d-\d\d \d\d:\d\d:\d\d"]),
        ("node / Reason", ["None", "bad DIMM"]),
        ("node / Temperature", [r"coretemp \| 70 °C", r"GPU 0000:3b:00.0 \| 93 °C"]),
        ("node / Jobs", [r"Job \| CPUs in use \| Memory \| Of its limit", r"1 \| 0 \| 103 MiB \| 100%"]),
        ("gpus / Power", [r"drawn \| 632 W", r"cap \| 700 W"]),
        ("job / User", ["alice"]),
        ("node / Failing checks", [r"Check \| Result \| Output", r"scratch \| .*critical \| /scratch is not writable"]),
        ("node / InfiniBand rates", [r"Device \| Port .*", r"mlx5_0 \| 1 \| 100 Gb/s \| 100 Gb/s"]),
        ("gpus / Most worn memory", [r".* Worn banks \| Retired pages \| Remapped rows", r"n1 .* 2 \| 46 \| 8"]),
        ("gpus / Narrow PCIe links", [r".* Lanes under load \| Possible", r"n1 \| 0000:3b:00.0 \| 8 \| 16"]),
        ("gpus / Missing NVLinks", [r".* Up \| Most in this model", r"n1 \| 0000:3b:00.0 \| H100 \| 1 \| 2"]),
        ("quotas / Accounts' GrpTRESMins", [r"Account \| TRES .*", r"biology \| cpu \| 0% \| 500"]),
        ("storage / Time for an NFS request", [r"files:/export/home \| 100(\.0)? ms"]),
        ("storage / Faulty mounts by node", [r"Node \| Mount point \| Fault", r"n1 \| /apps \| unreadable"]),
    ],
)
def test_panels_read_as_they_should(seen, name, expected):
    lines = "\n".join(" | ".join(row) for shown in seen[name] for row in shown.rows)
    assert re.fullmatch("\n".join(expected), lines), lines


def test_alerts_are_listed_worst_first_and_link_only_to_what_they_name(seen):
    titles, *rows = seen["overview / Alerts in all clusters"][0].rows
    severities = [severity for severity, _ in groupby(row[titles.index("Severity")] for row in rows)]
    assert severities == ["critical", "warning", "info"]
    links = seen["overview / Firing alerts"][0].links
    assert "/d/forewarn-node?var-datasource=any&var-cluster=lab&var-node=n2&from=now-6h&to=now" in links
    assert [link for link in links if "=&" in link] == []


def test_every_query_has_data_without_the_label_cluster_too(scene):
    assert left_empty(scene.nameless, "", seconds=30) == []


def test_each_variable_offers_the_clusters_own_values(scene):
    nodes = {"n1", "n2", "g1", scene.silent_node}
    offered = {"node": nodes, "gpus": {"n1", "g1"}, "storage": {"n1", scene.silent_node}}
    for page in DASHBOARDS:
        expected = {"cluster": {"lab", "big"}, "partition": {"batch", "gpu"}, "node": offered.get(page)}
        expected |= {"name": {"alice", "1042"}, "account": {"biology"}}
        for name, variable in variables(page).items():
            if variable["type"] == "query":
                assert set(options(scene.named, variable, "lab")) == expected[name], (page, name)
                assert set(options(scene.nameless, variable, "")) == (set() if name == "cluster" else expected[name])


@pytest.mark.parametrize(
    ("page", "title", "chosen", "expected"),
    [
        ("overview", "Nodes down", {}, 1),
        ("overview", "Nodes down", {"partition": "gpu"}, 0),
        ("overview", "Nodes drained", {"partition": "gpu"}, 1),
        ("overview", "Nodes unreachable", {}, 1),
        ("overview", "CPUs", {}, 1),
        ("queue", "Running", {}, 1),
        ("queue", "Running", {"partition": "gpu"}, 0),
        ("node", "Alerts", {"node": "n2"}, 1),
        ("gpus", "Lost", {}, 1),
        ("gpus", "Lost", {"node": "g1"}, 0),
        ("gpus", "Highest temperature", {"node": "(n1|g1)"}, 93),
        ("job", "Memory on its fullest node", {"job_id": "1"}, 1),
        ("job", "Alerts", {"job_id": ""}, 0),
        ("storage", "First to be full", {}, 0),
        ("storage", "Faulty mounts", {}, 1),
        ("storage", "Time for an NFS request", {}, 0.1),
        ("quotas", "Fullest quota", {}, 11268 / 10240),
        ("quotas", "Fullest quota", {"name": "1042"}, 4 / 1024),
        ("quotas", "Unreadable", {}, 1),
        ("health", "Rules failing", {}, 1),
    ],
)
def test_figures_are_those_of_what_is_chosen(scene, page, title, chosen, expected):
    values = [value for _, value in shown(scene.named, page, title, **chosen)]
    assert values == [pytest.approx(expected)]


def test_a_cluster_that_is_not_scraped_shows_nothing_of_others_and_no_false_zero(scene):
    for query in QUERIES:
        if "forewarn_" not in query.target["expr"]:  # An alerter's own series belong to no cluster.
            assert run(scene.named, query, cluster="gone", node="n1", job_id="1") == [], query


def test_the_overview_says_what_is_wrong_and_where(scene):
    listed = shown(scene.named, "overview", "Firing alerts")
    rows = [{name: value for name, value in labels.items() if name != "rank"} for labels, _ in listed]
    assert {"alertname": "NodeDown", "severity": "warning", "node": "n2", "detail": "reason=no power"} in rows
    assert {"alertname": "SharedFilesystemFull", "severity": "critical", "detail": "source=files:/export/home"} in rows
    assert "Watchdog" not in str(rows)
    marks = {labels["alertname"]: value for labels, value in shown(scene.named, "overview", "marks")}
    assert 0 < time.time() - marks["NodeDown"] / 1000 < 600


def test_series_have_just_the_labels_that_their_legends_show(scene):
    """Another label could give two lines one legend, even where it does not here."""
    for query in QUERIES:
        node = "n1" if query.page == "node" else ".*"
        found = {name for labels, _ in run(scene.named, query, cluster="lab", node=node, job_id="1") for name in labels}
        if query.panel["type"] != "annotation" and query.target.get("format") != "table" and found:
            assert found == set(re.findall(r"{{(\w+)}}", query.target.get("legendFormat", ""))), query


def test_the_odd_one_out_is_shown_beside_its_fellows(scene):
    def by(label, page, title, **chosen):
        return {labels[label]: value for labels, value in shown(scene.named, page, title, cluster="big", **chosen)}

    assert by("mountpoint", "node", "Mounts that it lacks", node="c0") == {"/home": COPIES - 1, "/data": 0}
    assert by("mountpoint", "node", "Mounts that it lacks", node="c1") == {"/data": 0}
    assert by("mountpoint", "storage", "Mounts that some nodes lack") == {"/home": 1, "/data": COPIES}
    assert by("version", "faults", "Nodes with the rarest versions")["old 2.4.1"] == pytest.approx(1 / COPIES)


def test_no_answer_grows_with_the_cluster(scene):
    assert shown(scene.named, "gpus", "Lost", cluster="big") == [({}, COPIES)]
    assert len(shown(scene.named, "risk", "Most anomalous nodes", cluster="big")) == MOST_ROWS
    for query in QUERIES:
        found = run(scene.named, query, cluster="big", node="c1" if query.page == "node" else ".*", job_id="91")
        sizes = Counter(labels.get("alertname") for labels, _ in found)
        assert max(sizes.values(), default=0) <= MOST_ROWS, query
