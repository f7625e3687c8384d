"""`forewarn exporter`: poll nodes and Slurm, and serve /metrics. It must load no numerical library."""

from argparse import Namespace

from forewarn_common.config.settings import load_config
from forewarn_common.service import run_services
from forewarn_exporter.exporter import Exporter


async def run(arguments: Namespace) -> None:
    config = load_config(arguments.config)
    await run_services([Exporter(config)], config, arguments.config)
