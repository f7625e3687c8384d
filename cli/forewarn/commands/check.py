"""`forewarn check`: validate the config, rules and models, and optionally try every connection."""

import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from forewarn.commands.collect import describe_poll
from forewarn.output import CHECK_FAILED
from forewarn_alerting.mail.due import load_mail
from forewarn_alerting.offline.checks import (
    check_data_folder,
    check_templates,
    names_in,
    served_metrics,
    try_connections,
    unknown_metrics,
)
from forewarn_alerting.rules.files import expand_arguments, is_bundled
from forewarn_alerting.rules.rule import Group
from forewarn_alerting.server.wiring import check_access, load_groups
from forewarn_common.config.settings import Config, load_config
from forewarn_common.net.http import HttpError
from forewarn_common.net.serving import check_server
from forewarn_common.problems import Problems
from forewarn_common.text import counted, printable
from forewarn_exporter.collectors.base import Collector
from forewarn_exporter.collectors.registry import BUILT_IN, chosen_collectors
from forewarn_exporter.metrics import Metric
from forewarn_exporter.poller import Poller, check_exporter_config
from forewarn_exporter.rendering import assemble
from forewarn_exporter.report import has_failure
from forewarn_exporter.targets import Target
from forewarn_insights.mail.topics import MAIL


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--connect", action="store_true", help="also try SSH, Slurm, and every server that is named")
    parser.add_argument("rules", nargs="*", metavar="RULES", help="rule files to check besides the config's")


async def run(arguments: Namespace) -> int:
    config, problems = load_config(arguments.config), Problems()
    with problems.gathering():
        check_exporter_config(config)
    with problems.gathering():
        check_access(config)
    with problems.gathering():
        load_mail(config, MAIL)
    for section in ("exporter", "alerter"):
        with problems.gathering():
            check_server(config, section)
    groups, models = [], []
    with problems.gathering():
        models += check_data_folder(config) if arguments.config or not arguments.rules else []
    with problems.gathering():
        groups += load_groups(config) if arguments.config or not arguments.rules else []
    with problems.gathering():
        checked = {group.file for group in groups}
        groups += [
            group for group in load_groups(config, expand_arguments(arguments.rules)) if group.file not in checked
        ]
    with problems.gathering():
        check_templates(config, groups)
    problems.raise_if_any()
    for path in filter(None, (arguments.config, *models)):
        print(printable(f"{path}: valid"))
    sizes: Counter[str] = Counter()
    for group in groups:
        sizes["The bundled rules" if is_bundled(Path(group.file)) else group.file] += len(group.rules)
    for file, size in sizes.items():
        print(printable(f"{file}: valid, {counted(size, 'rule')}"))
    if not groups:
        print("There are no rules")
    return 0 if not arguments.connect or await _connects(config, groups) else CHECK_FAILED


async def _connects(config: Config, groups: list[Group]) -> bool:
    poller = Poller(config)
    await poller.poll_once()
    servers = await try_connections(config)
    for line in (*describe_poll(poller), *(line for _, line in servers)):
        print(printable(line))
    has_failed = poller.peers.inventory_error or any(has_failure(target.last) for target in poller.targets.values())
    has_metrics = await _has_metrics(config, groups, poller)
    return all(ok for ok, _ in servers) and not (has_failed or poller.describe_unused_checks()) and has_metrics


async def _has_metrics(config: Config, groups: list[Group], poller: Poller) -> bool:
    try:
        served = await served_metrics(config)
    except HttpError as error:
        print(printable(f"The rules' metrics cannot be looked up: {error}"))
        return False
    built_in = exporter_metrics(BUILT_IN)
    given = {*served, *exporter_metrics(chosen_collectors(config)), *names_in(assemble(poller.results()))}
    # An exporter elsewhere may have another config, with other collectors on.
    if config.alerter.prometheus or config.alerter.exporters:
        given.update(built_in)
    problems = unknown_metrics(config, groups, given, built_in)
    for problem in problems:
        print(problem)
    return not problems


def exporter_metrics(collectors: Iterable[type[Collector]]) -> dict[str, str]:
    """Map every metric that the exporter can serve to its collector's name, or to "" for the exporter's own."""
    places = [(place, kind.name) for kind in collectors for place in (sys.modules[kind.__module__], kind)]
    places += [(sys.modules[Poller.__module__], ""), (sys.modules[Target.__module__], "")]
    return {name: collector for place, collector in places for name in _declared_in(place)}


def _declared_in(place: object) -> list[str]:
    values = list(vars(place).values())
    values += [item for table in values if isinstance(table, dict) for item in table.values()]
    return [
        value.name + suffix
        for value in values
        if isinstance(value, Metric)
        for suffix in (("_bucket", "_count", "_sum") if value.kind == "histogram" else ("",))
    ]
