"""`collect` and `check`: trying a config once. Only `check` loads the alerter."""

import sys
from argparse import Namespace

from forewarn.statuses import CHECK_FAILED
from forewarn_common.config import Config, load_config
from forewarn_common.problems import Problems
from forewarn_common.text import counted, printable
from forewarn_common.web_config import check_web_configs
from forewarn_exporter.exposition import assemble
from forewarn_exporter.poller import Poller, check_exporter_config
from forewarn_exporter.report import describe_targets, has_failure


async def collect(arguments: Namespace) -> int:
    config = load_config(arguments.config)
    check_exporter_config(config)
    poller = await _polled(config)
    for line in _describe(poller):
        print(printable(line), file=sys.stderr)
    sys.stdout.buffer.write(assemble(poller.results()))
    return 0


async def check(arguments: Namespace) -> int:
    from forewarn_alerting.connections import try_connections
    from forewarn_alerting.rules.files import expand_arguments
    from forewarn_alerting.site_models import check_data_folder
    from forewarn_alerting.wiring import check_access, load_groups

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
    problems.raise_if_any()
    for path in filter(None, (arguments.config, *models)):
        print(printable(f"{path}: valid"))
    for file in dict.fromkeys(group.file for group in groups):
        size = sum(len(group.rules) for group in groups if group.file == file)
        print(printable(f"{file}: valid, {counted(size, 'rule')}"))
    if not groups:
        print("There are no rules")
    if not arguments.connect:
        return 0
    poller, servers = await _polled(config), await try_connections(config)
    for line in (*_describe(poller), *(line for _, line in servers)):
        print(printable(line))
    has_failed = poller.peers.inventory_error or any(has_failure(target.last) for target in poller.targets.values())
    works = all(ok for ok, _ in servers) and not has_failed
    return 0 if works else CHECK_FAILED


async def _polled(config: Config) -> Poller:
    poller = Poller(config)
    await poller.poll_once()
    return poller


def _describe(poller: Poller) -> list[str]:
    inventory = [] if poller.peers.inventory_error is None else [poller.peers.describe()]
    return [*inventory, *describe_targets(poller.targets.values())]
