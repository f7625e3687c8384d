"""`forewarn backtest`: replay rules over past series."""

import sys
from argparse import ArgumentParser, Namespace

from forewarn import options
from forewarn.output import CHECK_FAILED
from forewarn_alerting.offline.backtest import command, report
from forewarn_alerting.rules.files import builtin_rule_files, expand_arguments
from forewarn_common.config.settings import BUILTIN, load_config
from forewarn_common.problems import InputError, Problem
from forewarn_common.text import printable


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("rules", nargs="*", metavar="RULES", help="rule files or `builtin`; by default the config's")
    past = parser.add_mutually_exclusive_group(required=True)
    options.add_series(past)
    options.add_source_range(past)
    parser.add_argument(
        "--step", type=options.duration, metavar="DURATION", help="with --since, the time between evaluations"
    )
    options.add_plot(parser, "series, limits and episodes")
    options.add_output(parser)


async def run(arguments: Namespace) -> int:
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
