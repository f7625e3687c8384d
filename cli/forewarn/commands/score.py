"""`forewarn score`: run a model over a series file, and print CSV."""

import csv
import sys
from argparse import ArgumentParser, Namespace
from importlib import import_module
from pathlib import Path

from forewarn import options
from forewarn_alerting.models.trained import BaseCard, TrainedModel, read_model
from forewarn_common.problems import InputError, Problem
from forewarn_common.text import printable, spreadsheet_cell

_SCORERS = {
    "job-series": "job_series",
    "node-anomaly": "node_anomaly",
    "application": "application",
    "mining": "mining",
}


def add_arguments(parser: ArgumentParser) -> None:
    options.add_config(parser)
    parser.add_argument("model", type=Path, metavar="MODEL.onnx", help="a file from `forewarn train`")
    options.add_series(parser, required=True)


def run(arguments: Namespace) -> int:
    kind = read_model(arguments.model, lambda raw: TrainedModel(raw, None, BaseCard)).card.kind
    if kind not in _SCORERS:
        cause, fix = f"a {printable(kind)} model does not score series", "judge it with `forewarn evaluate`"
        raise InputError(Problem(str(arguments.model), None, cause, fix))
    rows = import_module(f"forewarn_alerting.models.{_SCORERS[kind]}.scoring").score_file(
        arguments.model, arguments.series
    )
    csv.writer(sys.stdout, lineterminator="\n").writerows(map(spreadsheet_cell, row) for row in rows)
    return 0
