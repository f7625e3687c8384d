"""The docs say what the code does, and their examples work."""

import os
import re
import runpy
import shlex
import sys
import textwrap
import tomllib

from forewarn.main import parse_arguments
from forewarn_alerting.rules.templates.functions import FUNCTIONS
from forewarn_alerting.server import predictions
from forewarn_alerting.server.own_metrics import GAUGES
from forewarn_alerting.server.wiring import check_access
from forewarn_common.config.endpoint import Authorization, BasicAuth, Endpoint, TlsConfig
from forewarn_common.config.kernel_log import KernelLogConfig
from forewarn_common.config.mail import OwnersConfig
from forewarn_common.config.overrides import RuleOverride
from forewarn_common.config.proxy import ProxyConfig
from forewarn_common.config.quotas import QuotasConfig
from forewarn_common.config.settings import (
    AlerterConfig,
    ExporterConfig,
    JobRiskConfig,
    MiningConfig,
    NodeAnomalyConfig,
    NotifyConfig,
    SshConfig,
    load_config,
)
from forewarn_exporter import poller, targets
from forewarn_exporter.collectors.registry import BUILT_IN
from forewarn_exporter.metrics import Metric
from tests.support.exposition import Scrape
from tests.support.generated import assert_current
from tests.support.processes import REPOSITORY, forewarn
from tests.support.sshd import make_key

METRICS_INTRODUCTION = """\
# Metrics

<!-- Written by `make generated` from the declarations in the code. -->

This page lists every metric that forewarn serves: first the exporter's, by [collector](collectors.md), and then the
alerter's.

- If a value could not be read, its series is absent. It is never reported as 0.
- If the config sets `cluster`, every series of the exporter also has the label `cluster`.
- The label `job_id` is Slurm's raw numeric id, which is `JobIDRaw` in `sacct`.
- The labels `state` and `flag` have the words that `scontrol` and `squeue` print, in lower case.
"""
PREDICTIONS_INTRODUCTION = """\
The alerter's `/metrics` also has the latest results of forecast and model rules. The label `rule` is the alert's name,
followed by ` #2` for a second rule with the same name.

Each result also has the labels of the series that it is about. If that series has a label `job`, `instance` or `rule`,
the label gets the prefix `exported_`."""

PAGES = sorted(path for pattern in ("*.md", "docs/*.md", "rules/*.md") for path in REPOSITORY.glob(pattern))


def page(name):
    return (REPOSITORY / name).read_text()


