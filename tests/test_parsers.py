"""Whatever a parser is given, it gives a result or its own error. The inputs are good samples, damaged at random.

`make fuzz` sets FUZZ_SECONDS, which the parsers share, and FUZZ_SEED. Without them, every run tries the same inputs.
"""

import asyncio
import itertools
import os
import random
import re
import sqlite3
import time
import zlib
from collections import Counter
from contextlib import closing
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from forewarn.commands.hint import describe
from forewarn_alerting.hint.client import decode_hint, encode_hint, parse_server
from forewarn_alerting.hint.request import read_request
from forewarn_alerting.jobs.importing import attempts, rows
from forewarn_alerting.jobs.importing.attempts import epoch_seconds
from forewarn_alerting.jobs.importing.node_events import EVENTS_FORMAT, read_events
from forewarn_alerting.jobs.sampling.samples import Samples
from forewarn_alerting.models.node_anomaly.features import SIGNALS
from forewarn_alerting.offline.rule_tests.suite import load_suites, parse_values
from forewarn_alerting.rules.templates import Template, UnansweredQueryError
from forewarn_alerting.series.embedded.promql import compile_query
from forewarn_alerting.series.embedded.scraping import SampleParser
from forewarn_alerting.series.embedded.storage import Storage
from forewarn_alerting.series.expressions import parse_series
from forewarn_alerting.series.files import read_series
from forewarn_alerting.series.files.dates import parse_date
from forewarn_alerting.series.source import QueryError
from forewarn_alerting.server.wiring import load_groups
from forewarn_alerting.store.database import Database
from forewarn_alerting.store.frames import FrameTable
from forewarn_alerting.store.node_samples import NodeSampleTable, Sample
from forewarn_common.config import addresses
from forewarn_common.config.settings import Config, MiningConfig, load_config
from forewarn_common.config.web_config import load_web_config
from forewarn_common.durations import parse_duration
from forewarn_common.problems import BadValueError, InputError, LineError
from forewarn_common.slurm import launch, reasons
from forewarn_common.slurm import values as slurm_values
from forewarn_common.slurm.hostlist import expand_hostlist
from forewarn_common.slurm.jobs import Job
from forewarn_common.transport import Command, CommandResult, Reply, Request, TransportError
from forewarn_exporter.collectors import gpu_health, gpus
from forewarn_exporter.collectors.checks import first_line
from forewarn_exporter.collectors.lustre import parse_lfs_df
from forewarn_exporter.collectors.slurm_limits import thread_limit
from forewarn_exporter.kernel.lines import parse_reading
from forewarn_exporter.mining.inspection import Inspection, Program, signs_of
from forewarn_exporter.mining.traffic import read_clients
from forewarn_exporter.node import amd_gpus
from forewarn_exporter.node.cgroups import JobCgroup
from forewarn_exporter.node.io_counters import WRITE_COUNTERS, NodeWrites
from forewarn_exporter.node.lasting_mounts import lasting_mounts, parse_fstab
from forewarn_exporter.node.mounts import parse_mounts
from forewarn_exporter.node.processes import find_job_processes, parse_stat
from forewarn_exporter.node.users import parse_accounts
from forewarn_exporter.rendering import Renderer, assemble
from forewarn_exporter.slurm.accounting import SacctQuery
from forewarn_exporter.slurm.limits import Limits
from forewarn_exporter.slurm.node_events import parse_node_events
from forewarn_exporter.slurm.queue import FIELDS, QueueReader
from forewarn_exporter.slurm.scontrol import parse_config, parse_entities, parse_nodes
from forewarn_exporter.slurm.sdiag import parse_sdiag
from forewarn_exporter.storage.formats import parse_report
from forewarn_exporter.targets import Target
from forewarn_exporter.transports.framing import Exchange
from forewarn_insights.efficiency.lookup import parse_job
from tests.support.collectors import JOB_DEFAULTS, Host, node_record, process
from tests.support.exposition import Scrape
from tests.support.gpus import REPORT, amd_card, amd_compute_device
from tests.support.hints import HINT

SECONDS = float(os.environ.get("FUZZ_SECONDS", 0))
SEED = os.environ.get("FUZZ_SEED", "0")
EXAMPLES = 200
FIXTURES = Path(__file__).parent / "exporter/fixtures"
TREE = FIXTURES / "tree"
QUOTA_REPORTS = [path.read_text() for path in sorted(FIXTURES.glob("quotas/*"))]

