"""`forewarn export`: write the rules for Prometheus, or the job history for other tools."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from forewarn import options
from forewarn.output import print_written
from forewarn_alerting.offline.plain_rules import to_prometheus
from forewarn_alerting.series.expressions import parse_expression
from forewarn_alerting.server.links import with_links
from forewarn_alerting.server.wiring import load_groups
from forewarn_alerting.store.store import store_path
from forewarn_common.config.settings import Config, load_config
from forewarn_common.files import check_writable, replacing
from forewarn_common.privacy import load_pseudonymizer
from forewarn_common.problems import InputError, Problem, describe_error
from forewarn_common.progress import warn
from forewarn_common.text import counted
from forewarn_insights.exports.community import MIN_USERS, export_key, write_community
from forewarn_insights.exports.event_log import EventLog
from forewarn_insights.exports.ocel import write_json, write_sqlite

_OCEL_WRITERS = {".json": write_json, ".jsonocel": write_json, ".sqlite": write_sqlite}


def add_arguments(parser: ArgumentParser) -> None:
    options.add_db(parser)
    parser.add_argument("what", choices=("rules", "ocel", "community"))
    parser.add_argument("--out", type=Path, metavar="FILE", help="for ocel and community: .json, or for ocel .sqlite")
    options.add_recent_jobs(parser)


def run(arguments: Namespace) -> None:
    if arguments.what == "rules":
        _export_rules(arguments)
    else:
        _export_jobs(arguments)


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


def write_export(what: str, store: Path, config: Config, since: float, out: Path) -> None:
    suffix, suffixes = out.suffix.lower(), list(_OCEL_WRITERS) if what == "ocel" else [".json"]
    if suffix not in suffixes:
        fix = f"end the name in {' or '.join(suffixes)}"
        raise InputError(Problem(str(out), None, f"is not a format of `export {what}`", fix))
    if what == "ocel":
        log = EventLog(store, since, config.alerter.planned_reasons, load_pseudonymizer(config))
        with _replacing(out) as partial:
            _OCEL_WRITERS[suffix](log.entries(), partial)
        for note in log.missing():
            warn(note)
        return
    key = export_key(config)
    with _replacing(out) as partial:
        kept, total = write_community(store, since, config.alerter.job_risk.failure_states, key, partial)
    rule = f"For anonymity, a job has one only if {MIN_USERS} or more users made a like request."
    warn(f"{kept:,} of {counted(total, 'ended job')} have a fingerprint. {rule}")


@contextmanager
def _replacing(out: Path) -> Iterator[Path]:
    """Yield a file to fill, which takes the place of `out` only once it is whole."""
    if out.exists() and not out.is_file():
        raise InputError(Problem(str(out), None, "is not a plain file", "name a file to write"))
    try:
        with replacing(out.resolve()) as partial:
            yield partial
    except OSError as error:
        fix = "name a file in a folder that you may write, on a disk with room"
        raise InputError(Problem(str(out), None, f"cannot be written: {describe_error(error)}", fix)) from None
