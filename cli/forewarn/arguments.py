"""The command line's grammar."""

import argparse
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import NoReturn

from forewarn_common import version
from forewarn_common.durations import parse_duration
from forewarn_common.problems import BadValueError

_PLOT_FORMATS = (".png", ".svg", ".pdf")
_DB = "the store, if not the one in the config's data_dir"
_DEEP = "add the graph network and the LSTM, which need the extra `deep`"
_INIT = "write a config for this machine, systemd units and a scrape config; overwrites nothing"

_COMMANDS = {
    "run": "run the exporter and the alerter in one process; with no config, watch this machine",
    "exporter": "poll nodes and Slurm, and serve /metrics",
    "alerter": "evaluate rules and deliver alerts",
    "collect": "poll once and print the metrics",
    "check": "validate the config, rules and models",
    "test": "run rule tests, written as for `promtool test rules`",
    "backtest": "show what rules would have done on past series",
    "export": "write the rules for Prometheus, or the job history as an event log or an anonymous data set",
    "import": "load the output of sacct into the store",
    "jobs": "list the job attempts in the alerter's store",
    "train": "train a model on the store, a series file or the config's source",
    "evaluate": "judge a model on later jobs than it learnt from",
    "score": "run a model over a series file, and print CSV",
    "hint": "ask the alerter how a batch script is likely to fare",
    "explain": "say why a job ended as it did, and what to ask for next time",
    "trajectory": "show how a user's scores have changed",
    "report": "sum up the scores and the waste of an account, a Unix group or some users",
    "factors": "write a page on what separates failed jobs from completed ones",
    "demo": "watch a synthetic cluster, with no Slurm needed",
}