def examples(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


def declared_in(module):
    values = [*vars(module).values(), *getattr(module, "METRICS", {}).values()]
    return [value for value in values if isinstance(value, Metric)]


def table(title, summary, metrics, common=()):
    rows = ["| Metric | Type | Labels | Meaning |\n| --- | --- | --- | --- |\n"] + [
        f"| `{m.name}` | {m.kind} | {', '.join(f'`{label}`' for label in (*common, *m.labels))} | {m.help} |\n"
        for m in metrics
    ]
    return f"\n## {title}\n\n{summary}\n" + ("\n" + "".join(rows) if metrics else "")


def test_the_metrics_page_is_current():
    text = METRICS_INTRODUCTION
    for kind in BUILT_IN:
        module = sys.modules[kind.__module__]
        common = ("node",) if kind.scope == "node" else ()
        text += table(f"Collector `{kind.name}`", module.__doc__.strip(), declared_in(module), common)
    own = declared_in(targets) + declared_in(poller)
    text += table("The exporter itself", "A series about one node also has the label `node`.", own)
    gauges = [Metric(gauge.name, "gauge", gauge.help, gauge.labels) for gauge in GAUGES]
    text += table("The alerter itself", "The alerter serves these on its own `/metrics`.", gauges)
    gauges = [Metric(gauge.name, "gauge", gauge.help, ("rule",)) for gauge in predictions.GAUGES]
    text += table("Predictions", PREDICTIONS_INTRODUCTION, gauges)
    assert_current(REPOSITORY / "docs/metrics.md", text)


def test_every_key_and_template_function_is_documented():
    sections = {"exporter": ExporterConfig, "exporter.ssh": SshConfig, "alerter": AlerterConfig}
    sections |= {"alerter.notify": NotifyConfig, "alerter.job_risk": JobRiskConfig}
    sections |= {"alerter.node_anomaly": NodeAnomalyConfig, "exporter.mining": MiningConfig}
    sections |= {"exporter.kernel_log": KernelLogConfig, "alerter.proxy": ProxyConfig}
    sections |= {"exporter.quotas": QuotasConfig}
    sections |= {"alerter.owners": OwnersConfig}
    keys = {f"{prefix}.{key}" for prefix, section in sections.items() for key in section.written_keys()}
    assert [key for key in keys - sections.keys() if f"`{key}`" not in page("docs/configuration.md")] == []
    keys = [key for section in (Endpoint, BasicAuth, Authorization, TlsConfig) for key in section.written_keys()]
    assert [key for key in keys if f"`{key}`" not in page("docs/configuration.md")] == []
    assert [
        name for name in (*FUNCTIONS, *RuleOverride.written_keys()) if f"`{name}`" not in page("docs/rules.md")
    ] == []


def test_the_examples_pass_check(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config, site_rules = examples("README.md", "yaml")
    write("forewarn.yml", config)
    write("site.yml", site_rules)
    write("known_hosts", "login1 " + make_key(tmp_path / "id_ed25519"))
    runpy.run_path(str(write("train.py", examples("docs/own-models.md", "python")[0])))
    write("fan.yml", examples("docs/own-models.md", "yaml")[0])
    pages = ("docs/rules.md", "docs/forecasts.md")
    rules = [text for name in pages for text in examples(name, "yaml") if text.startswith("- alert")]
    write("more.yml", "groups:\n- name: docs\n  rules:\n" + re.sub(r"(?m)^", "  ", "".join(rules)))
    done = forewarn("check", "--config", "forewarn.yml", "more.yml", "fan.yml")
    assert (done.returncode, done.stderr) == (0, "")
    _, bundled, *own = done.stdout.splitlines()
    assert own == ["site.yml: valid, 1 rule", f"more.yml: valid, {len(rules)} rules", "fan.yml: valid, 1 rule"]
    assert re.fullmatch(r"The bundled rules: valid, \d+ rules", bundled)


def test_the_delivery_examples_load(write):
    servers, notify = (load_config(write("c.yml", text)) for text in examples("docs/delivery.md", "yaml"))
    assert [peer.basic_auth.username for peer in servers.alerter.alertmanagers] == ["forewarn"] * 2
    write("notify-urls", "https://hooks.slack.com/services/T000/B000/XXXX\n")
    assert [channel.name for channel in check_access(notify)] == ["E-Mail #1", "Slack #2"]


def test_the_example_overrides_pass_check(write):
    done = forewarn("check", "--config", write("c.yml", examples("docs/rules.md", "yaml")[0]))
    assert (done.returncode, done.stderr) == (0, "")


def test_the_tuning_example_passes_its_test_only_with_its_override(write):
    override, test = map(textwrap.dedent, examples("docs/tuning-a-rule.md", "yaml"))
    path = write("load-test.yml", test)
    tuned = forewarn("test", "--config", write("forewarn.yml", override), path.name, cwd=path.parent)
    assert (tuned.returncode, tuned.stdout.strip()) == (0, "load-test.yml: passed, 1 test with 2 cases")
    assert forewarn("test", path).returncode == 1


def test_the_example_collector_is_found_by_its_entry_point(write, tmp_path):
    write("site_collectors.py", examples("docs/collectors.md", "python")[0])
    entries = tomllib.loads(examples("docs/collectors.md", "toml")[0])["project"]["entry-points"]
    ((group, points),) = entries.items()
    listing = "".join(f"{name} = {target}\n" for name, target in (points | {"broken": "nowhere:Nothing"}).items())
    write("site_collectors-1.dist-info/METADATA", "Name: site-collectors\nVersion: 1\n")
    write("site_collectors-1.dist-info/entry_points.txt", f"[{group}]\n{listing}")
    config = write("c.yml", examples("docs/collectors.md", "yaml")[0] + "  slurm: none\n")
    done = forewarn("collect", "--config", config, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert Scrape(done.stdout).value("hpc_node_file_handles") > 0
    assert "Ignoring the collector nowhere:Nothing" in done.stderr


def prose(path):
    return re.sub(r"(?s)```.*?```", "", path.read_text())


def anchors(path):
    titles = re.findall(r"(?m)^#+ (.*)", prose(path))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_no_link_is_dead_and_the_readme_leads_to_every_page():
    dead = []
    for path in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(path)):
            name, _, anchor = link.partition("#")
            linked = path.parent / name if name else path
            if not linked.exists() or (anchor and anchor not in anchors(linked)):
                dead.append(f"{path.name}: {link}")
    assert dead == []
    assert [path.name for path in REPOSITORY.glob("docs/*.md") if f"(docs/{path.name}" not in page("README.md")] == []


def test_every_page_that_the_product_names_exists():
    patterns = ("*/forewarn*/**/*.py", "helm/**/*.yaml", "rules/**/*.yml", "systemd/*")
    files = [path for pattern in patterns for path in REPOSITORY.glob(pattern)]
    named = {name for path in files for name in re.findall(r"docs/[\w-]+\.md", path.read_text())}
    assert named
    assert [name for name in named if not (REPOSITORY / name).exists()] == []


def test_every_source_path_that_the_docs_name_exists():
    """A path may leave out its first folders, as `server/alerter.py` does. NAME and FILE stand for a new file."""
    folders = ("alerting", "benchmarks", "cli", "common", "drills", "exporter", "insights", "rules", "tests", "tools")
    known = [f"/{path.relative_to(REPOSITORY)}" for folder in folders for path in (REPOSITORY / folder).rglob("*")]
    known += [f"/{folder}" for folder in folders] + ["/site_collectors.py"]  # The reader writes that one.
    missing = []
    for path in (REPOSITORY / "CONTRIBUTING.md", *REPOSITORY.glob("docs/*.md")):
        for name in re.findall(r"`(\w[\w./-]*)`", prose(path)):
            is_source = name.endswith((".py", ".sh")) or name.startswith(tuple(f"{folder}/" for folder in folders))
            ending = "/" + re.sub(r"(NAME|FILE)\.\w+$", "", name).rstrip("/")
            if is_source and not any(file.endswith(ending) for file in known):
                missing.append(f"{path.name}: {name}")
    assert missing == []


def test_the_architecture_lists_the_layers_that_import_linter_enforces():
    contracts = tomllib.loads(page("pyproject.toml"))["tool"]["importlinter"]["contracts"]
    (layers,) = (each["layers"] for each in contracts if each.get("containers") == ["forewarn_alerting"])
    rows = page("docs/architecture.md").split("| Layer | Holds |")[1].split("\n\n")[0]
    assert re.findall(r"(?m)^\| `(\w+)", rows) == re.findall(r"\w+", " ".join(layers))


def test_every_example_command_is_accepted():
    scripts = "\n".join(text for path in PAGES for text in examples(path, "sh"))
    commands = re.findall(r"(?m)(?:^ *|-- |bin/)forewarn ([a-z][^<>|&\n]*)", scripts)
    parsed = {parse_arguments(shlex.split(command, comments=True)).command for command in commands}
    assert {"run", "check", "import", "train", "export"} <= parsed