ODD = (
    *"\0\t\n\r \"'`\\{}[]()<>|,;:=+-*&!#$%@/._?~^\x1b\x85\xa0\ufeff\u2028²٣é😀",
    *(
        "",
        "0",
        "-1",
        "1e999",
        "nan",
        "9" * 10,
        "9" * 19,
        "9" * 25,
        "9" * 400,
        "9" * 5000,
        "N/A",
        "{{",
        "}}",
        "\\x",
        "\\ud800",
    ),
)


def damaged(rng, samples):
    """Take a sample, and replace, repeat or cut off a few of its words and marks."""
    pieces = re.findall(r"[0-9]+|[A-Za-z_]+|.", rng.choice(samples), re.DOTALL)
    for _ in range(rng.choice((1, 1, 1, 2, 3, 6))):
        start = rng.randint(0, len(pieces))
        end, kind = start + rng.choice((0, 1, 1, 1, 2, 5)), rng.random()
        if kind < 0.65:
            pieces[start:end] = [rng.choice(ODD)]
        elif kind < 0.85:
            other = rng.choice(samples)
            pieces[start:end] = [other[rng.randrange(len(other)) :][: rng.randint(1, 20)]]
        elif kind < 0.95:
            pieces[start:end] = [("".join(pieces[start:end]) * rng.choice((2, 40, 1000)))[:5000]]
        else:
            del pieces[start:]
    return "".join(pieces)


def from_file(read):
    def parse(text):
        # Some in an encoding that is not UTF-8.
        Path("input").write_bytes(text.encode("latin-1" if "\xa0" in text else "utf-8", "replace"))
        return read(Path("input"))

    return parse


AMD_FILES = amd_card("0000:1b:00.0") | amd_compute_device(2, 7, 0x1B00) | {"/sys/class/kfd/kfd/proc/5/vram_7": "9"}


def amd_files(text):
    path, _, content = text.partition("\0")
    cards = amd_gpus.parse_cards(files := AMD_FILES | {path: content})
    users = amd_gpus.parse_processes(files, amd_gpus.parse_compute_devices(files, cards))
    return users, [(card.answers, card.partitioning, card.memory_errors("ue")) for card in cards]


def as_text(blob):
    return blob.decode("latin-1")


def as_blob(text):
    return text.encode("latin-1", "replace")


def template(text):
    compiled = Template(text)
    return compiled.faults(compile_query), compiled.render({"node": "n1.lab:22"}, 1234.5, {})


def query(text):
    storage = Storage()
    for moment in (0, 60, 120):
        storage.append("m", "exporter", moment, {(("__name__", "m"), ("node", "n1")): moment + 1.0})
    return compile_query(text).evaluate(storage, 120)


def sacct_file(path):
    def reject(*_):
        pass

    return list(attempts.LenientReader().read(rows.read_rows(rows.read_lines(str(path)), None, reject), reject))


def sacctmgr_file(path):
    def reject(*_):
        pass

    return list(read_events(rows.read_rows(rows.read_lines(str(path)), None, reject, EVENTS_FORMAT), reject))


def squeue(text):
    reader = QueueReader()
    return reader.parse(text.replace("|", reader.command.argv[-1].split(",")[0].partition(":")[2]))


def limits_of_a_job(text):
    job, limits = Job(1, 1, "PENDING", "alice", "physics", time_limit=60), Limits(text)
    kinds = map(reasons.limit_kind, ("AssocGrpCpuLimit", "QOSMaxCpuPerUserLimit", "QOSMaxWallDurationPerJobLimit"))
    return [limits.of_job(job, {"cpu": 2}, kind, ["normal"]) for kind in kinds]


def sacct(text):
    asked = SacctQuery()
    (option,) = (word for word in asked.command.argv if word.startswith("--delimiter="))
    return asked.parse(text.replace("|", option.partition("=")[2]))


def framed(text):
    exchange = Exchange(Request(files=("/a",), commands=(Command(("c",)),), mounts_except="x"), timeout=1)
    mark = exchange.script().split()[1].rstrip(b";")
    return exchange.receive(text.encode().replace(b"@", mark) or b" ") and exchange.reply(0, 0)


