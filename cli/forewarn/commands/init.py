"""`forewarn init`: write a first config, systemd units and a scrape config."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from forewarn_common.text import printable
from forewarn_exporter.init.command import set_up


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, default=Path(), metavar="FOLDER", help="by default this one")


async def run(arguments: Namespace) -> int:
    async for line in set_up(arguments.folder):
        print(printable(line))
    return 0
