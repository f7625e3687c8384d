"""`forewarn export`: write the rules for Prometheus, or the job history for other tools."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from forewarn import options
from forewarn.output import print_written
from forewarn_alerting.offline.plain_rules import to_prometheus
from forewarn_alerting.series.expressions import parse_expression
from forewarn_alerting.server.links import with_links
from forewarn_alerting.server.wiring import load_groups
from forewarn_alerting.store.store import store_path
from forewarn_common.config.settings import load_config
from forewarn_common.files import check_writable
from forewarn_common.problems import InputError, Problem
from forewarn_insights.exports.command import write_export


def add_arguments(parser: ArgumentParser) -> None:
    options.add_config(parser)
    options.add_db(parser)
    parser.add_argument("what", choices=("rules", "ocel", "community"))
    parser.add_argument("--out", type=Path, metavar="FILE", help="for ocel and community: .json, or for ocel .sqlite")
    options.add_recent_jobs(parser)


def run(arguments: Namespace) -> int:
    if arguments.what == "rules":
        _export_rules(arguments)
    else:
        _export_jobs(arguments)
    return 0


def _export_rules(arguments: Namespace) -> None:
    if arguments.out or arguments.db or arguments.since:
        raise InputError(Problem("export rules", None, "takes only --config", "the rules go to standard output"))
    config = load_config(arguments.config)
    groups = with_links(load_groups(config, check=parse_expression), config)
    sys.stdout.buffer.write(to_prometheus(groups, config.alerter.interval).encode())


def _export_jobs(arguments: Namespace) -> None:
    if arguments.out is None:
        raise InputError(Problem("--out", None, "is missing", f"add `--out {arguments.what}.json`"))
    config = load_config(arguments.config)
    store = store_path(arguments.db, config)
    check_writable(arguments.out, store)
    write_export(arguments.what, store, config, options.start_time(arguments), arguments.out)
    print_written(arguments.out)
