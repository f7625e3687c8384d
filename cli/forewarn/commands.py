"""Each command, as a joining of the packages.

The alerter is imported only by the commands that use it, so that the exporter never loads numpy.
"""

import sys
from argparse import Namespace
from pathlib import Path

from forewarn_common.config import Config, load_config
from forewarn_common.problems import Problems
from forewarn_common.service import run_services
from forewarn_common.text import counted, printable
from forewarn_exporter.exporter import Exporter
from forewarn_exporter.exposition import assemble
from forewarn_exporter.poller import Poller
from forewarn_exporter.report import describe_targets, has_failure
from forewarn_exporter.transports.ssh_connector import check_ssh_files

CHECK_FAILED = 1


async def run(arguments: Namespace) -> int:
    from forewarn_alerting.alerter import Alerter

    config = load_config(arguments.config)
    own = Exporter(config)
    await run_services([own, Alerter(config, own.exposition)], config, arguments.config)
    return 0


async def exporter(arguments: Namespace) -> int:
    config = load_config(arguments.config)
    await run_services([Exporter(config)], config, arguments.config)
    return 0


async def alerter(arguments: Namespace) -> int:
    from forewarn_alerting.alerter import Alerter

    config = load_config(arguments.config)
    await run_services([Alerter(config)], config, arguments.config)
    return 0


async def collect(arguments: Namespace) -> int:
    config = load_config(arguments.config)
    check_ssh_files(config)
    poller = await _polled(config)
    for line in describe_targets(poller.targets.values()):
        print(printable(line), file=sys.stderr)
    sys.stdout.buffer.write(assemble(poller.results()))
    return 0


async def check(arguments: Namespace) -> int:
    from forewarn_alerting.connections import try_connections
    from forewarn_alerting.rules.files import configured_rule_files, expand
    from forewarn_alerting.wiring import load_groups

    config, problems = load_config(arguments.config), Problems()
    files = [file for entry in arguments.rules for file in expand(entry, Path()) or [Path(entry)]]
    with problems.gathering():
        check_ssh_files(config)
    with problems.gathering():
        files = configured_rule_files(config) + files if arguments.config or not files else files
    with problems.gathering():
        groups = load_groups(config, files)
    problems.raise_if_any()
    if arguments.config:
        print(printable(f"{arguments.config}: valid"))
    for file in dict.fromkeys(group.file for group in groups):
        size = sum(len(group.rules) for group in groups if group.file == file)
        print(printable(f"{file}: valid, {counted(size, 'rule')}"))
    if not groups:
        print("There are no rules")
    if not arguments.connect:
        return 0
    targets, servers = (await _polled(config)).targets.values(), await try_connections(config)
    for line in (*describe_targets(targets), *(line for _, line in servers)):
        print(printable(line))
    works = all(ok for ok, _ in servers) and not any(has_failure(target.last) for target in targets)
    return 0 if works else CHECK_FAILED


async def _polled(config: Config) -> Poller:
    poller = Poller(config)
    await poller.poll_once()
    return poller
