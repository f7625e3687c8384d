"""`forewarn explain`: say why a job ended as it did."""

from argparse import ArgumentParser, Namespace

from forewarn import options
from forewarn_common.config.settings import load_config
from forewarn_insights.efficiency.commands import explain


def add_arguments(parser: ArgumentParser) -> None:
    options.add_config(parser)
    options.add_db(parser)
    parser.add_argument("job", metavar="JOB", help="a job's id, such as 123 or 123_4")
    parser.add_argument("--cluster", type=options.name, metavar="NAME", help="needed if several have a job of that id")
    options.add_output(parser)


def run(arguments: Namespace) -> int:
    explain(arguments.job, arguments.db, load_config(arguments.config), arguments.cluster, arguments.output)
    return 0
