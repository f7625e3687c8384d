"""`forewarn hint`: ask the alerter about a batch script. It runs before every submission, so it loads nothing slow."""

from argparse import ArgumentParser, Namespace

from forewarn import options
from forewarn_alerting.hint.command import hint


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [OPTIONS] [--] [SBATCH_OPTIONS] SCRIPT"
    options.add_config(parser)
    parser.add_argument("--url", help="the alerter; by default the config's, $FOREWARN_URL or http://127.0.0.1:10191")
    parser.add_argument("--user", type=options.name, metavar="NAME", help="who would submit it; by default you")
    options.add_output(parser)


def run(arguments: Namespace) -> int:
    return hint(arguments.sbatch, arguments.url, arguments.config, arguments.user, arguments.output)
