"""`forewarn factors`: write a page on what separates failed jobs from completed ones."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from forewarn import options
from forewarn.output import print_written
from forewarn_alerting.store.store import read_store, store_path
from forewarn_common.config.settings import load_config
from forewarn_common.files import check_writable, write_output
from forewarn_common.problems import InputError, Problem
from forewarn_insights.factors.page import analyse, render


def add_arguments(parser: ArgumentParser) -> None:
    options.add_db(parser)
    parser.add_argument("--out", type=Path, default=Path("factors.html"), metavar="FILE", help="by default %(default)s")
    options.add_recent_jobs(parser)


def run(arguments: Namespace) -> None:
    config, since = load_config(arguments.config), options.start_time(arguments)
    path = store_path(arguments.db, config)
    check_writable(arguments.out, path)
    with read_store(path) as store:
        analysis = analyse(store, since, config.alerter.job_risk.failure_states)
    if not analysis.paths:
        fix = "give a longer --since" if since else "load some with `forewarn import`, or let the alerter run"
        raise InputError(Problem(str(path), None, "has no job that recent" if since else "has no job", fix))
    write_output(arguments.out, render(analysis).encode())
    print_written(arguments.out)
