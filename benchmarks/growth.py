"""What ten times the usual input costs each reader, in CPU time and in peak memory. All input is synthetic."""

import asyncio
import gc
import statistics
import time
import tracemalloc

from benchmarks.measuring import report, scratch_folder
from forewarn_alerting.hint.request import read_request
from forewarn_alerting.jobs.importing.attempts import LenientReader
from forewarn_alerting.jobs.importing.rows import read_lines, read_rows
from forewarn_alerting.offline.backtest.command import from_file
from forewarn_alerting.offline.rule_tests.suite import load_suites
from forewarn_alerting.series.embedded.scraping import SampleParser
from forewarn_alerting.series.files import read_series
from forewarn_alerting.server.wiring import load_groups
from forewarn_common.config.settings import Config, load_config
from forewarn_common.transport import Request
from forewarn_exporter.transports.framing import Exchange
from tests.support.collectors import Host, node_record, slurm

FACTOR = 10
# Tables that double as they fill, and the CPU's caches, put a linear cost somewhat off ten. A square gives 100.
AT_MOST = 12
ROUNDS = 7

RULE = "  - {{alert: A{0}, expr: 'm{0} > 1', for: 5m, annotations: {{summary: '{{{{ $labels.node }}}} is {0}'}}}}\n"
TEST = "- {{input_series: [{{series: 'm{{a=\"{0}\"}}', values: 1+1x60}}], promql_expr_test: [{{expr: m}}]}}\n"
SACCT_HEADER = "JobID|JobName|User|State|Submit|Start|End|ReqTRES\n"
SACCT_ROW = "{0}|job{0}|ana|FAILED|1750000000|1750000010|1750000020|cpu=2,mem=1G\n"


def repeated(line, size):
    return "".join(map(line.format, range(1, size + 1)))


def import_jobs(path):
    def reject(line, error):
        raise error

    return sum(1 for _ in LenientReader().read(read_rows(read_lines(str(path)), None, reject), reject))


def read_reply(path):
    exchange = Exchange(Request(files=("/a",)), timeout=1)
    raw = path.read_bytes().replace(b"@", exchange.script().split()[1].rstrip(b";"))
    for start in range(0, len(raw), 65536):
        exchange.receive(raw[start : start + 65536])
    return exchange.reply(0, 0)


def read_queue(path):
    return Host().collect("slurm_queue", output=slurm(*({"JobID": number} for number in path.read_text().split())))


def staggered_series(size):
    """Each node has times of its own, and every other one is over the limit."""
    rows = (f"{1750000000 + 1000 * step + n},n{n},{n % 2}\n" for step in range(10) for n in range(size))
    return "timestamp,node,a\n" + "".join(rows)


def backtest(path):
    rules = path.with_name("rules.yml")
    rules.write_text("groups: [{name: g, rules: [{alert: A, expr: a > 0}]}]")
    return asyncio.run(from_file(Config(), [rules], path, with_curves=False))


# The usual size, the text of a size, and its reader. Rules start large, as small YAML files have a slower parser.
READERS = {
    "Config, hosts": (1000, lambda size: f'exporter: {{nodes: "n[1-{size}]"}}', load_config),
    "Rules": (
        500,
        lambda size: "groups:\n- name: g\n  rules:\n" + repeated(RULE, size),
        lambda path: load_groups(Config(), [path]),
    ),
    "Rule tests": (500, lambda size: "tests:\n" + repeated(TEST, size), lambda path: load_suites([path], Config())),
    "sacct file, jobs": (2000, lambda size: SACCT_HEADER + repeated(SACCT_ROW, size), import_jobs),
    "Series file, rows": (
        20_000,
        lambda size: "timestamp,node,a\n" + "".join(f"{1750000000 + n},n{n // 100},{n}.5\n" for n in range(size)),
        read_series,
    ),
    "Backtest, series": (50, staggered_series, backtest),
    "Job script, options": (
        200,
        lambda size: "#!/bin/sh\n" + repeated("#SBATCH --time={}\n", size),
        lambda path: read_request([str(path)], {}, "ana"),
    ),
    "Poll's reply, files": (
        5000,
        lambda size: "\n@ begin\n" + repeated("./proc/{0}/stat\0{0} (app) S 1\n", size) + "\n@ ok\n\n@ end\n",
        read_reply,
    ),
    "squeue, jobs": (2000, lambda size: repeated("{} ", size), read_queue),
    "scontrol, nodes": (
        200,
        lambda size: repeated(node_record("n{}"), size),
        lambda path: Host().collect("slurm_nodes", output=path.read_text()),
    ),
    "Scrape, series": (
        5000,
        lambda size: repeated('m{{node="n{0}"}} {0}\n', size),
        lambda path: SampleParser({"job": "forewarn"}).parse(path.read_bytes(), {"m"}),
    ),
}


def cpu_seconds(read, paths):
    gc.collect()
    started = time.process_time()
    results = list(map(read, paths))
    seconds = time.process_time() - started
    del results  # Held until now: one small reading after another would reuse memory that a large one must fault in.
    return seconds


def time_ratio(read, usual, large):
    """Other work slows a CPU in spells, and one short reading can slip between them where a long one cannot.

    So each round sets one large reading against ten usual ones just before it, and the median round counts.
    """
    rounds = [(cpu_seconds(read, [usual] * FACTOR), cpu_seconds(read, [large])) for _ in range(ROUNDS)]
    return statistics.median(FACTOR * large_once / usual_total for usual_total, large_once in rounds)


def peak_bytes(read, path):
    gc.collect()
    tracemalloc.start()
    read(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def run():
    met, thresholds = True, gc.get_threshold()
    gc.set_threshold(100_000)  # As every command does.
    gc.freeze()  # Or each collection between readings would go through all that is imported.
    with scratch_folder() as folder:
        usual, large = folder / "usual", folder / "large"
        for name, (size, text, read) in READERS.items():
            usual.write_text(text(size))
            large.write_text(text(size * FACTOR))
            ratios = time_ratio(read, usual, large), peak_bytes(read, large) / peak_bytes(read, usual)
            for what, ratio in zip(("time", "memory"), ratios, strict=True):
                met &= report(f"{name}: {what} for {size * FACTOR:,} over {size:,}", ratio, "x", AT_MOST)
    gc.unfreeze()
    gc.set_threshold(*thresholds)
    return met