def cgroup(text):
    job = JobCgroup(dict.fromkeys(("memory.stat", "cpu.stat", "io.stat", "memory.events", "io.pressure"), text))
    return (
        job.stalled_seconds(),
        job.cpu_seconds(),
        job.memory_bytes(),
        job.oom_kills(),
        job.local_written_bytes(),
        job.unwritten_bytes(),
    )


def node_writes(text):
    files = dict.fromkeys(("/proc/mounts", *WRITE_COUNTERS), text)
    return (writes := NodeWrites.read(files, frozenset())).local_since(writes), writes.network_since(writes)


def process_name(name):
    assert parse_stat(process(7, name)["/proc/7/stat"]).name == name


def inspection(text):
    look = Inspection([7], [99], MiningConfig())
    return look.read(Reply(commands={look.command: CommandResult(0, text)}))


@cache
def node_files():
    return {f"/{path.relative_to(TREE)}": path.read_text() for path in sorted(TREE.rglob("*")) if path.is_file()}


def poll(text):
    """Every collector of a node, with one of its files damaged. The node is up, and its metrics can be read."""
    path, _, content = text.partition("\0")

    class Transport:
        async def fetch(self, request):
            files = node_files() | ({path: content.replace("\0", "")} if path in node_files() else {})
            return Reply(files, dict.fromkeys(request.commands, CommandResult(127)))

    collectors = [each for each in Host().collectors.values() if each.scope == "node"]
    found = asyncio.run(Target("n1", Transport(), collectors, Renderer(Config(), Counter()), 1000).poll())
    assert Scrape(assemble([found.chunks])).value("hpc_node_up") == 1


def kernel_events(text):
    files = {"/proc/sys/kernel/random/boot_id": "b" * 32, "/proc/uptime": "9 9"}
    Host().collect("kernel_log", output=f"3,7,5000,-;{text}\nkmsg 1 0 0\n", files=files)


def stored_frames(text, present=None):
    """A frame with no `present` is of format 1, and has its own series."""
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("CREATE TABLE frames (metric, origin, time, stands_until, series, samples, present)")
        connection.execute("CREATE TABLE frame_series (metric, origin, first, labels)")
        connection.execute("INSERT INTO frames VALUES ('m', 'e', 0, 0, ?, ?, ?)", (as_blob(text), bytes(8), present))
        connection.execute("INSERT INTO frame_series VALUES ('m', 'e', 0, ?)", (as_blob(text),))
        list(FrameTable(Database(connection)).loading(Storage()))


def node_samples(text=None):
    """Store a sample, put the text in its blob's place, and read it. Give the blob as it was."""
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("CREATE TABLE node_samples (cluster, time, samples)")
        table = NodeSampleTable(Database(connection))
        table.add([Sample(0.0, [("lab", "n1")], np.ones((1, len(SIGNALS))))])
        (blob,) = connection.execute("SELECT samples FROM node_samples").fetchone()
        connection.execute("UPDATE node_samples SET samples = ?", (blob if text is None else as_blob(text),))
        assert list(table.since(0)) or text is not None
        return as_text(blob)


def recorded(name):
    return [(FIXTURES / "slurm" / f"{name}.txt").read_text()]


