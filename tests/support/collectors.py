"""Running collectors on replies that the test wrote."""

from collections import Counter

from forewarn_common.config.settings import Config, ExporterConfig
from forewarn_common.transport import CommandResult, Reply
from forewarn_exporter.collectors.base import Context
from forewarn_exporter.collectors.registry import BUILT_IN
from forewarn_exporter.metrics import Samples
from forewarn_exporter.rendering import Renderer, assemble
from forewarn_exporter.slurm.cluster import Cluster
from tests.support.exposition import Scrape

NOW = 1_750_000_000
JOB_DEFAULTS = {
    "JobID": "1",
    "SubmitTime": str(NOW - 100),
    "State": "RUNNING",
    "UserName": "ana",
    "Account": "lab",
    "Partition": "batch",
    "QOS": "normal",
    "Name": "job",
    "ArrayTaskID": "N/A",
    "ArrayJobID": "1",
    "Reason": "None",
    "EligibleTime": str(NOW - 100),
    "StartTime": str(NOW - 50),
    "EndTime": str(NOW + 3550),
    "TimeLimit": "1:00:00",
    "tres-alloc": "cpu=2,mem=1G,node=1",
    "NodeList": "n1",
    "exit_code": "0",
    "HetJobID": "N/A",
    "HetJobOffset": "N/A",
    "Dependency": "(null)",
    "Reservation": "(null)",
    "Feature": "(null)",
    "ReqNodes": "",
    "Licenses": "(null)",
    "MinCpus": "1",
    "MinMemory": "1G",
    "tres-per-node": "N/A",
    "Sluid": "",
    "WorkDir": "/home/ana/runs",
    "Command": "/home/ana/runs/job.sh",
    "PriorityLong": "1",
}


def node_record(name="n1", state="IDLE", cpus="CPUAlloc=0 CPUTot=8", gres="Gres=(null)", tail=""):
    return (
        f"NodeName={name} Arch=x86_64\n   {cpus} CPULoad=N/A\n   {gres}\n"
        f"   RealMemory=8000 AllocMem=512 FreeMem=N/A\n   State={state} Weight=1\n   Partitions=batch,gpu \n"
        f"   AllocTRES=\n{tail}\n"
    )


def slurm(*jobs, nodes="", stderr=""):
    """Answer squeue with these jobs, in the columns it is asked for, and scontrol with these nodes."""

    def answer(command):
        if command.argv[0] != "squeue":
            return nodes if command.argv[0] == "scontrol" else ""
        columns = [column.split(":") for column in command.argv[-1].split(",")]
        rows = ("".join((JOB_DEFAULTS | job)[field] + end for field, end in columns) + "\n" for job in jobs)
        return CommandResult(0, "".join(rows), stderr)

    return answer


def process(pid, name="app", parent=1, ticks=0, children_ticks=0, threads=1, started=500, io=None, uid=1000, kib=0):
    """Give a process's files. `io` is what it has read, written, and sent to storage."""
    stat = f"{pid} ({name}) S {parent} 1 1 0 -1 0 0 0 0 0 {ticks} 0 {children_ticks} 0 20 0 {threads} 0 {started} 9 9\n"
    files = {"stat": stat, "status": f"Name:\tx\nUid:\t{uid}\t{uid}\nRssAnon:\t{kib} kB\nRssFile:\t999 kB\n"}
    if io:
        counts = "rchar: {}\nwchar: {}\nsyscr: 1\nsyscw: 1\nread_bytes: 0\nwrite_bytes: {}\ncancelled_write_bytes: 0\n"
        files |= {"io": counts.format(*io), "fd": "3\n"}
    return {f"/proc/{pid}/{file}": text for file, text in files.items()}


class Host:
    """Collectors by name, which remember from one `collect` to the next as they do in a running exporter."""

    def __init__(self, node="n1", **settings):
        self.cluster = Cluster()
        self.context = Context(node, ExporterConfig.model_construct(**settings), self.cluster)
        self.collectors = {kind.name: kind(self.context) for kind in BUILT_IN}
        self.dropped = Counter()

    def collect(self, name, *, output=None, now=NOW, **reply):
        """`output` answers the collector's commands: text, a CommandResult, or a function of the command."""
        collector, results, samples, chunks = self.collectors[name], {}, Samples(), {}
        for command in collector.request().commands:
            result = output(command) if callable(output) else output
            results[command] = CommandResult(0, result) if isinstance(result, str) else result
        collector.collect(Reply(commands=results, sent_at=now - 0.1, received_at=now, **reply), samples)
        renderer = Renderer(Config(exporter=self.context.settings), self.dropped)
        renderer.render(samples, self.context.node if collector.scope == "node" else None, chunks)
        scrape = Scrape(assemble([chunks]))
        scrape.bad_lines, scrape.hidden, scrape.fault = samples.bad_lines, samples.hidden, samples.fault
        return scrape


def collect(name, **reply):
    return Host().collect(name, **reply)
