"""The commands that serve, and those that work on rules and on the store.

The alerter is imported only by the commands that use it, so that the exporter never loads numpy.
"""

import sys
from argparse import Namespace
from pathlib import Path

from forewarn.listing import print_jobs
from forewarn.output import while_read
from forewarn.statuses import CHECK_FAILED
from forewarn_common.config.settings import BUILTIN, Config, load_config
from forewarn_common.problems import InputError, Problem
from forewarn_common.service import run_services
from forewarn_common.text import printable
from forewarn_exporter.exporter import Exporter


async def run(arguments: Namespace) -> int:
    config = load_config(arguments.config)
    await serve_both(config, arguments.config, Exporter(config))
    return 0


async def serve_both(config: Config, config_path: Path | None, exporter: Exporter, notice: str = "") -> None:
    """Run an exporter and an alerter until told to stop. `notice` is a banner on every web page."""
    from forewarn_alerting.server.alerter import Alerter
    from forewarn_alerting.server.wiring import ExporterAccess
    from forewarn_insights.web.pages import WebPages

    alerter = Alerter(config, ExporterAccess(exporter.exposition, exporter.feed.answer), WebPages(notice))
    await run_services([exporter, alerter], config, config_path)


async def exporter(arguments: Namespace) -> int:
    config = load_config(arguments.config)
    await run_services([Exporter(config)], config, arguments.config)
    return 0


async def alerter(arguments: Namespace) -> int:
    from forewarn_alerting.server.alerter import Alerter
    from forewarn_insights.web.pages import WebPages

    config = load_config(arguments.config)
    await run_services([Alerter(config, pages=WebPages())], config, arguments.config)
    return 0


async def test(arguments: Namespace) -> int:
    from forewarn_alerting.offline.rule_tests.runner import run_suite
    from forewarn_alerting.offline.rule_tests.suite import load_suites

    status = 0
    for suite in load_suites(arguments.files, load_config(arguments.config)):
        for warning in suite.warnings:
            print(warning, file=sys.stderr)
        outcome = await run_suite(suite)
        print(outcome, flush=True)
        if outcome.failures:
            status = CHECK_FAILED
    return status


async def backtest(arguments: Namespace) -> int:
    from forewarn_alerting.offline.backtest import command, report
    from forewarn_alerting.rules.files import builtin_rule_files, expand_arguments

    config, rules, plot = load_config(arguments.config), expand_arguments(arguments.rules), arguments.plot
    if arguments.series and arguments.step:
        raise InputError(Problem("--step", None, "goes only with --since", "a file is judged at its own times"))
    if arguments.series:
        replay = await command.from_file(config, rules, arguments.series, with_curves=bool(plot))
    else:
        replay = await command.from_source(config, rules, arguments.since, arguments.step, with_curves=bool(plot))
    for line in (report.table if arguments.output == "table" else report.json_lines)(replay.records.values()):
        print(line)
    notes = list(report.unevaluated(replay.records.values())) if arguments.output == "jsonl" else []
    notes += [f"{rule.name} cannot be replayed: {rule.reason}" for rule in replay.left_out]
    notes += [f"{name} could not always be evaluated: {error}" for name, error in replay.errors.items()]
    for note in notes:
        print(printable(note), file=sys.stderr)
    if plot:
        from forewarn_alerting.offline.backtest.plot import draw

        draw(replay.records.values(), plot)
    # The bundled pack as a whole always has rules that cannot be replayed, and would never pass.
    optional = set(map(str, builtin_rule_files())) if BUILTIN in (arguments.rules or config.alerter.rules) else set()
    return CHECK_FAILED if replay.errors or any(rule.file not in optional for rule in replay.left_out) else 0


async def export(arguments: Namespace) -> int:
    if arguments.what != "rules":
        from forewarn import insights

        if arguments.out is None:
            raise InputError(Problem("--out", None, "is missing", f"add `--out {arguments.what}.json`"))
        return await insights.export(arguments)
    if arguments.out or arguments.db or arguments.since:
        raise InputError(Problem("export rules", None, "takes only --config", "the rules go to standard output"))

    from forewarn_alerting.offline.plain_rules import to_prometheus
    from forewarn_alerting.series.expressions import parse_expression
    from forewarn_alerting.server.links import with_links
    from forewarn_alerting.server.wiring import load_groups

    config = load_config(arguments.config)
    groups = with_links(load_groups(config, check=parse_expression), config)
    sys.stdout.buffer.write(to_prometheus(groups, config.alerter.interval).encode())
    return 0


async def import_jobs(arguments: Namespace) -> int:
    from forewarn_alerting.jobs.importing.command import import_files
    from forewarn_alerting.store.database import store_path

    config = load_config(arguments.config)
    return import_files(arguments.files, store_path(arguments.db, config), config, arguments.format, arguments.cluster)


async def jobs(arguments: Namespace) -> int:
    from forewarn_alerting.store.database import read_database, store_path
    from forewarn_alerting.store.history import stored_jobs

    with read_database(store_path(arguments.db, load_config(arguments.config))) as database:
        print_jobs(while_read(stored_jobs(database)), arguments.output)
    return 0
