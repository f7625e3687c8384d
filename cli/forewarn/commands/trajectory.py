"""`forewarn trajectory`: show how a user's scores have changed."""

from argparse import ArgumentParser, Namespace

from forewarn import options
from forewarn_alerting.store.store import store_path
from forewarn_common.config.settings import load_config
from forewarn_insights.efficiency.commands import trajectory


def add_arguments(parser: ArgumentParser) -> None:
    options.add_config(parser)
    options.add_db(parser)
    parser.add_argument("user", type=options.name, metavar="USER")
    options.add_recent_jobs(parser)
    options.add_output(parser)


def run(arguments: Namespace) -> int:
    config = load_config(arguments.config)
    trajectory(
        arguments.user, store_path(arguments.db, config), config, options.start_time(arguments), arguments.output
    )
    return 0
