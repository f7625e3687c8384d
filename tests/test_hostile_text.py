"""A name that a cluster's user chose stays text, from a node's metrics to an administrator's terminal.

The pages are in insights/test_web_browser.py, and the report's CSV and HTML in insights/test_report.py.
"""

import csv
import io
from collections import Counter

from forewarn_alerting.delivery.dispatcher import Terminal
from forewarn_alerting.delivery.notification import to_notifications
from forewarn_common.config.settings import Config
from forewarn_common.text import spreadsheet_cell
from forewarn_exporter.collectors.strays import CPUS
from forewarn_exporter.metrics import Samples
from forewarn_exporter.rendering import Renderer, assemble
from tests.support.alerting import Bench, rule_file
from tests.support.collectors import Host, slurm
from tests.support.exposition import Scrape
from tests.support.monitoring import promtool

NAME = '=1+1"} 1\nhpc_forged{a="b"} 2\n\'`\\|,;\t%s{{ $value }}<script>x</script>\x1b[2J\r'


def stray_metrics():
    samples, chunks = Samples(), {}
    samples.add(CPUS, 3, "7", "1000", NAME)
    samples.add(CPUS, 1, "8", "1000", "other")
    Renderer(Config(), Counter()).render(samples, "n1", chunks)
    return assemble([chunks]).decode()


def test_a_jobs_name_cannot_shape_the_queue_or_its_metrics():
    scrapes = []
    for name in ("plain", NAME):
        scrapes.append(Host().collect("slurm_queue", output=slurm({"Name": name}, {"JobID": "2"})))
    assert scrapes[1].value("hpc_slurm_jobs", state="running") == 2
    assert (scrapes[1].text, scrapes[1].bad_lines) == (scrapes[0].text, [])


def test_in_metrics():
    text = stray_metrics()
    assert [(sample.labels["name"], sample.value) for sample in Scrape(text).samples] == [(NAME, 3), ("other", 1)]
    assert promtool("check", "metrics", stdin=text) == ""


async def test_in_an_alert_its_query_and_the_terminal(write, capsys):
    lookup = '{{ printf "hpc_stray_process_cpus{name=%q}" $labels.name | query | first | value }}'
    annotations = {"summary": "{{ $labels.name }}", "found": lookup}
    rule = {"alert": "Stray", "expr": "hpc_stray_process_cpus > 2", "annotations": annotations}
    bench = Bench(write("r.yml", rule_file(rule)))
    await bench.tick(stray_metrics())
    (alert,) = to_notifications(bench.engine.alerts, {}, "")
    assert dict(alert.labels)["name"] == NAME
    assert dict(alert.annotations) == {"summary": NAME, "found": "3"}

    Terminal().publish([alert])
    lines = capsys.readouterr().out.removesuffix("\n").split("\n")
    assert len(lines) == 3
    assert all(line.isprintable() for line in lines)


def test_in_csv():
    file = io.StringIO()
    csv.writer(file).writerow(map(spreadsheet_cell, (NAME, -1)))
    ((name, number),) = csv.reader(file.getvalue().splitlines())
    assert (name[:6], name.isprintable(), number) == ("'=1+1\"", True, "-1")
