"""`forewarn exporter`: poll nodes and Slurm, and serve /metrics. It must load no numerical library."""

from argparse import ArgumentParser, Namespace

from forewarn import options
from forewarn_common.config.settings import load_config
from forewarn_common.service import run_services
from forewarn_exporter.exporter import Exporter


def add_arguments(parser: ArgumentParser) -> None:
    options.add_config(parser)


async def run(arguments: Namespace) -> int:
    config = load_config(arguments.config)
    await run_services([Exporter(config)], config, arguments.config)
    return 0
