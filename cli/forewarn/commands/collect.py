"""`forewarn collect`: poll once and print the metrics."""

import sys
from argparse import ArgumentParser, Namespace

from forewarn import options
from forewarn_common.config.settings import Config, load_config
from forewarn_common.text import printable
from forewarn_exporter.poller import Poller, check_exporter_config
from forewarn_exporter.rendering import assemble
from forewarn_exporter.report import describe_targets


def add_arguments(parser: ArgumentParser) -> None:
    options.add_config(parser)


async def run(arguments: Namespace) -> int:
    config = load_config(arguments.config)
    check_exporter_config(config)
    poller = await poll_once(config)
    for line in describe_poll(poller):
        print(printable(line), file=sys.stderr)
    sys.stdout.buffer.write(assemble(poller.results()))
    return 0


async def poll_once(config: Config) -> Poller:
    poller = Poller(config)
    await poller.poll_once()
    return poller


def describe_poll(poller: Poller) -> list[str]:
    inventory = [] if poller.peers.inventory_error is None else [poller.peers.describe()]
    return [*inventory, *describe_targets(poller.targets.values())]
