"""`forewarn report`: sum up the scores and the waste of an account, a group or some users."""

from argparse import ArgumentParser, Namespace

from forewarn import options
from forewarn_alerting.store.store import store_path
from forewarn_common.config.settings import load_config
from forewarn_insights.efficiency.commands import Selection, report


def add_arguments(parser: ArgumentParser) -> None:
    options.add_config(parser)
    options.add_db(parser)
    whom = parser.add_mutually_exclusive_group()
    whom.add_argument(
        "--account", type=options.name, metavar="NAME", help="a Slurm account; by default everyone's jobs"
    )
    whom.add_argument("--group", type=options.name, metavar="NAME", help="a Unix group")
    whom.add_argument("--users", type=options.name, metavar="NAMES", help="names with commas between them")
    options.add_output(parser, "csv", "html")
    options.add_recent_jobs(parser)


def run(arguments: Namespace) -> int:
    config, whom = load_config(arguments.config), Selection(arguments.account, arguments.group, arguments.users)
    report(whom, store_path(arguments.db, config), config, options.start_time(arguments), arguments.output)
    return 0
