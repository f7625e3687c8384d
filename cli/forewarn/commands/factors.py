"""`forewarn factors`: write a page on what separates failed jobs from completed ones."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from forewarn import options
from forewarn.output import print_written
from forewarn_alerting.store.store import store_path
from forewarn_common.config.settings import load_config
from forewarn_common.files import check_writable
from forewarn_insights.factors.command import write_factors


def add_arguments(parser: ArgumentParser) -> None:
    options.add_config(parser)
    options.add_db(parser)
    parser.add_argument("--out", type=Path, default=Path("factors.html"), metavar="FILE", help="by default %(default)s")
    options.add_recent_jobs(parser)


def run(arguments: Namespace) -> int:
    config = load_config(arguments.config)
    store = store_path(arguments.db, config)
    check_writable(arguments.out, store)
    write_factors(store, config, options.start_time(arguments), arguments.out)
    print_written(arguments.out)
    return 0