CONFIG = """\
cluster: lab
exporter: &both {interval: 5s}
alerter:
  <<: *both
  data_dir: ~/data
  exporters: ["http://u:p@h:1/x", {url: "https://h", headers: {A: b}, authorization: {credentials: "c"}}]
  external_url: https://example.org/a
  applications: {gromacs: ["gmx*"]}
"""
EXPORTER = 'exporter:\n  nodes: [local, "u@n[01-04]:22"]\n  slurm: ssh://h\n  mining: {patterns: ["a+b"], ports: 1}\n'
RULES = """\
groups:
  - name: g
    interval: 1m
    rules:
      - {record: r, expr: "sum(m)"}
      - alert: A
        expr: m / 2
        forecast: {reaches: 1, within: 7d, confidence: 0.9}
        annotations: {summary: "{{ $eta }}"}
"""
RULE_TESTS = """\
evaluation_interval: 1m
tests:
  - start_timestamp: 2025-01-31T12:00:00Z
    input_series: [{series: 'm{a="b"}', values: 1+1x3}]
    promql_expr_test: [{expr: m, eval_time: 1m, exp_samples: [{labels: m, value: .inf}]}]
"""
TEMPLATES = [
    '{{ $labels.node | stripPort | title }} {{ $value | printf "%5.1f %q" }} {{- /* a */ -}} {{ humanize1024 1e9 }}',
    "{{ range $k, $v := $labels }}{{ if eq $k `a` }}{{ break }}{{ else }}{{ slice $v 0 2 }}{{ end }}{{ end }}",
    '{{ define "t" }}{{ .arg0 }}{{ end }}{{ template "t" (args 1 2) }}{{ (toTime 5).Format "2006 .000" }}',
    '{{ reReplaceAll "(n)1" "$1" .Labels.node }} {{ humanizeDuration 90 }}{{ humanizeTimestamp 1 }}{{ toDuration 3 }}',
    '{{ with $x := 0 }}{{ query "m[5m] offset 1h" | first | value }}{{ end }}',
    """{{ printf "%[2]*d %x %c" .5e1 0x1F 'a' "\\x41\\u00e9" }}{{ range 017 }}{{ . }}{{ end }}""",
]
QUERIES = [
    'sum by (node) (rate(m{node=~"n.{1}",a!=`b`}[5m] offset 1m)) > bool 0.5',
    "-m / on (node) group_left (a) clamp_max(round(m, 2), 3) ^ 2 % 5 or absent(n) unless vector(time())",
    "predict_linear(m[10m], 3600) + quantile_over_time(0.5, m[1h] @ 100)",
    "predict_linear(m[10m], 3600) + max_over_time(m[60])",
]
SERIES_FILES = [
    "metric,node,timestamp,value\nload,n1,1705150800,0.5\nload,n1,1705150860000,1e3\n",
    'Title\nsep=;\nTimestamp;Job ID;label;a\n13.01.2024 13:00;12,0;x;"1.234,5"\n14.01.2024 13:00;12;X;NA\n',
    '"Time","a{b=""c""}",Value #A,disk,note\n1705150800000,1,2,sda,\n1705150800000,null,3,sdb,hot\n',
    'Series;Time;Value\n{__name__="a", b="c"};2024-01-13T14:00:00+01:00;1,234.5\n',
]
SACCT_FILES = [
    "JobID|JobName|User|State|Submit|Start|End|ReqTRES|TimelimitRaw|ReqMem|NCPUS|MaxRSS|TotalCPU|ExitCode\n"
    "7_[1-3]|a|b\nc|ana|FAILED|2025-06-15T17:06:40|1750000010|15.06.2025 18:00|cpu=2,mem=1G|5|1Gc|2||1-02:03:04|1:0\n"
    "7_[1-3].batch|batch||FAILED|1750000000|1750000010|1750000020||||2|10K|00:01.5|1:0\n",
]
SACCTMGR_FILE = (
    "Cluster|NodeName|TimeStart|TimeEnd|State|Reason|User|StateRaw\n"
    "lab||1750000000|Unknown||Cluster Registered TRES||0\n"
    "lab|n1|2025-06-15T17:06:40|1750009000|IDLE+DRAIN*|a|b|ana(5)|513\n"
)
SACCT = (
    "7|6_1|a|ana|5|lab|batch|normal|FAILED|1750000000|1750000000|1750000010|1750000020|1:00|cpu=1|cpu=2|n1|1:0|00:01|||||\n"
    "7.0|6_1.0|a|||lab|||FAILED|1750000000|1750000000|1750000010|1750000020|||cpu=2|n1|1:0|00:01|10K|2|"
    "fs/disk=2M,gres/gpuutil=7|fs/disk=1|\n"
)
SCRIPTS = [
    "#!/bin/sh\n#SBATCH -J 'a b' -t 1-2:03 --mem=4G -N 2-4 -w n[1-2] # c\n#SBATCH -a 0-9:2%3 --gres gpu:a:2\nrun\n",
    '#!/bin/sh\n#SBATCH -Hn4 -c 2 --gpus=a:1 --mem-per-gpu "1500" --site x\n#SBATCH hetjob\n',
]
GPU = "00000000:07:00.0, 0, GPU-1, 97, 40960, 512, 61, 250.5, 400, 0x04, 0, [N/A], Disabled, NVIDIA A100\n"
LOST = "Unable to determine the device handle for GPU 0000:0B:00.0: Unknown Error\n"
INSPECTION = (
    "".join(f".{path}\0{line}\n" for path, text in process(7).items() for line in text.splitlines())
    + "./proc/7/cmdline\0app\0-x\0\n./proc/net/tcp\0 0: 0100007F:9C40 0100007F:0D05 01 0:0 0:0 0 1000 0 99 1\n\n"
    + "./proc/7/exe\0/bin/app\0./proc/7/fd/3\0socket:[99]\0"
)
SOCKETS = (
    "LISTEN 0 128 *:443 *:* ino:5 sk:1 cgroup:/ v6only:0 <->\n\t cubic cwnd:10\n"
    "ESTAB 0 0 [::ffff:10.0.0.5]:40000 [::ffff:8.1.2.3]:443 uid:1000 ino:99 sk:2 cgroup:/a.slice <->\n"
    "\t cubic rtt:0.037/0.02 bytes_acked:201 bytes_received:400 data_segs_out:1 lastsnd:320\n"
)
KERNEL_LOGS = [(FIXTURES / "journal.json").read_text() + "journal 2 0 0\n", "3,7,5000,-;a\\x0ab\nkmsg 1 0 1\n"]
FRAMES = "\n@ begin\nout\n\n@ 0\nerr\n@ errors\n512 9 8 7 6 ./a\0hung /b\0\n@ ok\n./a\x001\n./a\x002\n\n@ ok\n\n@ end\n"
JOB_SAMPLES = Samples(("cpu",), np.arange(3), np.arange(3.0), np.ones((1, 3))).to_bytes()
TIMES = ["2025-06-15T17:06:40", "1750000000"]
DATES = [*TIMES, "Sat, 13 Jan 2024 1:00:00.5 PM GMT+5:30", "13.01.2024, 13:00"]

