"""`forewarn collect`: poll once and print the metrics."""

import sys
from argparse import Namespace

from forewarn_common.config.settings import load_config
from forewarn_common.text import printable
from forewarn_exporter.poller import Poller, check_exporter_config
from forewarn_exporter.rendering import assemble
from forewarn_exporter.report import describe_targets


async def run(arguments: Namespace) -> None:
    config = load_config(arguments.config)
    check_exporter_config(config)
    poller = Poller(config)
    await poller.poll_once()
    for line in describe_poll(poller):
        print(printable(line), file=sys.stderr)
    sys.stdout.buffer.write(assemble(poller.results()))


def describe_poll(poller: Poller) -> list[str]:
    inventory = [] if poller.peers.inventory_error is None else [poller.peers.describe()]
    return [*inventory, *describe_targets(poller.targets.values()), *poller.describe_unused_checks()]
