"""Names that users rely on. promises.txt lists them, and `make generated` only ever adds to it."""

import argparse
import inspect
import re
from typing import get_args

import yaml

from forewarn.main import build_parser
from forewarn_alerting.models.job_risk.train.evaluation import ModelMetrics
from forewarn_alerting.offline.rule_tests import suite as rule_tests
from forewarn_alerting.rules.files import builtin_rule_files
from forewarn_alerting.rules.schema import RuleFileSpec
from forewarn_alerting.rules.templates.functions import FUNCTIONS
from forewarn_alerting.rules.templates.predefined import PREDEFINED
from forewarn_alerting.server.alerter import Alerter
from forewarn_alerting.training.export import ExportError, export_model
from forewarn_common.config.schema import Section
from forewarn_common.config.settings import Config
from forewarn_common.config.web_config import WebConfigSpec
from forewarn_common.slurm.events import Event, NodeState
from forewarn_common.slurm.jobs import Job
from forewarn_exporter import api
from forewarn_exporter.collectors.registry import BUILT_IN
from forewarn_exporter.exporter import Exporter
from forewarn_insights.web.pages import WebPages
from forewarn_insights.web.panels import Panel
from tests.support.exposition import Scrape
from tests.support.generated import assert_current
from tests.support.processes import REPOSITORY

PROMISES = REPOSITORY / "tests/release/promises.txt"
# The docs say that these may change between releases.
PRIVATE_ROUTES = ("/static/", "/api/v1/inventory", "/api/v1/executables")


def commands(parser, prefix="command forewarn"):
    yield prefix
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, command in action.choices.items():
                yield from commands(command, f"{prefix} {name}")
        elif action.dest != "help":
            for flag in action.option_strings or [action.metavar or action.dest.upper()]:
                yield f"{prefix} {flag}"
                yield from (f"{prefix} {flag} {choice}" for choice in action.choices or ())


def keys(annotation, prefix):
    if isinstance(annotation, type) and issubclass(annotation, Section):
        for key, inner in annotation.written_keys().items():
            yield prefix + key
            yield from keys(inner, f"{prefix}{key}.")
    for argument in get_args(annotation):
        yield from keys(argument, prefix)


def metrics():
    """tests/test_docs.py holds that page to the declarations in the code."""
    rows = re.findall(r"(?m)^\| `(\w+)` \| (\w+) \|(.*?)\|", (REPOSITORY / "docs/metrics.md").read_text())
    for name, kind, labels in rows:
        yield f"metric {name} {kind}"
        yield from (f"metric {name} label {label}" for label in re.findall(r"\w+", labels))
    # That page gives some labels only in its prose.
    for sample in Scrape((REPOSITORY / "tests/exporter/fixtures/golden.txt").read_bytes()).samples:
        if "node" in sample.labels and sample.name in {name for name, _, _ in rows}:
            yield f"metric {sample.name} label node"


def record_keys():
    for name, record in (("job", Job), ("node-state", NodeState), ("event", Event), ("evaluation", ModelMetrics)):
        yield from (f"json {name} {key}" for key in record._fields)


def alerts():
    for file in builtin_rule_files():
        for group in yaml.safe_load(file.read_text())["groups"]:
            yield from (f"alert {rule['alert']}" for rule in group["rules"] if "alert" in rule)


def routes():
    for service in (Exporter(Config()), Alerter(Config(), pages=WebPages())):
        public = (route for route in service.routes() if not route.path.startswith(PRIVATE_ROUTES))
        yield from (f"route {service.section} {route.method} {route.path}" for route in public)


def helm_values(values, prefix="helm "):
    for key, value in values.items():
        yield prefix + key
        if isinstance(value, dict):
            yield from helm_values(value, f"{prefix}{key}.")


def python_api():
    offered = {f"{api.__name__}.{name}": getattr(api, name) for name in api.__all__}
    offered |= {f"{item.__module__}.{item.__name__}": item for item in (Panel, export_model, ExportError)}
    members = {"Collector": ("request", "collect", "scope"), "Samples": ("add",), "Reply": ("files",)}
    for name, item in offered.items():
        yield f"python {name}"
        if inspect.isfunction(item) or item in (api.Request, api.Command, Panel):
            parameters = inspect.signature(item).parameters.keys()
            documented = parameters & {"files", "commands", "device_files"} if item is api.Request else parameters
            yield from (f"python {name}({parameter})" for parameter in documented)
        has = {*dir(item), *inspect.get_annotations(item)}
        yield from (f"python {name}.{member}" for member in members.get(item.__name__, ()) if member in has)


async def test_nothing_promised_is_gone():
    offered = {
        *commands(build_parser()),
        *keys(Config, "config "),
        *keys(WebConfigSpec, "web-config "),
        *keys(RuleFileSpec, "rule "),
        *keys(rule_tests.TestFileSpec, "rule-test "),
        *(f"template {name}" for name in (*FUNCTIONS, *PREDEFINED)),
        *(f"collector {kind.name}" for kind in BUILT_IN),
        *metrics(),
        *record_keys(),
        *alerts(),
        *routes(),
        *helm_values(yaml.safe_load((REPOSITORY / "helm/forewarn/values.yaml").read_text())),
        *python_api(),
    }
    gone = sorted(set(PROMISES.read_text().splitlines()) - offered)
    assert not gone, "users rely on these: keep each working beside its successor"
    assert_current(PROMISES, "".join(f"{line}\n" for line in sorted(offered)))
