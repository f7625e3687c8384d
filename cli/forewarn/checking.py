"""`collect` and `check`: trying a config once. Only `check` loads the alerter."""

import sys
from argparse import Namespace
from typing import TYPE_CHECKING

from forewarn.exporter_metrics import exporter_metrics
from forewarn.statuses import CHECK_FAILED
from forewarn_common.config.settings import Config, load_config
from forewarn_common.config.web_config import check_web_configs
from forewarn_common.problems import Problems
from forewarn_common.text import counted, printable
from forewarn_exporter.collectors import BUILT_IN, chosen_collectors
from forewarn_exporter.exposition import assemble
from forewarn_exporter.poller import Poller, check_exporter_config
from forewarn_exporter.report import describe_targets, has_failure

if TYPE_CHECKING:
    from forewarn_alerting.rules.rule import Group


async def collect(arguments: Namespace) -> int:
    config = load_config(arguments.config)
    check_exporter_config(config)
    poller = await _polled(config)
    for line in _describe(poller):
        print(printable(line), file=sys.stderr)
    sys.stdout.buffer.write(assemble(poller.results()))
    return 0


async def check(arguments: Namespace) -> int:
    from forewarn_alerting.models.site_models import check_data_folder
    from forewarn_alerting.offline.checks.templates import check_templates
    from forewarn_alerting.rules.files import expand_arguments
    from forewarn_alerting.server.wiring import check_access, load_groups

    config, problems = load_config(arguments.config), Problems()
    with problems.gathering():
        check_exporter_config(config)
    with problems.gathering():
        check_access(config)
    with problems.gathering():
        check_web_configs(config, ("exporter", "alerter"))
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
    for file in dict.fromkeys(group.file for group in groups):
        size = sum(len(group.rules) for group in groups if group.file == file)
        print(printable(f"{file}: valid, {counted(size, 'rule')}"))
    if not groups:
        print("There are no rules")
    return 0 if not arguments.connect or await _connects(config, groups) else CHECK_FAILED


async def _connects(config: Config, groups: "list[Group]") -> bool:
    from forewarn_alerting.offline.checks.connections import try_connections

    poller, servers = await _polled(config), await try_connections(config)
    for line in (*_describe(poller), *(line for _, line in servers)):
        print(printable(line))
    has_failed = poller.peers.inventory_error or any(has_failure(target.last) for target in poller.targets.values())
    has_metrics = await _has_metrics(config, groups, poller)
    return all(ok for ok, _ in servers) and not has_failed and has_metrics


async def _has_metrics(config: Config, groups: "list[Group]", poller: Poller) -> bool:
    from forewarn_alerting.offline.checks.metrics import unknown_metrics
    from forewarn_alerting.offline.checks.servers import names_in, served_metrics
    from forewarn_common.net.http import HttpError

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


async def _polled(config: Config) -> Poller:
    poller = Poller(config)
    await poller.poll_once()
    return poller


def _describe(poller: Poller) -> list[str]:
    inventory = [] if poller.peers.inventory_error is None else [poller.peers.describe()]
    return [*inventory, *describe_targets(poller.targets.values())]