class _PrintVersion(argparse.Action):
    """argparse's own would have the version looked up at every start."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> NoReturn:
        print(f"forewarn {version()}")
        parser.exit()


def parse_arguments(words: list[str]) -> argparse.Namespace:
    if words[:1] != ["hint"]:
        return build_parser().parse_args(words)
    # What `hint` does not know is sbatch's. So is all after `--`, since both have an --output.
    end = words.index("--") if "--" in words else len(words)
    arguments, others = build_parser().parse_known_args(words[:end])
    arguments.sbatch = others + words[end + 1 :]
    return arguments


def build_parser() -> argparse.ArgumentParser:
    description = "A Prometheus exporter and alerting sidecar that warns before a Slurm cluster goes wrong."
    parser = argparse.ArgumentParser(prog="forewarn", description=description, allow_abbrev=False)
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        command = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        command.add_argument("--config", type=Path, metavar="FILE", help="the YAML config file")
    init = subparsers.add_parser("init", help=_INIT, description=_INIT, allow_abbrev=False)
    init.add_argument("folder", nargs="?", type=Path, default=Path(), metavar="FOLDER", help="by default this one")
    check = subparsers.choices["check"]
    check.add_argument("--connect", action="store_true", help="also try SSH, Slurm, Prometheus and Alertmanager")
    check.add_argument("rules", nargs="*", metavar="RULES", help="rule files to check besides the config's")
    subparsers.choices["test"].add_argument("files", nargs="+", type=Path, metavar="FILE", help="test files")
    for name in ("import", "jobs", "evaluate", "explain", "trajectory", "report", "factors", "export"):
        subparsers.choices[name].add_argument("--db", type=Path, help=_DB)
    score = subparsers.choices["score"]
    score.add_argument("model", type=Path, metavar="MODEL.onnx", help="a file from `forewarn train`")
    score.add_argument("--series", type=Path, required=True, metavar="FILE", help="a CSV file of series")
    _add_import(subparsers.choices["import"])
    _add_train(subparsers.choices["train"])
    _add_evaluate(subparsers.choices["evaluate"])
    _add_backtest(subparsers.choices["backtest"])
    _add_hint(subparsers.choices["hint"])
    _add_insights(subparsers.choices)
    for name in ("jobs", "backtest", "evaluate", "hint", "explain", "trajectory"):
        subparsers.choices[name].add_argument("--output", choices=("table", "jsonl"), default="table")
    return parser


def _add_insights(commands: Mapping[str, argparse.ArgumentParser]) -> None:
    commands["explain"].add_argument("job", metavar="JOB", help="a job's id, such as 123 or 123_4")
    commands["explain"].add_argument(
        "--cluster", type=_name, metavar="NAME", help="needed if several have a job of that id"
    )
    commands["trajectory"].add_argument("user", type=_name, metavar="USER")
    whom = commands["report"].add_mutually_exclusive_group()
    whom.add_argument(
        "--account", type=_name, metavar="NAME", help="a Slurm account; by default the report is of everyone"
    )
    whom.add_argument("--group", type=_name, metavar="NAME", help="a Unix group")
    whom.add_argument("--users", type=_name, metavar="NAMES", help="names with commas between them")
    commands["report"].add_argument("--output", choices=("table", "jsonl", "csv", "html"), default="table")
    commands["factors"].add_argument(
        "--out", type=Path, default=Path("factors.html"), metavar="FILE", help="by default factors.html"
    )
    commands["export"].add_argument("what", choices=("rules", "ocel", "community"))
    commands["export"].add_argument(
        "--out", type=Path, metavar="FILE", help="for ocel and community: .json, or for ocel .sqlite"
    )
    for name in ("trajectory", "report", "factors", "export"):
        commands[name].add_argument("--since", type=_duration, metavar="DURATION", help="only jobs as recent as this")


def _add_backtest(command: argparse.ArgumentParser) -> None:
    command.add_argument("rules", nargs="*", metavar="RULES", help="rule files or `builtin`; by default the config's")
    past = command.add_mutually_exclusive_group(required=True)
    past.add_argument("--series", type=Path, metavar="FILE", help="a CSV file of series")
    past.add_argument("--since", type=_duration, metavar="DURATION", help="how far back to go in the config's source")
    command.add_argument(
        "--step", type=_duration, metavar="DURATION", help="with --since, the time between evaluations"
    )
    command.add_argument(
        "--plot", type=_plot_file, metavar="FILE", help="draw series, limits and episodes: PNG, SVG or PDF"
    )


def _add_hint(command: argparse.ArgumentParser) -> None:
    command.usage = "%(prog)s [OPTIONS] [--] [SBATCH_OPTIONS] SCRIPT"
    command.add_argument("--url", help="the alerter; by default the config's, $FOREWARN_URL or http://127.0.0.1:10191")
    command.add_argument("--user", type=_name, metavar="NAME", help="who would submit it; by default you")


def _add_import(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "files", nargs="+", type=Path, metavar="FILE", help="output of `sacct -P`; - is standard input"
    )
    command.add_argument("--format", metavar="COLUMNS", help="sacct's --format, for files with no header line")
    command.add_argument("--cluster", type=_name, metavar="NAME", help="the cluster to store the jobs under")


def _add_train(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "kind", choices=("job-failure", "runtime", "job-series", "node-anomaly", "application", "mining")
    )
    past = command.add_mutually_exclusive_group()
    past.add_argument("--db", type=Path, help=_DB)
    past.add_argument("--series", type=Path, metavar="FILE", help="a CSV file of series")
    past.add_argument("--since", type=_duration, metavar="DURATION", help="how far back to go in the config's source")
    command.add_argument("--plot", type=_plot_file, metavar="FILE", help="draw the SHAP summary: PNG, SVG or PDF")
    command.add_argument("--out", type=Path, required=True, metavar="MODEL.onnx", help="the file to write")
    command.add_argument("--deep", action="store_true", help=_DEEP)


def _add_evaluate(command: argparse.ArgumentParser) -> None:
    command.add_argument("kind", choices=("job-failure",))
    command.add_argument("--at", choices=("submit", "start"), default="start", help="when each job is scored")
    command.add_argument(
        "--test-from", type=_time, metavar="TIME", help="test on jobs submitted from then on; by default the last 30%%"
    )
    command.add_argument("--predictions", type=Path, metavar="FILE", help="write each job's score as CSV")
    command.add_argument("--plot", type=_plot_file, metavar="FILE", help="draw the members' curves: PNG, SVG or PDF")
    source = command.add_mutually_exclusive_group()
    source.add_argument("--model", metavar="MODEL.onnx", help="use this file, or `builtin`, and train nothing")
    source.add_argument("--deep", action="store_true", help=_DEEP)


def _time(text: str) -> float:
    try:
        return float(text) if text.isdecimal() and len(text) > 8 else datetime.fromisoformat(text).timestamp()
    except (OSError, OverflowError, ValueError):
        raise argparse.ArgumentTypeError(
            "write it like 2025-01-31 or 2025-01-31T12:00:00, or in epoch seconds"
        ) from None


def _duration(text: str) -> float:
    try:
        seconds = parse_duration(text)
    except BadValueError as error:
        raise argparse.ArgumentTypeError(f"{error.cause}; {error.fix}") from None
    if not seconds:
        raise argparse.ArgumentTypeError("must be more than 0")
    return seconds


def _plot_file(text: str) -> Path:
    if Path(text).suffix.lower() not in _PLOT_FORMATS:
        raise argparse.ArgumentTypeError(f"the name must end in one of {', '.join(_PLOT_FORMATS)}")
    return Path(text)


def _name(text: str) -> str:
    if any("\ud800" <= letter <= "\udfff" for letter in text):  # How Python passes on bytes that it cannot decode.
        raise argparse.ArgumentTypeError("is not valid in this terminal's encoding")
    return text