# The parser, the errors that are its own, and samples.
PARSERS = {
    "config": (from_file(load_config), InputError, [CONFIG, EXPORTER]),
    "web config": (from_file(load_web_config), InputError, ["http_server_config:\n  headers: {A: b}\n"]),
    "duration": (parse_duration, BadValueError, ["1y2w3d4h5m6s7ms"]),
    "host list": (expand_hostlist, BadValueError, ["r[1-2]n[09-10,12],x7"]),
    "listen address": (addresses.parse_listen, BadValueError, ["[::1]:80", "host:80"]),
    "SSH hosts": (addresses.parse_ssh_hosts, BadValueError, ["u@n[1-2]:22", "[::1]:22"]),
    "URL": (lambda text: addresses.public(addresses.parse_url(text)), BadValueError, ["https://u:p@h.org:1/a?b=c#d"]),
    "gres": (slurm_values.parse_gres, ValueError, ["gpu:a100:no_consume:2(S:0-1),shard:8"]),
    "shared GPUs": (slurm_values.count_shared_gpus, ValueError, ["shard:2(IDX:0-1)", "shard:(null):3(1/4,2/4)"]),
    "array tasks": (slurm_values.count_array_tasks, ValueError, ["1-100:3,7-9%2"]),
    "node state": (slurm_values.parse_node_state, (), ["MIXED+DRAIN", "idle~*"]),
    "Slurm's duration": (slurm_values.parse_duration, ValueError, ["1-02:03:04.5"]),
    "minutes": (slurm_values.parse_minutes, ValueError, ["90"]),
    "Slurm's time": (slurm_values.parse_time, ValueError, TIMES),
    "count": (slurm_values.parse_count, ValueError, ["1.5K-4"]),
    "requested memory": (lambda text: slurm_values.parse_requested_memory(text, 2, 1), ValueError, ["1.5Gc", "40"]),
    "TRES": (slurm_values.parse_tres, ValueError, ["cpu=2,mem=1G,node=1,gres/gpu:a=2"]),
    "reason": (slurm_values.parse_reason, (), ["ReqNodeNotAvail, UnavailableNodes:n1"]),
    "squeue": (squeue, (), ["".join((JOB_DEFAULTS | {"ArrayTaskID": "1-9"})[name] + "|" for name in FIELDS) + "\n"]),
    "reason's code": (lambda text: reasons.limit_kind(reasons.reason_code(text)), (), ["QOSMaxCpuPerUserLimit"]),
    "dependencies": (reasons.parse_dependencies, (), ["afterok:12_*(failed),after:1_2+9(unfulfilled)?singleton"]),
    "Command": (lambda text: launch.launch_from_squeue("/a b", text, text), (), ["/a b/r.sh x afterok:1(failed)"]),
    "SubmitLine": (lambda text: launch.launch_from_sacct("/", text, "a b"), (), ["sbatch -HJ a b --dep=7 -- r.sh x"]),
    "limits": (limits_of_a_job, (), recorded("assoc_mgr")),
    "sacctmgr": (parse_node_events, (), ["n1|1750000000|Unknown|513|DRAIN*|a|b\nc\nn2|5|9|2|IDLE~|\n"]),
    "sacct": (sacct, (), [SACCT]),
    "scontrol's nodes": (
        parse_nodes,
        (),
        [node_record(gres="Gres=gpu:2 GresUsed=shard:2(IDX:0-1)"), *recorded("nodes")],
    ),
    "scontrol's records": (lambda text: parse_entities(text, "PartitionName"), (), recorded("partitions")),
    "sdiag": (parse_sdiag, ValueError, recorded("sdiag")),
    "Slurm's config": (
        lambda text: thread_limit(parse_config(text), 4),
        (),
        ["SLURM_VERSION = 25.11.2\nSlurmctldParameters = rl_enable,conmgr_threads=12\n"],
    ),
    "framing": (framed, TransportError, [FRAMES]),
    "mounts": (parse_mounts, (), [node_files()["/proc/mounts"]]),
    "node writes": (
        node_writes,
        ValueError,
        [
            node_files()["/proc/self/mountstats"],
            node_files()["/proc/diskstats"],
            "1 2 0:5 / /h rw - nfs4 s:/h rw\nwrite_bytes 1 samples [bytes] 2 3 4\n",
        ],
    ),
    "cgroup": (
        cgroup,
        ValueError,
        ["some avg10=0.00 total=7\nusage_usec 5\nactive_anon 1\nfile_dirty 2\noom_kill 1\n8:0 rbytes=1 wbytes=2\n"],
    ),
    "lasting mounts": (lasting_mounts, (), [node_files()["/proc/mounts"]]),
    "fstab": (parse_fstab, (), ["# a\nUUID=1 /a\\040b/ xfs defaults 0 2\nnas:/x\t/x nfs noauto\n/s none swap sw\n"]),
    "quota report": (lambda text: parse_report(text, "home"), (), QUOTA_REPORTS),
    "lfs df": (lambda text: list(parse_lfs_df(text, "bytes")), (), [(FIXTURES / "lfs-df.txt").read_text()]),
    "process": (parse_stat, ValueError, [process(7)["/proc/7/stat"]]),
    "a check's output": (first_line, (), ["\x1b[1mDISK WARNING - 9% free | '/ a'=91%;90;95 b=U\nmore\n"]),
    "users' usage": (
        parse_accounts,
        ValueError,
        [
            f"./proc/7/stat:{process(7)['/proc/7/stat']}./proc/7/status:Uid:\t1000\n./proc/7/status:RssAnon:\t4 kB\n"
            "./sys/fs/cgroup/user.slice/user-1000.slice/cpu.stat:usage_usec 5\n.passwd:ana:1000\n"
        ],
    ),
    "process name": (process_name, (), ["a) S 1 (b"]),
    "process tree": (
        lambda title: find_job_processes(process(7, uid=0) | {"/proc/7/cmdline": title}, 0),
        (),
        ["slurmstepd: [12.batch]"],
    ),
    "GPUs": (lambda text: (gpus.parse_gpus(text), gpus.parse_lost(text)), (), [GPU + LOST]),
    "GPU processes": (gpus.parse_processes, ValueError, ["00000000:07:00.0, 214\n"]),
    "GPUs' health": (lambda text: gpu_health.parse_rows(text, gpu_health.RECOVERY), (), ["0000:07:00.0, None\n"]),
    "GPUs' report": (gpu_health.parse_report, (), [REPORT]),
    "NVLinks": (
        lambda text: (gpu_health.parse_link_states(text), gpu_health.parse_link_errors(text)),
        (),
        ["GPU 0: A100 (UUID: GPU-1)\n\t Link 0: 25 GB/s\n\t Link 1: <inactive>\n\t Link 0: CRC Errors: 7\n"],
    ),
    "AMD GPUs": (amd_files, (), [f"{path}\0{text}" for path, text in AMD_FILES.items()]),
    "MIG devices": (gpus.parse_mig_devices, (), ["GPU 0: A100 (UUID: GPU-1)\n  MIG 1g.5gb Device 0:\n"]),
    "a node's files": (poll, (), [f"{path}\0{text}" for path, text in node_files().items() if text]),
    "kernel log": (lambda text: parse_reading(text, "b" * 32), ValueError, KERNEL_LOGS),
    "kernel events": (kernel_events, (), [pattern.example for pattern in Config().exporter.kernel_log.all_patterns()]),
    "inspection": (inspection, ValueError, [INSPECTION]),
    "ss": (lambda text: read_clients(text, ()), (), [SOCKETS]),
    "command line": (
        lambda text: signs_of(Program(text[:15], text.split(" "), text), MiningConfig()),
        (),
        ["python3 app-v1.2 -o stratum+tcp://pool.invalid:1 0x" + "a" * 40],
    ),
    "rules": (from_file(lambda path: load_groups(Config(), [path])), InputError, [RULES]),
    "template": (template, (BadValueError, UnansweredQueryError), TEMPLATES),
    "PromQL": (query, (BadValueError, QueryError), QUERIES),
    "scrape": (
        lambda text: SampleParser({"job": "j"}).parse(text.encode(errors="replace"), {"m"}),
        ValueError,
        ['# TYPE m gauge\nm{a="b",job="c"} 1\nm{a="\\"\\n",b="} "} +Inf 17\nm 2\n'],
    ),
    "rule tests": (from_file(lambda path: load_suites([path], Config())), InputError, [RULE_TESTS]),
    "a test's values": (parse_values, BadValueError, ["1 _ _x3 stale 1.5+2e3x4 -inf 017"]),
    "a test's series": (parse_series, BadValueError, ["m{a=\"b\\n\", c='d\\'', e=`f`}"]),
    "series file": (from_file(read_series), InputError, SERIES_FILES),
    "date": (parse_date, (), DATES),
    "sacctmgr file": (from_file(sacctmgr_file), LineError, [SACCTMGR_FILE]),
    "sacct file": (from_file(sacct_file), LineError, SACCT_FILES),
    "imported time": (epoch_seconds, BadValueError, DATES),
    "job script": (from_file(lambda path: read_request([str(path)], {}, "ana")), InputError, SCRIPTS),
    "hint's URL": (parse_server, BadValueError, ["https://u:p@[::1]:1/a"]),
    "hint's reply": (
        lambda text: describe(Job(0, 0, "PENDING"), decode_hint(text.encode())),
        ValueError,
        [encode_hint(HINT)],
    ),
    "job id": (parse_job, InputError, ["123_4", "123+1"]),
    "stored job samples": (lambda text: Samples.from_bytes(as_blob(text)), (), [as_text(JOB_SAMPLES)]),
    "stored node samples": (node_samples, (), [node_samples()]),
    "stored series": (
        lambda text: stored_frames(text, b"\x80"),
        (zlib.error, ValueError),
        [as_text(zlib.compress(b'[1, {"node": ["n1"]}]\n' + bytes(4)))],
    ),
    "stored frames": (stored_frames, (zlib.error, ValueError), [as_text(zlib.compress(b'{"node": "n1"}'))]),
}


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.timeout(60 + SECONDS / len(PARSERS))
@pytest.mark.filterwarnings("ignore::FutureWarning")  # From `re`, of a damaged pattern.
@pytest.mark.parametrize("name", PARSERS)
def test_any_input_gives_a_result_or_the_parsers_own_error(name):
    parse, own_errors, samples = PARSERS[name]
    parse(samples[0])  # Damage to what is refused anyway would reach little of the parser.
    rng, deadline = random.Random(f"{SEED} {name}"), time.monotonic() + SECONDS / len(PARSERS)
    for count in itertools.count():
        if count >= EXAMPLES and time.monotonic() >= deadline:
            break
        text = damaged(rng, samples)
        try:
            parse(text)
        except own_errors:
            pass
        except BaseException as error:  # A timeout and a panic in Rust are no Exception.
            error.add_note(f"FUZZ_SEED={SEED}, input {count}: {text!r}")
            raise
